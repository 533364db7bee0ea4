"""Augmentations that add what the training photos lack: coloured gear, plain panels, borders and text."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from p2uie_edge.networks.apply import luma
from p2uie_training.data.batch import TrainingBatch
from p2uie_training.data.tensors import rgb


def with_gear(pictures: Tensor) -> Tensor:
    """Paints rectangles onto some pictures. Diving gear has strong colours, and the in-air photos have few."""
    size = pictures.shape[-1]
    for picture in pictures[: len(pictures) // 2 + 1]:
        shading = 1 + 0.3 * (luma(picture) - picture.mean())
        scale = 0.05 + 0.25 * float(torch.rand(()))
        for y, x, height, width, vivid, *colour in torch.rand(int(torch.randint(20, ())), 8).tolist():
            rows, columns = (
                slice(int(a * size), int((a + scale * (0.3 + b)) * size)) for a, b in ((y, height), (x, width))
            )
            paint = rgb(*(colour if vivid < 0.75 else colour[:1] * 3)) * 0.85 + 0.08
            picture[:, rows, columns] = paint * shading[:, rows, columns]
    return pictures.clamp(0, 1)


def with_panel(pictures: Tensor, water: Tensor) -> tuple[Tensor, Tensor]:
    """Puts a plain panel into a few scenes. It is as smooth as open water, but is a slate or a hull."""
    size = pictures.shape[-1]
    for picture, mask in zip(pictures, water, strict=True):
        roll, y, x, height, width, shade = torch.rand(6).tolist()
        spans = (
            slice(int(0.75 * a * size), int((0.75 * a + 0.06 + 0.2 * b) * size)) for a, b in ((y, height), (x, width))
        )
        place = slice(None), *spans
        if roll < 0.2 and mask[place].max() < 0.5:
            picture[place] = (picture[place].mean((1, 2), keepdim=True) * (0.7 + 0.8 * shade)).clamp_max(1)
    return pictures, water


def shuffle_colours(pictures: Tensor) -> Tensor:
    order = torch.rand(len(pictures), 3).argsort(1)
    return pictures.gather(1, order.view(-1, 3, 1, 1).expand_as(pictures))


def overlay(batch: TrainingBatch, views: Callable[[Tensor], Tensor]) -> TrainingBatch:
    """Black borders and burnt-in text on a few pictures, leaving the rest of the target as it was."""
    size = batch.image.shape[-1]
    for i in torch.nonzero(torch.rand(len(batch.image)) < 0.2).flatten().tolist():
        border, text = torch.zeros(2, 1, 1, size, size)
        top, side = (2 * int(v * size) for v in (torch.rand(2) * 0.16 - 0.06).clamp_min(0).tolist())
        border.fill_(1)[..., top : size - top, side : size - side] = 0
        for y, x, length in torch.rand(int(torch.randint(4, ())), 3).tolist():
            rows = slice(int(y * size), int(y * size) + 3 + int(4 * length))
            line = ..., rows, slice(int(0.7 * x * size), int(0.7 * (x + length) * size))
            text[line] = torch.rand_like(text[line])
        kept = (1 - border) * (1 - text)
        batch.image[i] = (batch.image[i] * kept + text)[0]
        batch.views[:, i] = batch.views[:, i] * views(kept)[:, 0] + views(text)[:, 0]
        batch.target[:, i] *= views(1 - border)[:, 0]
        batch.water_known[i] *= 1 - views(border)[0, 0]
        batch.weight[i] *= torch.where(views(text)[0, 0] == 0, 1 - 0.7 * views(border)[0, 0], 0)
    return batch
