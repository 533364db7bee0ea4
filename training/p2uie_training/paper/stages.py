"""The examples of the paper's three stages."""

from __future__ import annotations

import torch

from p2uie_training.data.batch import TrainingBatch
from p2uie_training.data.depth import BACKGROUND
from p2uie_training.data.source import ExampleSource
from p2uie_training.data.tensors import chance, flags, uniform
from p2uie_training.data.water import colour_bias, draw_water, veiling_light

HAZE_DENSITY, AIRLIGHT = (0.5, 2.0), (0.5, 1.0)  # ranges of synthetic haze: optical depth at the farthest, and level


def tinted(source: ExampleSource, count: int) -> TrainingBatch:
    """For distilling: half of the photos get a cast and a veil, since an autoencoder must keep any water's colours."""
    photos = source.crops.draw(count).photos
    gain = uniform(count, 0, 1.4, channels=3).clamp(max=1) * uniform(count, 0.3, 1)
    veil = (uniform(count, -0.3, 1, channels=3) * (1 - gain)).clamp(min=0)
    image = torch.lerp(photos, photos * gain + veil, chance(count, 0.5))
    return source.pair(image, image)


def bias(source: ExampleSource, count: int) -> TrainingBatch:
    """Stage I: a colour bias that is constant in the foreground and in the background."""
    clean, distance_map = source.scenes(count)
    water = source.config.water
    nrer, depth = draw_water(count, water.types), uniform(count, 0, water.max_depth)
    background, veil = (distance_map > BACKGROUND).float(), veiling_light(nrer, depth)
    return source.pair(colour_bias(clean, nrer, depth, background, veil, water.background_distance), clean)


def paired(source: ExampleSource, count: int) -> TrainingBatch:
    """A photo and its twin: in stage II, real haze and the same view without it."""
    photo, twin, _ = source.crops.draw(count)
    return source.pair(photo, twin)


def synthetic_haze(source: ExampleSource, count: int) -> TrainingBatch:
    """Equation 10 on in-air photos, which one of the paper's ablations puts in place of real haze."""
    clean, distance_map = source.scenes(count)
    transmission = torch.exp(-uniform(count, *HAZE_DENSITY) * distance_map)
    return source.pair(clean * transmission + uniform(count, *AIRLIGHT) * (1 - transmission), clean)


def cascade(source: ExampleSource, count: int) -> TrainingBatch:
    """Stage III: stage I's picture on the background or stage II's on the foreground, never both at once."""
    photo, layers, items = source.crops.draw(count)
    coloured, dehazed, water = layers.split([3, 3, 1], dim=1)
    if not source.config.masks.use:
        return source.pair(photo, dehazed)
    on_background = [
        item.use == "background" or (item.use == "both" and draw < 0.5)
        for item, draw in zip(items, torch.rand(count).tolist(), strict=True)
    ]
    background = flags(on_background)
    batch = source.pair(photo, torch.where(background, coloured, dehazed))
    # A pixel that mixes the two regions belongs to neither.
    mask = (source.views(torch.where(background, water, 1 - water))[0] > 0.99).float()
    return batch._replace(weight=mask, water=torch.where(background, mask, 0), water_known=mask)
