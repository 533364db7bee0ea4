"""Evenly lit sea beds, made from underwater photos. They are the known answer for `lamps.py`."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from p2uie_edge.networks.apply import luma
from p2uie_training.data.tensors import chance, coordinates, rgb, smooth_noise, uniform
from p2uie_training.lite.maps import blur, mean

# Amounts are logarithms of reflectance, and pairs are the ends of a range that is drawn from.
BLACK = 0.08  # added to a photo's levels, so that its shadows are not bottomless
LIGHT_RADIUS = 0.09  # what changes more slowly than this across a photo is taken for its light
GRAIN, GRAIN_CELLS = (0.1, 0.6), (24, 64, 128)
CONTRAST = 0.06, 0.9  # from silt to kelp on shell
COLOURFULNESS = 0.1, 0.7  # share of a photo's small patches of colour that stays
BROWN = rgb(0.3, 0.05, -0.8)  # the most that weed and sediment differ from grey
THING_CHANCE = 0.5  # of small animals, of large ones or gear, and of a rope
THING_RARITY = 0.4, 0.95  # the height at which a random surface is cut for their outlines
DARK_THING, BRIGHT_THING = (-2.5, -0.4), (0.4, 3.0)  # as likely as each other
THING_TINT = -0.6, 0.6
ROPE_WIDTH = 0.01, 0.05  # of the frame
SHADOW, SHADOW_PIXELS = -1.0, 4  # beside each thing
SHARP = 40  # how fast an outline rises from 0 to 1


def _texture(photos: Tensor) -> Tensor:
    """What is left of each photo without its light and cast, at a contrast of 1."""
    levels = (photos + BLACK).log()
    detail = levels - blur(levels, LIGHT_RADIUS)
    return detail / (mean(luma(detail) ** 2).sqrt() + 1e-2)


def _rope(count: int, size: int) -> Tensor:
    x, y = coordinates(size)
    angle = uniform(count, 0, torch.pi)
    off_line = (x * angle.cos() + y * angle.sin() + smooth_noise(count, 2, size)).abs()
    return uniform(count, *ROPE_WIDTH) - off_line


def sea_beds(photos: Tensor) -> tuple[Tensor, Tensor]:
    """Reflectances of about 1, and the colour of each bed as a whole."""
    count, size = len(photos), photos.shape[-1]
    coarse = _texture(photos)
    # A survey camera is further from the bed than a diver's, and sees finer texture.
    tiles = [functional.avg_pool2d(coarse, 2).roll(by, 0) for by in range(1, 5)]
    fine = torch.cat([torch.cat(tiles[:2], -1), torch.cat(tiles[2:], -1)], -2)
    grain = sum(smooth_noise(count, cells, size) for cells in GRAIN_CELLS)  # as a photo may be half open water
    texture = torch.lerp(coarse, fine, uniform(count, 0, 1)) + uniform(count, *GRAIN) * grain
    texture = torch.lerp(luma(texture), texture, uniform(count, *COLOURFULNESS))
    contrast = uniform(count, *(end**0.5 for end in CONTRAST)) ** 2
    bed = texture * contrast
    bed = bed - mean(luma(bed.exp())).log()

    small, large = (smooth_noise(count, cells, size) - uniform(count, *THING_RARITY) for cells in (9, 4))
    for outline in small, large, _rope(count, size):
        thing = (outline * SHARP).clamp(0, 1) * chance(count, THING_CHANCE)
        shadow = SHADOW * uniform(count, 0, 1) * thing.roll(SHADOW_PIXELS, -2)
        brightness = torch.lerp(uniform(count, *DARK_THING), uniform(count, *BRIGHT_THING), chance(count, 0.5))
        surface = brightness + uniform(count, 0, 1) * uniform(count, *THING_TINT, 3)
        bed = torch.lerp(bed + shadow, surface + coarse.mT * contrast, thing)
    # Silt is nearly grey, and it is weed and rock that are brown.
    return bed.exp(), (BROWN * uniform(count, 0, 1) * (contrast / CONTRAST[1]).sqrt()).exp()
