"""Augmentations that add what the training photos lack: coloured gear, plain panels, borders, text and logos."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from p2uie_edge.networks.apply import luma
from p2uie_training.data.batch import TrainingBatch
from p2uie_training.data.source import ExampleSource
from p2uie_training.lite.maps import mean

# Pairs are the ends of a range that is drawn from, and sizes are shares of the frame.
GEAR_CHANCE, MOST_GEAR, GEAR_SIZE = 0.6, 20, (0.03, 0.3)
PAINT, GREY_CHANCE = (0.08, 0.93), 0.25
BOARD_CHANCE, BOARD_SIZE, BOARD_PATCHES = 0.35, (0.3, 0.6), (4, 7)  # gear of many colours, such as a test card
SHADING = 0.3  # share of a photo's light and shade that shows on the paint
PANEL_CHANCE, PANEL_SIZE, PANEL_SHADE = 0.2, (0.06, 0.26), (0.7, 1.5)
OVERLAY_CHANCE, BORDER = 0.3, (-0.12, 0.2)  # a width below 0 is no border
BORDER_WEIGHT = 0.3
MOST_LINES, LINE_HEIGHT, LINE_LENGTH = 4, (0.025, 0.055), (0.05, 0.7)
LOGO_CHANCE, LOGO_SIZE, LOGO_LEVEL = 0.3, (0.06, 0.2), (0.7, 1.0)  # or a light, which must change nothing else either


def _draw(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def _box(size: int, heights: tuple[float, float], widths: tuple[float, float]) -> tuple[slice, slice, slice]:
    """An index for all channels of a random rectangle."""
    lengths = _draw(*heights), _draw(*widths)
    starts = [_draw(0, 1 - length) for length in lengths]
    rows, columns = (slice(int(a * size), int((a + b) * size)) for a, b in zip(starts, lengths, strict=True))
    return slice(None), rows, columns


def _some(count: int, probability: float) -> list[int]:
    return torch.nonzero(torch.rand(count) < probability).flatten().tolist()


def with_gear(pictures: Tensor) -> Tensor:
    """Paints rectangles onto some pictures. Diving gear has strong colours, and the in-air photos have few."""
    for i in _some(len(pictures), GEAR_CHANCE):
        shading, largest = 1 + SHADING * (luma(pictures[i]) - pictures[i].mean()), _draw(*GEAR_SIZE)
        sides = largest / 3, largest
        for paint in torch.empty(int(_draw(0, MOST_GEAR)), 3, 1, 1).uniform_(*PAINT):
            box = _box(pictures.shape[-1], sides, sides)
            pictures[i][box] = (paint[:1] if _draw(0, 1) < GREY_CHANCE else paint) * shading[box]
        if _draw(0, 1) < BOARD_CHANCE:
            box = _box(pictures.shape[-1], BOARD_SIZE, BOARD_SIZE)
            patches = torch.empty(1, 3, *(int(_draw(*BOARD_PATCHES)) for _ in range(2))).uniform_(*PAINT)
            patches = torch.lerp(luma(patches), patches, torch.rand_like(patches[:, :1]).sqrt())
            pictures[i][box] = functional.interpolate(patches, shading[box].shape[1:])[0] * shading[box]
    return pictures.clamp(0, 1)


def with_panel(pictures: Tensor, water: Tensor) -> Tensor:
    """Puts a plain panel into a few scenes. It is as smooth as open water, but is a slate or a hull."""
    for i in _some(len(pictures), PANEL_CHANCE):
        box = _box(pictures.shape[-1], PANEL_SIZE, PANEL_SIZE)
        if water[i][box].max() < 0.5:
            pictures[i][box] = (mean(pictures[i][box]) * _draw(*PANEL_SHADE)).clamp_max(1)
    return pictures


def shuffle_colours(pictures: Tensor) -> Tensor:
    order = torch.rand(len(pictures), 3).argsort(1)
    return pictures.gather(1, order.view(-1, 3, 1, 1).expand_as(pictures))


def overlay(batch: TrainingBatch, source: ExampleSource) -> TrainingBatch:
    """Black borders and burnt-in text on a few pictures, leaving the rest of the target as it was."""
    size, views = batch.image.shape[-1], source.views
    for i in _some(len(batch.image), OVERLAY_CHANCE):
        border, text = torch.zeros(2, 1, size, size)
        top, side = (2 * int(max(0, _draw(*BORDER)) * size / 2) for _ in range(2))  # even, as views are half size
        border.fill_(1)[:, top : size - top, side : size - side] = 0
        for _ in range(int(_draw(0, MOST_LINES))):
            text[_box(size, LINE_HEIGHT, LINE_LENGTH)].uniform_()
        if _draw(0, 1) < LOGO_CHANCE:
            text[_box(size, LOGO_SIZE, LOGO_SIZE)] = _draw(*LOGO_LEVEL)
        kept = (1 - border) * (1 - text)
        batch.image[i] = batch.image[i] * kept + text
        batch.views[:, i] = batch.views[:, i] * views(kept) + views(text)
        batch.target[:, i] *= views(1 - border)
        batch.water_known[i] *= 1 - views(border)[0]
        batch.weight[i] *= torch.where(views(text)[0] == 0, BORDER_WEIGHT ** views(border)[0], 0)
    return batch
