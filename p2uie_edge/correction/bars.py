"""Black bars around a picture, as a recorder adds to fit another shape, are kept from the model."""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

from p2uie_edge.correction import CELLS, Correction

BLACK = 0.025  # of white: the most in a bar, after compression
STEP = 0.08  # the least mean level just inside one. Darkness beyond a lamp's beam has no such edge.


def _bar(most: np.ndarray, mean: np.ndarray) -> int:
    """How many lines to drop from the start, counting the one that mixes bar and picture."""
    black = int(np.argmax(most > BLACK))
    return black + 1 if 0 < black < 0.4 * len(most) and mean[black + 1] > STEP else 0


def _inside(lines: np.ndarray) -> slice:
    if min(lines[0].max(), lines[-1].max()) > BLACK:
        return slice(0, len(lines))
    most, mean = lines.max(axis=(1, 2)), lines.mean(axis=(1, 2))
    return slice(_bar(most, mean), len(lines) - _bar(most[::-1], mean[::-1]))


def without_bars(predict: Callable[[np.ndarray], Correction], image: np.ndarray) -> Correction:
    """What `predict` makes of the picture between the bars, laid over the whole of `image`."""
    height, width = image.shape[:2]
    rows, columns = _inside(image), _inside(image.swapaxes(0, 1))
    if image[rows, columns].shape == image.shape:
        return predict(image)
    inner = predict(cv2.resize(image[rows, columns], (width, height)))
    centres = (np.arange(CELLS, dtype=np.float32) + 0.5) / CELLS
    x, y = np.meshgrid(
        *((centres * n - at.start) / (at.stop - at.start) for n, at in ((width, columns), (height, rows)))
    )
    grid = cv2.remap(inner.grid, x * CELLS - 0.5, y * CELLS - 0.5, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    # With no offset above zero, black stays black.
    outside = np.maximum(abs(x - 0.5), abs(y - 0.5)) > 0.5 + 1 / CELLS
    grid[outside, 3:] = grid[outside, 3:].clip(max=0)
    return Correction(inner.matrix, grid)
