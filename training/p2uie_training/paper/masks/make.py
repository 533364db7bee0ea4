"""Runs the cascade over footage and writes a mask folder. Frames that are listed already are left as they are."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from p2uie_edge import Enhancer
from p2uie_edge.atomic import exclusive
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Packed
from p2uie_edge.io.sampling import footage_in
from p2uie_edge.models.resolve import resolve
from p2uie_training.config import Masks
from p2uie_training.data.footage import distinct_frames
from p2uie_training.data.photos import save_picture
from p2uie_training.data.tensors import from_pixels
from p2uie_training.open_water import open_water
from p2uie_training.paper.masks import formulas, manifest
from p2uie_training.paper.masks.review import PAGE, write_review
from p2uie_training.paper.masks.segment import Segmenter, combined
from p2uie_training.paper.masks.smoothness import smoothness
from p2uie_training.paper.masks.triage import WITH_SMOOTHNESS, triage

log = logging.getLogger(__name__)


def _trained_stage(model: str, render: str) -> Callable[[np.ndarray], np.ndarray]:
    enhancer = Enhancer(model, render=render if resolve(model).estimator.draws_picture else "guided")
    return lambda pixels: enhancer.still(Packed(pixels, rgb=True)).pixels


def _mask(
    segmenter: Segmenter, frame: np.ndarray, coloured: np.ndarray, dehazed: np.ndarray
) -> tuple[Tensor, str, str]:
    """The mask of open water, its use, and a remark for a reviewer."""
    stages = from_pixels(coloured), from_pixels(dehazed)
    if not segmenter.settings.with_lite:
        mask = segmenter.alone(*stages) > 0
        return mask, *triage(mask, smoothness(frame), WITH_SMOOTHNESS)
    water_probability = open_water(frame)
    logits = segmenter.guided(*stages, water_probability)
    return combined(logits, water_probability), *triage(logits > 0, water_probability)


def make_masks(
    inputs: Sequence[Path], folder: Path, settings: Masks, color: str | None, haze: str | None, topic: str | None = None
) -> Counter[str]:
    """Returns how many frames have each use."""
    if any(folder.resolve().is_relative_to(source.resolve()) for source in inputs):
        raise P2uieError(f"{folder}: it is inside the footage, so a rerun would mask its own pictures")
    footage_in(inputs)  # so that a wrong path is named before the models load
    with exclusive(folder / manifest.MANIFEST):
        if not (folder / manifest.MANIFEST).exists() and (any(folder.glob("*/*")) or (folder / PAGE).exists()):
            raise P2uieError(f"{folder}: it holds other files and no {manifest.MANIFEST}; use a new folder")
        listed = manifest.read(folder)
        segmenter = Segmenter(settings, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        color_stage = _trained_stage(color, settings.render) if color else formulas.remove_cast
        haze_stage = _trained_stage(haze, settings.render) if haze else formulas.remove_haze
        manifest.start(folder)
        sampled = distinct_frames(inputs, settings.limit, topic, settings.long_side)
        frames = ((name, frame) for name, frame in sampled if name not in listed)
        started = time.perf_counter()
        try:
            for count, (name, frame) in enumerate(frames, 1):
                coloured = color_stage(frame)
                dehazed = haze_stage(coloured)
                mask, use, remark = _mask(segmenter, frame, coloured, dehazed)
                for kind, pixels in zip(manifest.PICTURES, (frame, coloured, dehazed, mask.numpy()), strict=True):
                    if not (path := manifest.picture(folder, kind, name)).exists():  # one that exists may be repainted
                        save_picture(pixels, path)
                manifest.add(folder, name, use, remark)
                if count % 25 == 0:
                    log.info("masked %d frames, %.1f s each", count, (time.perf_counter() - started) / count)
        finally:
            write_review(folder)
        return Counter(manifest.read(folder).values())
