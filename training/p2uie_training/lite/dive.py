"""Equation 7, with what real footage also has: relief, open water, lamps, and a camera's own processing."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from p2uie_edge.networks.apply import luma
from p2uie_training.data.tensors import chance, coordinates, rgb, smooth_noise, uniform
from p2uie_training.data.water import WaterTypes, draw_water, underwater, veiling_light


class Dive(NamedTuple):
    image: Tensor  # what the camera records
    cast_free: Tensor  # the same scene in water that dims all channels alike: equation 10
    water: Tensor  # 1 in open water


def lamp_beam(count: int, size: int) -> Tensor:
    x, y = coordinates(size)
    off_centre = (x - uniform(count, -0.5, 0.5)) ** 2 + (y - uniform(count, -0.5, 0.9)) ** 2
    return torch.exp(-off_centre * uniform(count, 0.7, 4))


def white_balance(clean: Tensor) -> Tensor:
    """Take out most of the light's own colour, or the network would learn to add it to the sea bed."""
    small = clean[..., ::4, ::4]
    light = small.mean((2, 3), keepdim=True) * small.diff(dim=3).abs().mean((2, 3), keepdim=True) + 1e-4
    return (clean * (luma(light) / light) ** 0.4).clamp(0, 1)


def simulate_dive(clean: Tensor, distance_map: Tensor, types: WaterTypes) -> Dive:
    count, size = len(clean), clean.shape[-1]
    _, y = coordinates(size)
    lamp = chance(count, 0.12)
    # Some dives are in water as clear as a pool's.
    clear = chance(count, 0.25)
    nrer = draw_water(count, types) ** (1 - clear * uniform(count, 0.3, 0.8))

    outline = distance_map + 0.13 * smooth_noise(count, 9, size)
    water = ((outline - uniform(count, 0.4, 0.85)) * 40).clamp(0, 1) * chance(count, 0.55) * (1 - clear)
    distance = (uniform(count, 0.3, 3) + uniform(count, 0, 6) * distance_map) * (1 - 0.5 * clear) + 25 * water
    depth = uniform(count, 0.5, 5) * (1 - 0.8 * lamp)

    light = torch.lerp(torch.exp(0.35 * (1 - 0.6 * clear) * smooth_noise(count, 4, size)), lamp_beam(count, size), lamp)
    glow = uniform(count, 0.15, 0.55) * (1 - 0.8 * lamp) * (1 - uniform(count, 0, 0.35) * y)
    veil = veiling_light(nrer, depth + uniform(count, 0, 4)) * uniform(count, 0.9, 1.1, 3)
    veil = glow * veil / veil.amax(1, keepdim=True).sqrt()

    lit = clean * light
    image = underwater(lit, nrer, depth, distance, veil)
    cast_free = underwater(lit, luma(nrer), depth, distance, luma(veil))

    # The camera: some white balance or a red filter, a colour matrix that can push weak red to zero, and exposure.
    average = image.mean((2, 3), keepdim=True) + 0.01
    image = image * (luma(average) / average) ** (uniform(count, 0, 0.6) * chance(count, 0.5))
    red_filter = rgb(0.5, -0.05, 0.1) * uniform(count, 0.5, 1.5, 3)
    image = image * (1 + red_filter * clear * chance(count, 0.25))
    image = torch.lerp(luma(image), image, uniform(count, 0.9, 1.35)).clamp_min(0)
    level = uniform(count, 0.2, 0.6) * (1 - 0.4 * lamp)
    image, cast_free = (p * level / (luma(p.mean((2, 3), keepdim=True)) + 0.02) for p in (image, cast_free))
    headroom = (1.1 / image[..., ::4, ::4].amax((1, 2, 3), keepdim=True)).clamp_max(1).sqrt()
    return Dive((image * headroom).clamp(0, 1), (cast_free * headroom).clamp(0, 1), water)


def stretch_exposure(clean: Tensor, white: Tensor) -> Tensor:
    """Stretched, if need be, until its highlights reach `white` and its shadows show no haze."""
    ends = luma(clean[..., ::4, ::4]).flatten(1).quantile(torch.tensor([0.01, 0.98]), dim=1)
    darkest, brightest = ends.view(2, -1, 1, 1, 1)
    haze = (darkest - 0.15).relu().minimum(0.5 * brightest)
    return ((clean - haze) * (torch.maximum(white, brightest) / (brightest - haze + 0.01)).clamp(1, 3)).clamp(0, 1)


def shallow_water(clean: Tensor, distance_map: Tensor, types: WaterTypes) -> Tensor:
    """A near scene in clear water, where the camera's filter and exposure matter as much as the water."""
    count = len(clean)
    nrer = draw_water(count, types)
    nrer = nrer / nrer.amax(1, keepdim=True)
    filtered = chance(count, 0.3)
    depth = uniform(count, 0, 4) * (1 - 0.85 * filtered)
    image = clean * nrer ** (depth + uniform(count, 0, 1) * distance_map)
    image = image / luma(nrer**depth)  # the camera's exposure makes up for the lost light
    haze = uniform(count, 0, 0.5) ** 2 * (0.6 + 0.8 * distance_map)
    image = torch.lerp(image, 0.7 * nrer ** (depth + 2), haze)
    red_filter = rgb(0.25, -0.08, 0.08) * uniform(count, 0.5, 1.5)
    image = image * (1 + filtered * red_filter) * uniform(count, 0.95, 1.05, 3)
    image = torch.lerp(luma(image), image, uniform(count, 0.9, 1.2)).clamp_min(0)
    return (image ** uniform(count, 0.85, 1.45) * uniform(count, 0.78, 1.2)).clamp(0, 1)
