import logging
import shutil

import numpy as np
import onnx
import pytest
import torch
from diffusers import AutoencoderTiny
from diffusion_models import REAL_VAE, pass_through, write_checkpoint
from helpers import difference, dive, need, p2uie
from onnx.reference import ReferenceEvaluator
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.backends.onnx import OnnxRunner
from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.sampling import sample_images
from p2uie_edge.models.estimators import ESTIMATORS
from p2uie_edge.models.reference import Reference, psnr
from p2uie_edge.models.resolve import resolve
from p2uie_edge.networks.load import load_networks
from p2uie_export import half
from p2uie_export.export import export

TYPES = onnx.TensorProto


def rejected_by_tensorrt_10_3(path):
    """What TensorRT-RTX lets through and the oldest supported TensorRT does not."""
    model = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True)
    graph, problems = model.graph, []
    types = {value.name: value.type.tensor_type for value in [*graph.input, *graph.value_info, *graph.output]}
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    problems += [f"opset {o.domain} {o.version}" for o in model.opset_import if o.domain or o.version > 19]
    problems += [f"dynamic {v.name}" for v in graph.input if not all(d.dim_value for d in types[v.name].shape.dim)]
    problems += [f"{name} is {t.elem_type}" for name, t in types.items() if t.elem_type in (TYPES.UINT8, TYPES.DOUBLE)]
    for node in graph.node:
        if node.op_type in ("Attention", "GridSample", "GroupNormalization", "QLinearConv", "DynamicQuantizeLinear"):
            problems.append(node.op_type)
        if any(attribute.name == "antialias" and attribute.i for attribute in node.attribute):
            problems.append("antialiased Resize")
        if node.op_type.lower().endswith("quantizelinear"):
            scale, zero = stored[node.input[1]], stored[node.input[2]]
            weights = node.input[0] in stored or ".weights" in node.input[0]
            if zero.dtype != np.int8 or zero.any() or not (scale > 0).all() or (scale.ndim and not weights):
                problems.append(f"the coding of {node.name}")
    return problems


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("model", ["lite", "mini"])
def test_tensorrt_builds_both_models_through_the_products_builder(model, precision, tmp_path):
    from importlib.util import find_spec

    need(find_spec("tensorrt_rtx") or find_spec("tensorrt"), "TensorRT is not installed")
    bundle = export(model, tmp_path / "bundle", precision, calibrate=[DEMO_CLIP], samples=4)
    for name in bundle.graphs:
        assert rejected_by_tensorrt_10_3(bundle.folder / name) == []
        graph = onnx.load(bundle.folder / name).graph
        assert any(tensor.data_type == TYPES.FLOAT16 for tensor in graph.initializer)
        assert any(node.op_type == "QuantizeLinear" for node in graph.node) == (precision == "int8")
    assert [output.name for output in graph.output] == (["matrix", "grid"] if model == "lite" else ["picture"])
    p2uie("build", bundle.folder)
    engines = list(tmp_path.glob(".cache/p2uie/engines/*/*/*.engine"))
    assert len(engines) == len(bundle.graphs)
    assert all(engine.stat().st_size > 10_000 for engine in engines)
    assert difference(Enhancer(bundle.folder, "onnx")(dive()), Enhancer(model)(dive())).mean() < (
        1 if precision == "fp16" else 4
    )


def test_int8_for_the_cpu_is_named_as_unfit_for_tensorrt(tmp_path):
    p2uie("export", "lite", "-o", tmp_path / "b", "--precision", "int8", "--target", "cpu", "--calibrate", DEMO_CLIP)
    assert rejected_by_tensorrt_10_3(tmp_path / "b/lite.onnx")
    assert "without --target cpu" in p2uie("build", tmp_path / "b", code=1).stderr


def test_upcast_attention_survives_as_casts(bundle):
    graph = onnx.shape_inference.infer_shapes(onnx.load(bundle / "unet.onnx")).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    assert {types[node.input[0]] for node in graph.node if node.op_type == "Softmax"} == {TYPES.FLOAT}
    assert {types[node.output[0]] for node in graph.node if node.op_type == "Conv"} == {TYPES.FLOAT16}


def test_layers_that_overflow_fp16_stay_in_fp32(tmp_path, monkeypatch, caplog):
    def overflow(checkpoint):  # a GroupNorm follows, so FP32 does not notice
        checkpoint.unet.mid_block.resnets[0].conv1.weight *= 3e5

    def in_true_fp16(bundle):  # ONNX Runtime computes most of it in FP32, which can hide an overflow
        latent = np.random.default_rng(0).normal(0, 0.1, (1, 4, 4, 4)).astype(np.float32)
        model = onnx.load(bundle.folder / "unet.onnx")
        with np.errstate(all="ignore"):
            values = ReferenceEvaluator(model).run(None, {"input": latent}, intermediate=True)
        return all(np.isfinite(values[node.output[0]]).all() for node in model.graph.node if node.op_type == "Conv")

    folder = write_checkpoint(tmp_path / "checkpoint", change=overflow)
    with caplog.at_level(logging.INFO, "p2uie_export"):
        assert in_true_fp16(export(folder, tmp_path / "guarded", "fp16", size=(32, 32)))
    assert "would overflow FP16" in caplog.text
    monkeypatch.setattr(half, "overflowing", lambda *_: set())
    with pytest.raises(P2uieError, match="not finite"):
        export(folder, tmp_path / "unguarded", "fp16", size=(32, 32))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda x: x * np.nan, "not finite"), (lambda x: x * 0 + 0.5, "flat"), (lambda x: x + 0.05, "drifted")],
)
def test_the_self_check_refuses(spoil, message):
    image = np.random.default_rng(0).random((1, 3, 16, 16), np.float32)
    with pytest.raises(P2uieError, match=message):
        Reference(ESTIMATORS["diffusion"], image, {"picture": image}).check("it", {"picture": spoil(image)}, "int8")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, P2uieError])
def test_a_failed_export_leaves_the_old_bundle_and_nothing_else(tmp_path, monkeypatch, failure):
    old = export("lite", tmp_path / "b")
    with pytest.raises(P2uieError, match="--overwrite"):
        export("lite", tmp_path / "b")

    def fail(*_):
        raise failure

    monkeypatch.setattr(Reference, "check", fail)
    with pytest.raises(failure):
        export("lite", tmp_path / "b", "fp16", overwrite=True)
    assert resolve(tmp_path / "b").bundle == old
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_a_folder_that_is_not_a_bundle_is_never_replaced(checkpoint):
    with pytest.raises(P2uieError, match="never replaced"):
        export("lite", checkpoint, overwrite=True)
    with pytest.raises(P2uieError, match="--calibrate"):
        export("lite", checkpoint / "new", "int8")


@pytest.mark.parametrize("other", ["notes.json", "mine.onnx", "survey.npz", "dives.data/a.mp4", ".git/HEAD"])
def test_a_bundle_with_any_other_file_in_it_is_never_replaced(bundle, tmp_path, other):
    folder = shutil.copytree(bundle, tmp_path / "b")
    (folder / other).parent.mkdir(exist_ok=True)
    (folder / other).write_text("mine")
    for spelling in folder, tmp_path / "missing/../b":
        with pytest.raises(P2uieError, match=f"holds {other.split('/')[0]}.*never replaced"):
            export("lite", spelling, overwrite=True)
    assert (folder / other).read_text() == "mine"


def test_another_programs_model_json_is_never_replaced(tmp_path):
    (tmp_path / "model.json").write_text('{"format": "layers-model"}')
    with pytest.raises(P2uieError, match="never replaced"):
        export("lite", tmp_path, overwrite=True)


def test_overwrite_replaces_a_bundle_unless_it_gains_a_file_during_the_export(bundle, tmp_path, monkeypatch):
    folder = shutil.copytree(bundle, tmp_path / "b")
    export("lite", folder, overwrite=True)
    assert sorted(path.name for path in folder.iterdir()) == ["lite.onnx", "model.json", "reference.npz"]
    monkeypatch.setattr(Reference, "save", lambda *_: (folder / "notes.txt").write_text("mine"))
    with pytest.raises(P2uieError, match=r"holds notes\.txt"):
        export("lite", folder, overwrite=True)
    assert (folder / "notes.txt").read_text() == "mine"


def test_calibration_takes_the_named_camera_of_a_bag(tmp_path):
    store, frames = get_typestore(Stores.ROS2_HUMBLE), {"/front": dive(128, 128), "/down": dive(128, 128, 80)[::-1]}
    types = store.types
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](1, 0), "camera")
    with Writer(tmp_path / "dive", version=8) as writer:
        for topic, frame in frames.items():
            image = types["sensor_msgs/msg/Image"](header, 128, 128, "bgr8", 0, 3 * 128, frame.ravel())
            connection = writer.add_connection(topic, image.__msgtype__, typestore=store)
            for time in range(1, 5):
                writer.write(connection, time, store.serialize_cdr(image, image.__msgtype__))
    command = "export", "lite", "-o", tmp_path / "b", "--precision", "fp32", "--calibrate", tmp_path / "dive"
    p2uie(*command, "--topic", "/down")
    sample = Reference.load(resolve(tmp_path / "b").bundle).batch
    assert difference(sample[0].transpose(1, 2, 0) * 255, frames["/down"][..., ::-1]).max() < 1


def test_a_tiny_autoencoder_exports(checkpoint, tmp_path):
    torch.manual_seed(0)
    tiny = AutoencoderTiny()
    for layer in tiny.modules():  # torch's own start fades to a flat picture in so deep a network
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data *= 1.5
    tiny.decoder.layers[-1].bias.data += 0.5
    tiny.save_pretrained(tmp_path / "tiny")
    bundle = export(checkpoint, tmp_path / "b", "fp16", size=(64, 48), vae=str(tmp_path / "tiny"))
    assert bundle.psnr > 45
    assert rejected_by_tensorrt_10_3(bundle.folder / "decoder.onnx") == []


@pytest.mark.parametrize(
    ("precision", "target", "size", "direct", "guided"),
    [
        ("int8", "cpu", 96, 35, 42),
        pytest.param("fp16", "tensorrt", 256, 45, 45, marks=pytest.mark.full_size),
        pytest.param("int8", "tensorrt", 256, 35, 42, marks=pytest.mark.full_size),
        pytest.param("int8", "cpu", 256, 35, 42, marks=pytest.mark.full_size),
    ],
)
def test_the_real_vae_survives_on_real_photos(tmp_path, data, precision, target, size, direct, guided):
    folder = write_checkpoint(tmp_path / "checkpoint", vae=REAL_VAE, change=pass_through)
    calibrate, samples = [data / "train/underwater"], 2 if precision == "fp16" else 8
    bundle = export(
        folder, tmp_path / "b", precision, target=target, size=(size, size), calibrate=calibrate, samples=samples
    )
    exact, runner, scores = torch.nn.Sequential(*load_networks(resolve(folder)).parts.values()), OnnxRunner(bundle), []
    for picture in sample_images([data / "dev/pairs/raw"], 4, (size, size)):
        image = np.ascontiguousarray(picture.transpose(2, 0, 1)[None]) / np.float32(255)
        with torch.no_grad():
            wanted = exact(torch.from_numpy(image)).numpy()
        assert psnr(wanted, image) > 18  # it does pass the picture through
        reference, outputs = Reference(bundle.estimator, image, {"picture": wanted}), runner.run(image)
        scores.append([reference.psnr(outputs), reference.psnr(outputs, guided=True)])
    print(f"{precision} for {target}, dB direct and guided: mean {np.mean(scores, 0)}, worst {np.min(scores, 0)}")
    assert (np.mean(scores, axis=0) >= (direct, guided)).all()


def test_lite_survives_true_fp16_arithmetic(tmp_path):
    bundle = export("lite", tmp_path / "b", "fp16")
    image = np.float32(dive(128, 128)[None, ..., ::-1].transpose(0, 3, 1, 2) / 255 * 0.3 + 0.3)  # very turbid
    matrix, grid = ReferenceEvaluator(str(bundle.folder / "lite.onnx")).run(["matrix", "grid"], {"input": image})
    exact = OnnxRunner(resolve("lite").bundle).run(image)
    assert Reference(bundle.estimator, image, exact).psnr({"matrix": matrix, "grid": grid}) > 45
