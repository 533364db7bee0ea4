"""UIQM and UCIQE. Published implementations disagree, so each docstring states the variant. Pictures are BGR uint8."""

from __future__ import annotations

import cv2
import numpy as np

BLOCK = 8


def _extremes(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = plane.shape[0] // BLOCK, plane.shape[1] // BLOCK
    blocks = plane[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK)
    return blocks.min(axis=(1, 3)), blocks.max(axis=(1, 3))


def uiqm(picture: np.ndarray) -> float:
    """Panetta et al. 2016, with their weights. Levels run from 0 to 255, blocks are 8x8 and logarithms natural.

    UICM trims a tenth from each end for the mean only. UISM is EME on each channel times its Sobel magnitude
    scaled to a peak of 1. UIConM is logAMEE on luma in plain, not PLIP, arithmetic. A block whose ratio is
    undefined counts as 0.
    """
    blue, green, red = cv2.split(picture.astype(np.float64))
    opponents = np.sort([(red - green).ravel(), ((red + green) / 2 - blue).ravel()], axis=1)
    trim = opponents.shape[1] // 10
    means = opponents[:, trim : opponents.shape[1] - trim].mean(axis=1)
    colour = -0.0268 * np.hypot(*means) + 0.1586 * np.sqrt(((opponents - means[:, None]) ** 2).mean(axis=1).sum())
    sharpness = 0.0
    for weight, plane in (0.299, red), (0.587, green), (0.114, blue):
        edges = np.hypot(cv2.Sobel(plane, -1, 1, 0), cv2.Sobel(plane, -1, 0, 1))
        low, high = _extremes(plane * edges / max(edges.max(), 1))
        sharpness += weight * 2 * np.log(high[low > 0] / low[low > 0]).sum() / low.size
    low, high = _extremes(0.299 * red + 0.587 * green + 0.114 * blue)
    michelson = (high - low)[high > low] / (high + low)[high > low]
    contrast = -(michelson * np.log(michelson)).sum() / low.size
    return float(0.0282 * colour + 0.2953 * sharpness + 3.5753 * contrast)


def uciqe(picture: np.ndarray) -> float:
    """Yang and Sowmya 2015, with their weights, on CIELAB divided by 100.

    Contrast is the 99th minus the 1st percentile of lightness. Saturation is C / sqrt(C^2 + L^2).
    """
    lightness, a, b = cv2.split(cv2.cvtColor(picture.astype(np.float32) / 255, cv2.COLOR_BGR2Lab) / 100)
    chroma = np.hypot(a, b)
    saturation = chroma / np.maximum(np.hypot(chroma, lightness), 1e-6)
    contrast = np.ptp(np.percentile(lightness, [1, 99]))
    return float(0.4680 * chroma.std() + 0.2745 * contrast + 0.2576 * saturation.mean())
