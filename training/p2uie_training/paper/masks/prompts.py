"""Point prompts from equation 11: dehazing changes what open water looks like most, and the scene least."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

SPACING = 0.15  # of the frame, between two prompts of one class


def feature_difference(hazy: Tensor, dehazed: Tensor) -> Tensor:
    """Equation 11, for features with their channels last."""
    return 1 - functional.cosine_similarity(hazy, dehazed, dim=-1)


def top_points(scores: Tensor, allowed: Tensor, count: int) -> list[tuple[float, float]]:
    """The highest allowed cells, spaced apart, as (x, y) in [0, 1]."""
    rows, columns = scores.shape
    y, x = torch.meshgrid((torch.arange(rows) + 0.5) / rows, (torch.arange(columns) + 0.5) / columns, indexing="ij")
    points: list[tuple[float, float]] = []
    while len(points) < count and allowed.any():
        best = scores.masked_fill(~allowed, -torch.inf).argmax()
        points.append((float(x.flatten()[best]), float(y.flatten()[best])))
        allowed = allowed & (torch.hypot(x - points[-1][0], y - points[-1][1]) > SPACING)
    return points
