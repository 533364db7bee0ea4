"""What real footage has and the training photos lack."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from p2uie_edge.networks.apply import luma
from p2uie_training.batch import Batch


def with_gear(pictures: Tensor) -> Tensor:
    """Paints panels onto some pictures. People bring strong colours under water, and the clean set has few."""
    size = pictures.shape[-1]
    for picture in pictures[: len(pictures) // 2 + 1]:
        shading = 1 + 0.3 * (luma(picture) - picture.mean())
        scale = 0.05 + 0.25 * float(torch.rand(()))
        for y, x, tall, wide, vivid, *colour in torch.rand(int(torch.randint(20, ())), 8).tolist():
            rows, columns = (
                slice(int(a * size), int((a + scale * (0.3 + b)) * size)) for a, b in ((y, tall), (x, wide))
            )
            paint = torch.tensor(colour if vivid < 0.75 else colour[:1] * 3).view(3, 1, 1) * 0.85 + 0.08
            picture[:, rows, columns] = paint * shading[:, rows, columns]
    return pictures.clamp(0, 1)


def shuffle_colours(pictures: Tensor) -> Tensor:
    order = torch.rand(len(pictures), 3).argsort(1)
    return pictures.gather(1, order.view(-1, 3, 1, 1).expand_as(pictures))


def overlay(batch: Batch, views: Callable[[Tensor], Tensor]) -> Batch:
    """Black borders and burnt-in text on a few pictures, leaving the rest of the target as it was."""
    size = batch.image.shape[-1]
    for i in torch.nonzero(torch.rand(len(batch.image)) < 0.12).flatten().tolist():
        cover, ink = torch.zeros(2, 1, 1, size, size)
        top, side = (2 * int(v * size) for v in (torch.rand(2) * 0.14 - 0.05).clamp_min(0).tolist())
        cover.fill_(1)[..., top : size - top, side : size - side] = 0
        for y, x, length in torch.rand(int(torch.randint(4, ())), 3).tolist():
            line = ..., slice(int(y * size), int(y * size) + 4), slice(int(x * size), int((x + length / 3) * size))
            ink[line] = torch.rand_like(ink[line])
        kept = (1 - cover) * (1 - ink)
        batch.image[i] = (batch.image[i] * kept + ink)[0]
        batch.views[:, i] = batch.views[:, i] * views(kept)[:, 0] + views(ink)[:, 0]
        batch.target[:, i] *= views(1 - cover)[:, 0]
        batch.water_known[i] *= 1 - views(cover)[0, 0]
        batch.weight[i] *= (views(ink)[0, 0] == 0) * (1 - 0.7 * views(cover)[0, 0])
    return batch
