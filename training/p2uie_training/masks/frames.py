"""The frames worth masking: sampled from any footage, without near-duplicates."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from p2uie_edge.frames import as_picture
from p2uie_edge.io.files import kind_of
from p2uie_edge.io.sampling import evenly, footage_in, frames_of

LONG_SIDE = 768
ALIKE = 0.95  # correlation of two frames' layouts, above which the second adds nothing
UNLIT = 10  # mean level


def _layout(picture: np.ndarray) -> np.ndarray:
    """The frame's pattern of light and dark, without the gradient that all frames of a dive share."""
    small = cv2.resize(picture.mean(axis=2, dtype=np.float32), (24, 24), interpolation=cv2.INTER_AREA)
    detail = (small - cv2.GaussianBlur(small, (0, 0), 3)).ravel()
    return detail / (np.linalg.norm(detail) + 1e-6)


def distinct_frames(
    inputs: Sequence[Path], limit: int, topic: str | None = None
) -> Iterator[tuple[str, Path, np.ndarray]]:
    """A name that is the same on every run, the source, and the RGB uint8 picture, of about `limit` frames."""
    paths = footage_in(inputs)
    paths = [paths[i] for i in evenly(paths, limit)]
    sequences = sum(kind_of(path) != "photo" for path in paths)
    each = max(1, (limit - len(paths) + sequences) // max(sequences, 1))
    kept = np.empty((0, 24 * 24), np.float32)
    for path in paths:
        for index, _, frame in frames_of(path, each, topic):
            pixels = as_picture(frame, LONG_SIDE)
            layout = _layout(pixels)
            if pixels.mean() > UNLIT and not (kept @ layout > ALIKE).any():
                kept = np.vstack([kept, layout])
                stem = re.sub(r"[^A-Za-z0-9_]+", "_", path.stem)[:60]
                yield f"{stem}-{index:06}-{zlib.crc32(pixels.tobytes()):08x}", path, pixels
