"""The light of a user's own lamps. It stays put in the frame while the sea bed passes, so many frames reveal it."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from p2uie_edge.networks.apply import luma
from p2uie_training.data.tensors import from_pixels
from p2uie_training.lite import targets
from p2uie_training.lite.light import DAYLIT_WATER, Light
from p2uie_training.lite.maps import blur, mean
from p2uie_training.lite.style import TargetStyle

SIDE = 64  # of the maps, and of a target's smooth view
BLACK = 0.02  # added to the levels before their logarithm
PATTERN_RADIUS, RANGE_RADIUS = 0.025, 0.15  # smoothing of the lamps' pattern, and of what each frame's range adds
LAMP_LIT = 1.4  # the pattern's bright over its dim parts, from which the light is the rig's own


def _small(pixels: np.ndarray) -> Tensor:
    return from_pixels(cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA))


def lamp_pattern(frames: list[np.ndarray], water_share: float) -> Tensor | None:
    """The logarithm of the light that all these RGB frames share, or None in daylight."""
    levels = (torch.cat([_small(pixels) for pixels in frames]) + BLACK).log()
    pattern = blur((levels - mean(levels)).median(0, keepdim=True).values, PATTERN_RADIUS)
    dim, bright = luma(pattern).quantile(torch.tensor([0.05, 0.95])).exp()
    return pattern if bright / dim > LAMP_LIT and water_share < DAYLIT_WATER[1] else None


def evenly_lit(pixels: np.ndarray, pattern: Tensor, style: TargetStyle) -> np.ndarray:
    """The target for one frame under those lamps."""
    small = _small(pixels)
    plain = (pattern + blur((small + BLACK).log() - pattern, RANGE_RADIUS)).exp() - BLACK
    smooth, plain = functional.interpolate(torch.cat([small, plain]), pixels.shape[:2], mode="bilinear").split(1)
    everywhere = torch.ones_like(plain[:, :1])
    target = targets.enhance(
        torch.stack([smooth, from_pixels(pixels)]), 0 * everywhere, style, Light(plain, everywhere)
    )
    return (target[1, 0].permute(1, 2, 0) * 255).round().byte().numpy()
