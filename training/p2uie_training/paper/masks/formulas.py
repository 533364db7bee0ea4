"""Classical stand-ins for stages I and II, so that masks can be made before either is trained. All are RGB uint8."""

from __future__ import annotations

import cv2
import numpy as np

CLIP_LIMIT, TILES = 3.0, (4, 4)


def remove_cast(pixels: np.ndarray) -> np.ndarray:
    """Grey world: shifts the colours until their mean is neutral. A gain would amplify an empty red channel."""
    lab = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    lab[..., 1:] -= lab[..., 1:].mean(axis=(0, 1))
    return (cv2.cvtColor(lab, cv2.COLOR_Lab2RGB).clip(0, 1) * 255).round().astype(np.uint8)


def remove_haze(pixels: np.ndarray) -> np.ndarray:
    """CLAHE on the lightness."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab)
    lab[..., 0] = cv2.createCLAHE(CLIP_LIMIT, TILES).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)
