"""In-air photos under daylit water: equation 7, with open water, dappled light and a camera's own processing."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from p2uie_edge.networks.apply import luma
from p2uie_training.data.tensors import chance, coordinates, rgb, smooth_noise, uniform
from p2uie_training.data.water import WaterTypes, draw_water, underwater, veiling_light
from p2uie_training.lite.maps import mean, percentiles
from p2uie_training.lite.seabed import SHARP

# Pairs are the ends of a range that is drawn from, and lengths are metres.
POOL_CHANCE, POOL_ATTENUATION = 0.25, (0.2, 0.7)  # water this many times as murky, with nothing far in it
OPEN_WATER_CHANCE = 0.55
OPEN_WATER_BEYOND = 0.4, 0.85  # on a distance map
OUTLINE_ROUGHNESS = 0.13  # of the scene against it
OPEN_WATER_RANGE = 25
NEAREST, SCENE_DEPTH = (0.3, 3), (0, 6)  # the range to the scene, and from its front to its back
DIVE_DEPTH = 0.5, 5
DAPPLE = 0.3  # the spread of the light's logarithm across the scene
VEIL = 0.15, 0.55  # the level of open water
VEIL_SLOPE = 0, 0.35  # by which it is brighter at the top
WHITE_BALANCE_CHANCE, WHITE_BALANCE = 0.5, (0, 0.6)  # share of the cast that the camera removes
EXPOSURE = 0.2, 0.6

SHALLOW_DEPTH, SHALLOW_RANGE = (0, 4), (0, 1)
SHALLOW_HAZE = 0, 0.5  # the square of this is the veil's share
SHALLOW_VEIL = 0.7
SHALLOW_GAMMA, SHALLOW_EXPOSURE = (0.85, 1.45), (0.78, 1.2)
FILTER_CHANCE, FILTER_DEPTH = 0.3, 0.15  # a red filter, and the share of the depth that it does not make up for
RED_FILTER, FILTER_STRENGTH = rgb(0.25, -0.08, 0.08), (0.5, 1.5)

SATURATION = 0.9, 1.25  # a camera's, which can push a weak red to zero
TINT = 0.95, 1.05  # on each channel
GREY_WORLD = 0.4  # how far `white_balance` trusts that a photo's average is grey
DARKEST, LEAST_RANGE = 0.15, 0.33  # a photo with lighter shadows is hazy; and how far one may be stretched


class Dive(NamedTuple):
    image: Tensor  # what the camera records
    cast_free: Tensor  # the same scene in water that dims all channels alike: equation 10
    water: Tensor  # 1 in open water


def white_balance(clean: Tensor) -> Tensor:
    """Takes out most of the light's own colour, or the network would learn to add it to the sea bed."""
    small = clean[..., ::4, ::4]
    light = mean(small) * mean(small.diff(dim=3).abs()) + 1e-4
    return (clean * (luma(light) / light) ** GREY_WORLD).clamp(0, 1)


def stretch_exposure(clean: Tensor, white: Tensor) -> Tensor:
    """Stretched, if need be, until its highlights reach `white` and its shadows show no haze."""
    darkest, brightest = percentiles(luma(clean), 0.01, 0.98)
    haze = (darkest - DARKEST).relu().minimum(brightest / 2)
    used = (brightest - haze + 1e-2) / torch.maximum(white, brightest)
    return ((clean - haze) / used.clamp(LEAST_RANGE, 1)).clamp(0, 1)


def _camera_colours(image: Tensor) -> Tensor:
    image = image * uniform(len(image), *TINT, 3)
    return torch.lerp(luma(image), image, uniform(len(image), *SATURATION)).clamp_min(0)


def simulate_dive(clean: Tensor, distance_map: Tensor, types: WaterTypes) -> Dive:
    count, size = len(clean), clean.shape[-1]
    pool = chance(count, POOL_CHANCE)
    nrer = draw_water(count, types) ** torch.lerp(torch.ones(()), uniform(count, *POOL_ATTENUATION), pool)

    outline = distance_map + OUTLINE_ROUGHNESS * smooth_noise(count, 9, size) - uniform(count, *OPEN_WATER_BEYOND)
    water = (outline * SHARP).clamp(0, 1) * chance(count, OPEN_WATER_CHANCE) * (1 - pool)
    distance = (uniform(count, *NEAREST) + uniform(count, *SCENE_DEPTH) * distance_map) / (1 + pool)
    distance, depth = distance + OPEN_WATER_RANGE * water, uniform(count, *DIVE_DEPTH)

    veil = veiling_light(nrer, depth + uniform(count, *SHALLOW_DEPTH))
    glow = uniform(count, *VEIL) * (1 - uniform(count, *VEIL_SLOPE) * coordinates(size)[1])
    veil = glow * veil / veil.amax(1, keepdim=True).sqrt()
    lit = clean * torch.exp(DAPPLE * smooth_noise(count, 4, size))
    image = underwater(lit, nrer, depth, distance, veil)
    cast_free = underwater(lit, luma(nrer), depth, distance, luma(veil))

    average, balance = mean(image) + 1e-2, uniform(count, *WHITE_BALANCE) * chance(count, WHITE_BALANCE_CHANCE)
    image, level = _camera_colours(image * (luma(average) / average) ** balance), uniform(count, *EXPOSURE)
    image, cast_free = (picture * level / (mean(luma(picture)) + 1e-2) for picture in (image, cast_free))
    headroom = image[..., ::4, ::4].amax((1, 2, 3), keepdim=True).clamp_min(1).rsqrt()
    return Dive((image * headroom).clamp(0, 1), (cast_free * headroom).clamp(0, 1), water)


def shallow_water(clean: Tensor, distance_map: Tensor, types: WaterTypes) -> Tensor:
    """A near scene in clear water, where the camera's filter and exposure matter as much as the water."""
    count = len(clean)
    nrer = draw_water(count, types)
    nrer = nrer / nrer.amax(1, keepdim=True)
    filtered = chance(count, FILTER_CHANCE)
    depth = uniform(count, *SHALLOW_DEPTH) * FILTER_DEPTH**filtered
    image = clean * nrer ** (depth + uniform(count, *SHALLOW_RANGE) * distance_map)
    image = image / luma(nrer**depth)  # the camera's exposure makes up for the lost light
    haze = uniform(count, *SHALLOW_HAZE) ** 2 * (0.5 + distance_map)
    image = torch.lerp(image, SHALLOW_VEIL * nrer ** (depth + 2), haze)
    image = _camera_colours(image * (1 + filtered * RED_FILTER * uniform(count, *FILTER_STRENGTH)))
    return (image ** uniform(count, *SHALLOW_GAMMA) * uniform(count, *SHALLOW_EXPOSURE)).clamp(0, 1)
