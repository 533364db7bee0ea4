"""The examples of the paper's three stages."""

from __future__ import annotations

import torch
from torch import Tensor

from p2uie_edge.networks.apply import luma
from p2uie_training.data.batch import TrainingBatch
from p2uie_training.data.depth import BACKGROUND
from p2uie_training.data.source import ExampleSource
from p2uie_training.data.tensors import chance, flags, uniform
from p2uie_training.data.water import colour_bias, draw_water, veiling_light

HAZE_DENSITY, AIRLIGHT = (0.5, 2.0), (0.5, 1.0)  # ranges of synthetic haze: optical depth at the farthest, and level
BALANCE_SHARE = 0.7  # a camera's error in each channel, as a share of its error in exposure


def _exposed_pair(source: ExampleSource, image: Tensor, target: Tensor, error: float = 0.0) -> TrainingBatch:
    """`image` as a camera would expose it: metered if the config says so, and wrong by about `error`."""
    if source.config.same_exposure:
        image_level, target_level = (luma(each).mean((2, 3), keepdim=True) + 1e-3 for each in (image, target))
        image = image * target_level / image_level
    if error:
        exposure, balance = (torch.randn(len(image), channels, 1, 1) for channels in (1, 3))
        image = image * torch.exp(error * (exposure + BALANCE_SHARE * balance))
    return source.pair(image.clamp(max=1), target)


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
    biased = colour_bias(clean, nrer, depth, background, veil, water.background_distance)
    return _exposed_pair(source, biased, clean, source.config.camera_error)


def haze(source: ExampleSource, count: int) -> TrainingBatch:
    """Stage II: real haze, and the same view without it."""
    hazy, clear, _ = source.crops.draw(count)
    if (thinnest := source.config.haze_thinnest) < 1:  # equation 10 is linear, so a blend is the same haze, thinner
        hazy = torch.lerp(clear, hazy, uniform(count, thinnest, 1))
    return _exposed_pair(source, hazy, clear)


def labelled(source: ExampleSource, count: int) -> TrainingBatch:
    """An underwater photo and its reference, which one of the paper's ablations puts in place of the cascade."""
    photo, reference, _ = source.crops.draw(count)
    return source.pair(photo, reference)


def synthetic_haze(source: ExampleSource, count: int) -> TrainingBatch:
    """Equation 10 on in-air photos, which one of the paper's ablations puts in place of real haze."""
    clean, distance_map = source.scenes(count)
    transmission = torch.exp(-uniform(count, *HAZE_DENSITY) * distance_map)
    return _exposed_pair(source, clean * transmission + uniform(count, *AIRLIGHT) * (1 - transmission), clean)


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
