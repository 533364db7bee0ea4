"""A differentiable version of the fused kernel, for training."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from p2uie_edge.correction import LUMA, REACH, SHOULDER, TOE


def luma(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=-3)
    return (LUMA[0] * red).add(green, alpha=LUMA[1]).add(blue, alpha=LUMA[2])


def mix(rgb: Tensor, matrix: Tensor) -> Tensor:
    return (matrix @ rgb.flatten(-2)).view(rgb.shape)


def _upsampling_matrix(cells: int, size: int, device: torch.device) -> Tensor:
    return functional.interpolate(torch.eye(cells, device=device)[None], size, mode="linear")[0]


def affine(rgb: Tensor, matrix: Tensor, grid: Tensor) -> Tensor:
    """The Correction before its limits. `rgb` is (..., batch, 3, height, width) in [0, 1]."""
    # Bilinear, as two products: their gradient costs a fraction of `interpolate`'s.
    down, across = (_upsampling_matrix(grid.shape[axis], rgb.shape[axis], grid.device) for axis in (-2, -1))
    gain, offset = (down.T @ (part @ across) for part in grid.chunk(2, dim=1))
    return torch.addcmul(offset, gain, mix(rgb, matrix))


def limit(rgb: Tensor, corrected: Tensor) -> Tensor:
    lowest, highest = torch.lerp(rgb, rgb.clamp_max(TOE), REACH), torch.lerp(rgb, rgb.clamp_min(SHOULDER), REACH)
    # `clamp`, with a cheaper gradient.
    return corrected + (lowest - corrected).relu_() - (corrected - highest).relu_()
