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
from p2uie_training.lite import targets
from p2uie_training.lite.open_water import open_water
from p2uie_training.paper.masks import manifest
from p2uie_training.paper.masks.review import PAGE, write_review
from p2uie_training.paper.masks.segment import Segmenter
from p2uie_training.paper.masks.triage import triage

log = logging.getLogger(__name__)


def _tensor(pixels: np.ndarray) -> Tensor:
    return torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255


def _stage(model: str | None, formula: Callable[..., Tensor]) -> Callable[[np.ndarray], np.ndarray]:
    """A trained stage or, without one, the formula that stands in for it."""
    if model:
        enhancer = Enhancer(model, render="direct" if resolve(model).estimator.draws_picture else "guided")
        return lambda pixels: enhancer.still(Packed(pixels, rgb=True)).pixels

    def by_formula(pixels: np.ndarray) -> np.ndarray:
        picture = _tensor(pixels)
        out = formula(picture[None], torch.zeros_like(picture[:, :1]), targets.TargetStyle())[0, 0]
        return (out.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous().numpy()

    return by_formula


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
        segment = Segmenter(settings, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        color_stage, haze_stage = _stage(color, targets.remove_cast), _stage(haze, targets.remove_haze)
        manifest.start(folder)
        frames = ((name, frame) for name, frame in distinct_frames(inputs, settings.limit, topic) if name not in listed)
        started = time.perf_counter()
        try:
            for count, (name, frame) in enumerate(frames, 1):
                coloured = color_stage(frame)
                dehazed, water_probability = haze_stage(coloured), open_water(frame)
                mask = segment(_tensor(coloured), _tensor(dehazed), water_probability)
                for kind, pixels in zip(manifest.PICTURES, (frame, coloured, dehazed, mask.numpy()), strict=True):
                    if not (path := manifest.picture(folder, kind, name)).exists():  # one that exists may be repainted
                        save_picture(pixels, path)
                manifest.add(folder, name, *triage(mask, water_probability))
                if count % 25 == 0:
                    log.info("masked %d frames, %.1f s each", count, (time.perf_counter() - started) / count)
        finally:
            write_review(folder)
        return Counter(manifest.read(folder).values())
