"""Black bars around a picture, as a recorder adds to fit another shape, are kept from the model."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from p2uie_edge.correction import CELLS, Correction
from p2uie_edge.frames import Frame

BLACK = 0.025  # of white: the most in a bar, after compression
STEP = 0.08  # the least mean level just inside one. Darkness beyond a lamp's beam has no such edge.
Span = tuple[float, float]  # where a picture starts and how far it reaches, in fractions of the frame's side
WHOLE = 0.0, 1.0


def _bar(most: np.ndarray, mean: np.ndarray) -> int:
    """How many lines to drop from the start, counting the one that mixes bar and picture."""
    black = int(np.argmax(most > BLACK))
    return black + 1 if 0 < black < 0.4 * len(most) - 1 and mean[black + 1] > STEP else 0


def _span(lines: np.ndarray) -> Span:
    if min(lines[0].max(), lines[-1].max()) > BLACK:
        return WHOLE
    most, mean = lines.max(axis=(1, 2)), lines.mean(axis=(1, 2))
    before, after = _bar(most, mean), _bar(most[::-1], mean[::-1])
    return before / len(lines), 1 - (before + after) / len(lines)


@dataclass(frozen=True)
class View:
    """The model's input: the part of a frame that lies between any bars."""

    image: np.ndarray
    across: Span = WHOLE
    down: Span = WHOLE

    @classmethod
    def of(cls, frame: Frame, thumbnail: np.ndarray) -> View:
        across, down = _span(thumbnail.swapaxes(0, 1)), _span(thumbnail)
        if across == down == WHOLE:
            return cls(thumbnail)
        # Taken anew from the frame: an enlarged crop would be blurred, and the model would take that for haze.
        height, width = thumbnail.shape[:2]
        larger = frame.thumbnail(round(width / across[1]), round(height / down[1]))
        top, left = int(down[0] * len(larger)), int(across[0] * larger.shape[1])
        return cls(larger[top : top + height, left : left + width], across, down)

    def placed(self, inner: Correction) -> Correction:
        """A Correction for `image`, laid over the whole frame."""
        if self.across == self.down == WHOLE:
            return inner
        centres = (np.arange(CELLS, dtype=np.float32) + 0.5) / CELLS
        x, y = np.meshgrid(*((centres - start) / reach for start, reach in (self.across, self.down)))
        grid = cv2.remap(inner.grid, x * CELLS - 0.5, y * CELLS - 0.5, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        # With no offset above zero, black stays black.
        outside = np.maximum(abs(x - 0.5), abs(y - 0.5)) > 0.5 + 1 / CELLS
        grid[outside, 3:] = grid[outside, 3:].clip(max=0)
        return Correction(inner.matrix, grid)
