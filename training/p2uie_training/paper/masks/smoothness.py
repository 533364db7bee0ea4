"""A second opinion on open water that needs no model: it has no texture."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor

from p2uie_edge.frames import shrink

SIDE = 128
EVEN_ODDS, STEEPNESS = 0.006, 4.0  # the texture at which water is as likely as not, and how fast the odds change


def texture(pixels: np.ndarray) -> np.ndarray:
    """Local contrast at the scale of a few thumbnail pixels, which is coarser than noise and JPEG blocks."""
    thumbnail = shrink(pixels, SIDE, SIDE).astype(np.float32) / 255
    band = cv2.GaussianBlur(thumbnail, (0, 0), 0.7) - cv2.GaussianBlur(thumbnail, (0, 0), 1.5)
    return cv2.GaussianBlur(np.abs(band).mean(axis=2), (0, 0), 2)


def smoothness(pixels: np.ndarray) -> Tensor:
    """For each pixel of an RGB uint8 picture, the probability that it is open water."""
    probability = 1 / (1 + (texture(pixels) / EVEN_ODDS) ** STEEPNESS)
    return torch.from_numpy(cv2.resize(probability, pixels.shape[1::-1]))
