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

from p2uie_edge.atomic import atomic, exclusive, real_path
from p2uie_edge.backends.onnx import session
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.sampling import sample_images
from p2uie_edge.models import NAMES
from p2uie_edge.models.bundle import INPUT, MANIFEST, Bundle, sha256
from p2uie_edge.models.estimators import Outputs, all_finite, to_batch
from p2uie_edge.models.reference import MIN_PSNR, Reference
from p2uie_edge.models.resolve import resolve
from p2uie_edge.networks.load import as_arrays, load_networks
from p2uie_edge.threads import cores
from p2uie_export import graph, half, int8, ranges

CHECKS = 2  # sample frames that calibration does not see
DEMO_SAMPLES = 2  # frames of the demo clip, where no footage is given to calibrate on
log = logging.getLogger(__name__)
Samples = list[list[np.ndarray]]  # for each sample frame, the arrays that one network passes to the next


def _run_in_torch(network: torch.nn.Module, inputs: Samples) -> Samples:
    with torch.no_grad():
        return [as_arrays(network(torch.from_numpy(batch))) for (batch,) in inputs]


def _lower(plain: Path, samples: list[np.ndarray], precision: str, target: str, upcast: bool) -> ir.Model:
    """The FP32 graph in `plain`, in the precision asked for."""
    seen = ranges.measure(plain, samples)
    model = ir.load(plain)
    if precision == "int8" and target == "cpu":  # the other layers stay in FP32
        log.info("  %d layers run in INT8", int8.quantise(model.graph, seen, target, set()))
        return model
    overflowing = half.overflowing(model.graph, seen)
    if overflowing:
        log.info("  %d nodes would overflow FP16, and stay in FP32", len(overflowing))
    in_fp32 = overflowing | half.needing_precision(model.graph)
    if upcast:
        in_fp32 |= half.attention_scores(model.graph)
    if precision == "int8":
        log.info("  %d layers run in INT8", int8.quantise(model.graph, seen, target, overflowing))
    model.graph.sort()
    half.to_half(model.graph, in_fp32)
    return model


def _check_options(precision: str, target: str, calibrate: Sequence[Path]) -> None:
    if precision not in MIN_PSNR:
        raise P2uieError(f"precision is fp32, fp16 or int8, not {precision!r}")
    if target not in ("tensorrt", "cpu"):
        raise P2uieError(f"target is tensorrt or cpu, not {target!r}")
    if precision == "int8" and not calibrate:
        raise P2uieError("int8 is calibrated on your own footage: give photos, videos or bags with --calibrate")


def _bundle_files(folder: Path) -> list[Path]:
    listed = Bundle.read_manifest(folder).hashes if (folder / MANIFEST).exists() else {}
    return [path for path in folder.iterdir() if path.name in listed]


def check_output(output: Path, overwrite: bool) -> None:
    """Only a folder that holds nothing but a manifest and the files that it lists may be replaced."""
    folder = real_path(output)
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    try:
        own = {MANIFEST, *Bundle.read_manifest(folder).hashes}
    except P2uieError:
        raise P2uieError(f"{output}: it exists and is not a bundle, so it is never replaced") from None
    if others := sorted(path.name for path in folder.iterdir() if path.name not in own or not path.is_file()):
        raise P2uieError(f"{output}: it holds {others[0]}, which is not part of the bundle, so it is never replaced")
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
    topic: str | None = None,
    samples: int = 16,
    vae: str | None = None,
    overwrite: bool = False,
) -> Bundle:
    _check_options(precision, target, calibrate)
    check_output(output, overwrite)
    source = resolve(model)
    networks = load_networks(source, vae)
    size = networks.checked_size(size) if size else networks.size_for((16, 9))
    calibration_count = samples if calibrate else DEMO_SAMPLES
    count = CHECKS if precision == "fp32" else CHECKS + calibration_count
    pictures = sample_images(calibrate or [DEMO_CLIP], count, size, topic)
    pictures.insert(0, pictures.pop(len(pictures) // 2))  # so that the two check frames are far apart
    batches = [to_batch(picture) / np.float32(255) for picture in pictures]
    expected = [[batch] for batch in batches]
    got, names = expected[:CHECKS], [f"{name}.onnx" for name in networks.parts]
    estimator = source.estimator

    with exclusive(output) as destination, atomic(destination, _bundle_files) as folder:
        folder.mkdir()
        for name in list(networks.parts):  # one at a time, to bound the memory
            log.info("exporting %s", name)
            network, path, inputs = networks.parts.pop(name), folder / f"{name}.onnx", expected
            is_last = not networks.parts
            expected = _run_in_torch(network, inputs[:CHECKS] if is_last else inputs)
            output_names = estimator.output_names if is_last else ("latent",)
            networks.prepare_export(network)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                plain = path if precision == "fp32" else Path(scratch) / path.name
                graph.save(graph.trace(network, inputs[0][0], output_names), plain)
                network.to("meta")  # the exporter's caches would keep the weights alive
                gc.collect()
                if plain != path:
                    calibration = [sample[0] for sample in (inputs[CHECKS:] if len(inputs) > 2 * CHECKS else inputs)]
                    upcast = networks.upcast_attention and name == "unet"
                    graph.save(_lower(plain, calibration, precision, target, upcast), path)
                    gc.collect()
            exported = session(path, cores())
            got = [exported.run(list(output_names), {INPUT: batch}) for (batch,) in got]
            del exported

        references = [Reference(estimator, batches[i], estimator.named(arrays)) for i, arrays in enumerate(expected)]
        score = _verify(f"the {precision} export of {model}", references, list(map(estimator.named, got)), precision)
        references[0].save(folder)
        hashes = {path.name: sha256(path) for path in sorted(folder.iterdir())}
        origin = source.name if source.name in NAMES else Path(model).resolve().name
        Bundle(folder, source.kind, *size, precision, target, names, hashes, origin, round(score, 1)).save()
        check_output(output, overwrite)  # again: an export can take minutes, in which the folder may gain files
    return Bundle.load(destination)


def _verify(what: str, references: list[Reference], got: list[Outputs], precision: str) -> float:
    if not all(all_finite(reference.outputs) for reference in references):
        raise P2uieError(f"{what} is refused: in torch itself, its output is not finite")
    if max(reference.contrast(reference.outputs) for reference in references) < 1 / 255:
        raise P2uieError(f"{what} is refused: in torch itself, it gives a flat picture on the sample frames")
    checks = list(zip(references, got, strict=True))
    score = min(reference.check(what, outputs, precision) for reference, outputs in checks)
    result = f"{score:.1f} dB"
    if references[0].estimator.draws_picture:
        result += f" direct, {min(reference.psnr(outputs, guided=True) for reference, outputs in checks):.1f} dB guided"
    log.info("against torch, on the worse of %d frames: %s", len(checks), result)
    return score
