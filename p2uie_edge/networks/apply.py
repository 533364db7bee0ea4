"""The differentiable twin of the fused kernel, for training."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from p2uie_edge.correction import LUMA, REACH, SHOULDER, TOE


def luma(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=-3)
    return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue


def mix(rgb: Tensor, matrix: Tensor) -> Tensor:
    return (matrix @ rgb.flatten(-2)).view(rgb.shape)


def affine(rgb: Tensor, matrix: Tensor, grid: Tensor) -> Tensor:
    """The Correction before its limits. `rgb` is (..., batch, 3, height, width) in [0, 1]."""
    gain, offset = functional.interpolate(grid, rgb.shape[-2:], mode="bilinear").chunk(2, dim=1)
    return gain * mix(rgb, matrix) + offset


def limit(rgb: Tensor, corrected: Tensor) -> Tensor:
    return torch.clamp(corrected, rgb - REACH * (rgb - TOE).relu(), rgb + REACH * (SHOULDER - rgb).relu())
