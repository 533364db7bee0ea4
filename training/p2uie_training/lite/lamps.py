"""A sea bed under a robot's own lamps. The light is simulated, so the evenly lit scene is known."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from p2uie_edge.networks.apply import luma
from p2uie_training.data.tensors import chance, coordinates, rgb, smooth_noise, uniform
from p2uie_training.data.water import WaterTypes, draw_water
from p2uie_training.lite.light import Light
from p2uie_training.lite.maps import mean, ramp
from p2uie_training.lite.seabed import sea_beds

# Pairs are the ends of a range that is drawn from.
PITCH = math.radians(30), math.radians(100)  # below the horizon
AHEAD_CHANCE, AHEAD_PITCH = 0.25, (math.radians(5), math.radians(28))  # with dark water above the bed
HALF_VIEW = 0.35, 0.75  # the tangent of half the angle of view
ALTITUDE = 0.7, 2.5  # metres
RELIEF = 0.2  # the most that hills and hollows change the logarithm of the range
AIM = -0.5, 0.5  # where a lamp points, with the frame's edge at 1
FOCUS = 0.0, 1.6  # a beam at the frame's edge has e to the minus the square of this, of its centre's light
BEAM_EDGE = 1.0, 1.9  # 1 is a Gaussian beam, and more has a harder edge
PATCHES = 0.0, 1.0  # of the light's logarithm: the rings and shadows that real lamps and frames cast
DAYLIGHT_CHANCE, DAYLIGHT = 0.3, (0, 3)  # that some comes down, and how much beside the lamps' light
DAYLIT_DEPTH = 0, 8  # metres that it has come
TURBIDITY = 0.0, 0.75  # the square of this is the backscatter far away, over the light from the nearest bed
GLOW_SLOPE = -1.2, 1.2  # of its logarithm across the frame, since it is strongest beside a lamp
DAYLIT_HAZE = 4  # times as much, as the sun lights all of the water and a lamp only its beam
BACKSCATTER_RANGE = 3.0  # metres, within which most of it comes about
SEEN = 0.05, 0.45  # the bed's share of the light in a pixel: from hidden by backscatter to plain to see
LIT_WATER, SOME_BED = (0.2, 0.35), 0.2  # recorded levels, from unlit to glowing; and a share of the frame
WHITE_BALANCE = 0.0, 1.0  # share of the water's cast that the camera removes
WHITE_BALANCE_ERROR = 0.85, 1.2  # on each channel
COOL_LIGHT, COOLNESS = rgb(1.1, 1, 2.5), (-0.3, 1)  # a lamp that the camera is not set for, and the power of it
MIDWATER_CHANCE = 0.1  # of no bed in view
GAMMA = 1.6, 2.4
EXPOSURE = 0.32, 0.86  # the square of this is the recorded level of the lit bed
CRUSH = 0.0, 0.02  # levels that the camera takes for black
SNOW_CHANCE, SNOW_AHEAD_CHANCE = 0.25, 0.85
SNOW_RARITY = 2, 7  # the square of this is about the number of pixels to each speck
SNOW_BRIGHTNESS = 0.4, 2.2  # the square of this is the most, over the backscatter
CLEAR_SNOW = 0.01  # stands for the backscatter there, where the water is clear


class LampLit(NamedTuple):
    image: Tensor  # what the camera records
    cast_free: Tensor  # the same, with the bed's own colour
    light: Light
    water: Tensor  # 1 where no bed can be seen


def _beam(count: int, size: int) -> Tensor:
    """Two lamps side by side, together with the lens's vignette."""
    x, y = coordinates(size)
    focus, edge, rise = uniform(count, *FOCUS) ** 2, uniform(count, *BEAM_EDGE), uniform(count, *AIM)
    first, second = ((x - uniform(count, *AIM)) ** 2 + (y - rise) ** 2 for _ in range(2))
    patches = uniform(count, *PATCHES) * smooth_noise(count, 6, size)
    return (torch.exp(patches - focus * first**edge) + torch.exp(patches - focus * second**edge)) / 2


def _range(ahead: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """How far each pixel's sea bed is, in metres, and the same over the nearest one's."""
    count = len(ahead)
    x, y = (axis * uniform(count, *HALF_VIEW) for axis in coordinates(size))
    pitch = torch.lerp(uniform(count, *PITCH), uniform(count, *AHEAD_PITCH), ahead)
    descent = (pitch.sin() + y * pitch.cos()) * (1 + x * x + y * y).rsqrt()
    relative = torch.exp(uniform(count, 0, RELIEF) * smooth_noise(count, 6, size)) / descent.clamp_min(1e-2)
    relative = relative / relative.amin((2, 3), keepdim=True)
    return uniform(count, *ALTITUDE) * relative, relative


def simulate_lamps(photos: Tensor, types: WaterTypes) -> LampLit:
    count, size = len(photos), photos.shape[-1]
    (bed, bed_colour), nrer, beam = sea_beds(photos), draw_water(count, types), _beam(count, size)
    ahead = chance(count, AHEAD_CHANCE)
    metres, relative = _range(ahead, size)
    nearest = metres / relative

    # A lamp's light spreads with the square of the range, and crosses the water twice.
    transmission = torch.exp(nrer.log() * (metres - nearest))
    daylit = chance(count, DAYLIGHT_CHANCE) * (1 - ahead)
    daylight, path = daylit * uniform(count, *DAYLIGHT), 2 * nearest + daylit * uniform(count, *DAYLIT_DEPTH)
    direct = transmission * (beam * transmission / relative**2 + daylight)
    # The water scatters light back from all along the way, so the beam shows less sharply in it.
    water_in_view = 1 - torch.exp(-metres / BACKSCATTER_RANGE)
    glow = beam.sqrt() * torch.exp(uniform(count, *GLOW_SLOPE) * ahead * coordinates(size)[0])
    veil = uniform(count, *TURBIDITY) ** 2 * water_in_view * (glow + DAYLIT_HAZE * daylight)
    rarity, snowy = uniform(count, *SNOW_RARITY) ** 2, chance(count, SNOW_CHANCE)
    snowy = torch.lerp(snowy, chance(count, SNOW_AHEAD_CHANCE), ahead)
    speck = snowy * uniform(count, *SNOW_BRIGHTNESS) ** 2 * water_in_view * (veil + CLEAR_SNOW)
    near = functional.interpolate(torch.rand(count, 1, size // 2, size // 2), size, mode="bilinear")  # out of focus
    snow = speck * (torch.rand_like(beam) ** rarity + near**rarity)
    gamma, crush = uniform(count, *GAMMA), uniform(count, *CRUSH)
    gain = uniform(count, *EXPOSURE) ** (2 * gamma) / mean(luma(direct + veil), luma(direct).sqrt())

    def recorded(light: Tensor) -> Tensor:
        return (torch.exp((light * gain + 1e-9).log() / gamma) - crush).clamp(0, 1)

    midwater = chance(count, MIDWATER_CHANCE)
    direct, veil = direct * bed_colour * (1 - midwater), veil * (1 - midwater * uniform(count, 0, 1))
    seen, plain = direct * bed + veil + snow, direct + veil + speck / rarity  # the last is the snow's mean
    visible = ramp(luma(direct) / luma(plain + 1e-6), *SEEN)
    cast = nrer ** (path * (1 - uniform(count, *WHITE_BALANCE))) * uniform(count, *WHITE_BALANCE_ERROR, 3)
    cast = cast * COOL_LIGHT ** (uniform(count, *COOLNESS) * uniform(count, 0, 1))
    cast = cast / luma(cast)
    plain = recorded(plain * cast)
    # Bright backscatter is evened with the bed that it hides, or there would be a false edge between the two.
    glowing = ramp(luma(plain), *LIT_WATER) * ramp(mean(visible), 0, SOME_BED)
    light = Light(plain, torch.maximum(visible, glowing))
    return LampLit(recorded(seen * cast), recorded(seen), light, (1 - visible) ** 3)
