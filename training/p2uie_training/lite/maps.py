"""Smooth maps and weighted averages of pictures, which are shaped (..., channels, height, width)."""

from __future__ import annotations

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional


@cache
def _gaussian(size: int, radius: float) -> Tensor:
    at = torch.arange(size) / size
    return torch.softmax(-0.5 * ((at[:, None] - at) / radius) ** 2, dim=1)


def blur(x: Tensor, radius: float) -> Tensor:
    """`radius` is a share of the frame."""
    return _gaussian(x.shape[-2], radius) @ x @ _gaussian(x.shape[-1], radius).T


def ramp(x: Tensor, low: float, high: float) -> Tensor:
    """0 up to `low`, rising to 1 at `high`."""
    return ((x - low) / (high - low)).clamp(0, 1)


def mean(x: Tensor, weight: Tensor | None = None) -> Tensor:
    if weight is None:
        return x.mean((-2, -1), keepdim=True)
    return mean(x * weight) / mean(weight)


def local_mean(x: Tensor, weight: Tensor, radius: float) -> Tensor:
    return blur(x * weight, radius) / blur(weight, radius)


def percentiles(grey: Tensor, *shares: float) -> list[Tensor]:
    """The levels that these shares of each picture lie below."""
    levels = functional.interpolate(grey, 32).flatten(1).sort(dim=1).values
    return [levels[:, round(share * (levels.shape[1] - 1))].view(-1, 1, 1, 1) for share in shares]


def soft_add(level: Tensor, step: Tensor) -> Tensor:
    """`level + step`, slowing down toward black and white so that it reaches neither."""
    room = torch.where(step > 0, 1 - level, level).clamp_min(1e-4)
    return level + step * (1 + (step / room).square().square()).rsqrt().sqrt()
