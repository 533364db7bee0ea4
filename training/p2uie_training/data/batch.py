"""A batch of training examples, and the mean over its mask."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor


class TrainingBatch(NamedTuple):
    image: Tensor  # what the network sees: (batch, 3, size, size) RGB in [0, 1]
    views: Tensor  # the pixels that the loss is computed on: (views, batch, 3, height, width)
    target: Tensor  # what those should become
    weight: Tensor  # how much each pixel counts: the mask M of equations 15 and 16
    water: Tensor  # 1 in open water
    water_known: Tensor  # 1 where `water` is a label, not a default

    @staticmethod
    def join(batches: list[TrainingBatch]) -> TrainingBatch:
        return TrainingBatch(*(torch.cat(parts, dim=-4) for parts in zip(*batches, strict=True)))


def masked_mean(error: Tensor, weight: Tensor) -> Tensor:
    """The mean over the mask's area, so that a small mask counts as much as a large one."""
    return (error.sum(-3, keepdim=True) * weight).sum() / (weight.sum() * (error.numel() / weight.numel()) + 1e-6)
