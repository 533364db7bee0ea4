"""Colours, random values and random maps, shaped to broadcast over (batch, channel, height, width)."""

from __future__ import annotations

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def rgb(*values: float) -> Tensor:
    """Red, green and blue, shaped to broadcast over pictures."""
    return torch.tensor(values).view(3, 1, 1)


def from_pixels(pixels: np.ndarray) -> Tensor:
    """An RGB uint8 picture, as a batch of one in [0, 1]."""
    return torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255


def flags(values: list[bool]) -> Tensor:
    return torch.tensor(values).view(-1, 1, 1, 1)


def uniform(count: int, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(count, channels, 1, 1).uniform_(low, high)


def chance(count: int, probability: float) -> Tensor:
    """For each picture, 1 with this probability and else 0: a weight that turns an effect on within a batch."""
    return (uniform(count, 0, 1) < probability).float()


@cache
def _cubic(cells: int, size: int) -> Tensor:
    return functional.interpolate(torch.eye(cells)[None, None], (size, cells), mode="bicubic")[0, 0]


def smooth_noise(count: int, cells: int, size: int) -> Tensor:
    """A smooth random surface, mostly within [-1, 1]."""
    return _cubic(cells, size) @ (torch.randn(count, 1, cells, cells) / 2) @ _cubic(cells, size).T


def coordinates(size: int) -> tuple[Tensor, Tensor]:
    line = torch.linspace(-1, 1, size)
    return line.view(1, 1, 1, size), line.view(1, 1, size, 1)


def random_distance_map(count: int, size: int) -> Tensor:
    """Stands in for depth where a photo has none: 0 is nearest, 1 farthest, and the top tends to be far."""
    _, y = coordinates(size)
    return torch.sigmoid(2 * smooth_noise(count, 3, size) - uniform(count, 0, 2.5) * y)
