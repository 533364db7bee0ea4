"""A checkpoint to a bundle, checked against torch before it is kept."""

from __future__ import annotations

import gc
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
import torch

from p2uie_edge.atomic import atomic
from p2uie_edge.backends.onnx import session
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.sampling import sample_images
from p2uie_edge.models import reference
from p2uie_edge.models.bundle import MANIFEST, Bundle, sha256
from p2uie_edge.models.resolve import resolve
from p2uie_edge.networks.load import load_networks
from p2uie_edge.threads import cores
from p2uie_export import graph, half, int8, ranges

CHECKS = 2  # sample frames that calibration does not see
_BUNDLE_SUFFIXES = {".json", ".onnx", ".data", ".npz"}
log = logging.getLogger(__name__)
Outputs = list[list[np.ndarray]]  # for each sample, each output


def _in_torch(network: torch.nn.Module, inputs: Outputs) -> Outputs:
    with torch.no_grad():
        results = [network(torch.from_numpy(sample[0])) for sample in inputs]
    return [[t.numpy() for t in (result if isinstance(result, tuple) else [result])] for result in results]


def _lower(plain: Path, samples: list[np.ndarray], precision: str, target: str, upcast: bool) -> ir.Model:
    """The FP32 graph in `plain`, in the precision asked for."""
    seen = ranges.measure(plain, samples)
    model = ir.load(plain)
    in_half = precision == "fp16" or target == "tensorrt"
    kept = half.overflowing(model.graph, seen) if in_half else set()
    if kept:
        log.info("  %d nodes would overflow FP16, and stay in FP32", len(kept))
    exact = half.delicate(model.graph) if in_half else set()
    if in_half and upcast:
        exact |= half.attention_scores(model.graph)
    if precision == "int8":
        log.info("  %d layers run in INT8", int8.quantise(model.graph, seen, target, kept))
    if in_half:
        model.graph.sort()
        half.to_half(model.graph, kept | exact)
    return model


def _check_options(precision: str, target: str, calibrate: Sequence[Path]) -> None:
    if precision not in reference.LEAST_PSNR:
        raise P2uieError(f"precision is fp32, fp16 or int8, not {precision!r}")
    if target not in ("tensorrt", "cpu"):
        raise P2uieError(f"target is tensorrt or cpu, not {target!r}")
    if precision == "int8" and not calibrate:
        raise P2uieError("int8 is calibrated on your own footage: give photos or a video with --calibrate")


def check_output(output: Path, overwrite: bool) -> None:
    if output.exists() and (output.is_file() or any(output.iterdir())):
        if not (output / MANIFEST).exists() or not {path.suffix for path in output.iterdir()} <= _BUNDLE_SUFFIXES:
            raise P2uieError(f"{output}: it exists and is not just a bundle, so it is never replaced")
        if not overwrite:
            raise P2uieError(f"{output}: it exists already; --overwrite replaces it")


def export(
    model: str | Path,
    output: Path,
    precision: str = "fp32",
    *,
    target: str = "tensorrt",
    size: tuple[int, int] | None = None,
    calibrate: Sequence[Path] = (),
    samples: int = 16,
    vae: str | None = None,
    overwrite: bool = False,
) -> Bundle:
    _check_options(precision, target, calibrate)
    check_output(output, overwrite)
    source = resolve(model)
    networks = load_networks(source, vae)
    size = networks.checked(size) if size else networks.size_for((16, 9))
    count = CHECKS + (0 if precision == "fp32" else samples if calibrate else 2)
    pictures = sample_images(calibrate or [DEMO_CLIP], count, size)
    pictures.insert(0, pictures.pop(len(pictures) // 2))  # so that the frames that check are far apart
    images = [np.ascontiguousarray(picture.transpose(2, 0, 1)[None]) / np.float32(255) for picture in pictures]
    expected = [[image] for image in images]
    got, names = expected[:CHECKS], [f"{name}.onnx" for name in networks.parts]

    with atomic(output.resolve()) as folder:
        folder.mkdir()
        for name in list(networks.parts):  # one at a time, to bound the memory
            log.info("exporting %s", name)
            network, path, inputs = networks.parts.pop(name), folder / f"{name}.onnx", expected
            expected = _in_torch(network, inputs if networks.parts else inputs[:CHECKS])
            if source.kind == "diffusion":
                from p2uie_edge.networks.fold import spell_out_attention

                spell_out_attention(network)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                plain = path if precision == "fp32" else Path(scratch) / path.name
                graph.save(graph.trace(network, inputs[0][0]), plain)
                network.to("meta")  # the exporter's caches would keep the weights alive
                gc.collect()
                if plain != path:
                    calibration = [sample[0] for sample in (inputs[CHECKS:] if len(inputs) > 2 * CHECKS else inputs)]
                    upcast = networks.upcast_attention and name == "unet"
                    graph.save(_lower(plain, calibration, precision, target, upcast), path)
                    gc.collect()
            exported = session(path, cores())
            got = [exported.run(None, {"input": sample[0]}) for sample in got]
            del exported

        score = _verify(f"the {precision} export of {model}", images, got, expected, precision)
        reference.save_reference(folder, images[0], expected[0])
        hashes = {path.name: sha256(path) for path in sorted(folder.iterdir())}
        origin = Path(model).resolve().name if source.name not in ("lite", "paper") else source.name
        Bundle(folder, source.kind, *size, precision, target, names, hashes, origin, round(score, 1)).save()
    return Bundle.load(output)


def _verify(what: str, images: list[np.ndarray], got: Outputs, expected: Outputs, precision: str) -> float:
    checks = list(zip(images, got, expected, strict=False))
    if not all(np.isfinite(output).all() for outputs in expected for output in outputs):
        raise P2uieError(f"{what} is refused: in torch itself, its output is not finite")
    if max(reference.rendered(image, wanted).std(axis=(0, 1)).max() for image, _, wanted in checks) < 1 / 255:
        raise P2uieError(f"{what} is refused: in torch itself, it gives a flat picture on the sample frames")
    score = min(reference.check(what, *check, precision) for check in checks)
    guided = min(reference.psnr(*(reference.rendered(image, o, guided=True) for o in pair)) for image, *pair in checks)
    both = f"{score:.1f} dB direct, {guided:.1f} dB guided" if len(got[0]) == 1 else f"{score:.1f} dB"
    log.info("against torch, on the worse of %d frames: %s", len(checks), both)
    return score
