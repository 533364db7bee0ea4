"""Fits a Correction to a model's picture, so that its colours reach the camera's own pixels."""

from __future__ import annotations

import cv2
import numpy as np

from p2uie_edge.correction import CELLS, THUMBNAIL, Correction

# A cell follows the whole frame's transform unless it has more contrast than this to learn from.
MIN_CONTRAST = 0.02
RADIUS = 1.5  # cells; texture that the model drew is finer than this, so it is not transferred


def resized(picture: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)


def fit_matrix(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The one matrix that, with an offset, best turns the RGB pixels `before` into `after`."""
    x, y = (picture.reshape(-1, 3).astype(np.float64) for picture in (before, after))
    covariance = np.cov(x, y - x, rowvar=False)
    # Pulled toward the identity, or a channel that holds only noise would be amplified without limit.
    matrix = np.eye(3) + np.linalg.solve(covariance[:3, :3] + 2e-5 * np.eye(3), covariance[:3, 3:]).T
    return matrix.astype(np.float32)


def fit(before: np.ndarray, after: np.ndarray, columns: int = CELLS) -> Correction:
    """Both are RGB in [0, 1]. The grids are a guided filter's (He et al. 2013), so edges get no halo."""
    before, after = resized(before, THUMBNAIL), resized(after, THUMBNAIL)
    matrix = fit_matrix(before, after)
    mixed = cv2.transform(before, matrix)

    def local_mean(values: np.ndarray) -> np.ndarray:
        cells = cv2.resize(values, (columns, CELLS), interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(cells, (0, 0), RADIUS, borderType=cv2.BORDER_REFLECT)

    mean_x, mean_y = local_mean(mixed), local_mean(after)
    variance = local_mean(mixed * mixed) - mean_x * mean_x
    covariance = local_mean(mixed * after) - mean_x * mean_y
    # A gain near zero or below would erase or invert real texture that the model failed to draw.
    gain = ((covariance + MIN_CONTRAST**2) / (variance + MIN_CONTRAST**2)).clip(0.3, 4)
    return Correction(matrix, np.dstack([local_mean(gain), local_mean(mean_y - gain * mean_x)]))
