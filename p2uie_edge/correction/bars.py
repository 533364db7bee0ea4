"""Letterbox and pillarbox bars are cropped off before the model sees a frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from p2uie_edge.correction import CELLS, Correction
from p2uie_edge.frames import Frame

BLACK = 0.025  # of white: the highest level in a bar, after compression
EDGE = 0.08  # the lowest mean level of the picture next to a bar. A dark scene has no such sharp edge.


class Extent(NamedTuple):
    """Where the picture lies along one side of the frame, in fractions of that side."""

    start: float
    length: float


WHOLE = Extent(0.0, 1.0)


def _bar_width(peaks: np.ndarray, means: np.ndarray) -> int:
    """How many lines to drop from the start, counting the one that mixes bar and picture."""
    black = int(np.argmax(peaks > BLACK))
    return black + 1 if 0 < black < 0.4 * len(peaks) - 1 and means[black + 1] > EDGE else 0


def _extent(lines: np.ndarray) -> Extent:
    if min(lines[0].max(), lines[-1].max()) > BLACK:
        return WHOLE
    peaks, means = lines.max(axis=(1, 2)), lines.mean(axis=(1, 2))
    first, last = _bar_width(peaks, means), _bar_width(peaks[::-1], means[::-1])
    return Extent(first / len(lines), 1 - (first + last) / len(lines))


@dataclass(frozen=True)
class ModelInput:
    """The part of a frame that lies between any bars."""

    image: np.ndarray
    across: Extent = WHOLE
    down: Extent = WHOLE

    @classmethod
    def of(cls, frame: Frame, thumbnail: np.ndarray) -> ModelInput:
        across, down = _extent(thumbnail.swapaxes(0, 1)), _extent(thumbnail)
        if across == down == WHOLE:
            return cls(thumbnail)
        # Taken anew from the frame: an enlarged crop would be blurred, and the model would take that for haze.
        height, width = thumbnail.shape[:2]
        larger = frame.thumbnail(round(width / across.length), round(height / down.length))
        top, left = int(down.start * len(larger)), int(across.start * larger.shape[1])
        return cls(larger[top : top + height, left : left + width], across, down)

    def over_frame(self, inner: Correction) -> Correction:
        """A Correction for `image`, laid over the whole frame."""
        if self.across == self.down == WHOLE:
            return inner
        centres = (np.arange(CELLS, dtype=np.float32) + 0.5) / CELLS
        x, y = np.meshgrid(*((centres - start) / length for start, length in (self.across, self.down)))
        grid = cv2.remap(inner.grid, x * CELLS - 0.5, y * CELLS - 0.5, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        # With no offset above zero, black stays black.
        outside = np.maximum(abs(x - 0.5), abs(y - 0.5)) > 0.5 + 1 / CELLS
        grid[outside, 3:] = grid[outside, 3:].clip(max=0)
        return Correction(inner.matrix, grid)
