"""The frames that `masks` and `adapt` use: a sample of any footage, without near-duplicates or unlit frames."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from p2uie_edge.frames import as_picture
from p2uie_edge.io.sampling import sample_frames
from p2uie_training.data.split import dive_of

LONG_SIDE = 768
DUPLICATE_CORRELATION = 0.95  # of two frames' signatures, above which the second is dropped
UNLIT_LEVEL = 10  # a frame whose mean is no higher is dropped


def _signature(picture: np.ndarray) -> np.ndarray:
    """The frame's pattern of light and dark, without the gradient that all frames of a dive share."""
    small = cv2.resize(picture.mean(axis=2, dtype=np.float32), (24, 24), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 3)).ravel()
    return detail / (np.linalg.norm(detail) + 1e-6)


def dives_of(names: Sequence[str]) -> dict[str, str]:
    """For each name from `distinct_frames`, its dive: the video or bag, or the series of photos, that it is from."""
    sources = {name: name.split("-")[0] for name in names}
    counts = Counter(sources.values())
    return {name: source if counts[source] > 1 else dive_of(source) for name, source in sources.items()}


def distinct_frames(
    inputs: Sequence[Path], limit: int, topic: str | None = None, long_side: int = LONG_SIDE
) -> Iterator[tuple[str, np.ndarray]]:
    """A name that is the same on every run, and the RGB uint8 picture, of about `limit` frames."""
    kept = np.empty((0, 24 * 24), np.float32)
    for sample in sample_frames(inputs, limit, topic):
        pixels = as_picture(sample.frame, long_side)
        signature = _signature(pixels)
        if pixels.mean() > UNLIT_LEVEL and not (kept @ signature > DUPLICATE_CORRELATION).any():
            kept = np.vstack([kept, signature])
            stem = re.sub(r"[^A-Za-z0-9_]+", "_", sample.path.stem)[:60]
            yield f"{stem}-{sample.index:06}-{zlib.crc32(pixels.tobytes()):08x}", pixels
