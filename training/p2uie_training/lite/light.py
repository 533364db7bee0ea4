"""A target's first step: even light and a usable exposure."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from p2uie_edge.networks.apply import luma
from p2uie_training.lite.colour import red_loss
from p2uie_training.lite.maps import blur, local_mean, mean, ramp, soft_add
from p2uie_training.lite.style import TargetStyle

MARGIN = 0.005  # keeps black and white away from infinite log-odds
OUTLIER = 0.25  # log-odds from the fitted beam, past which a pixel is more an object than sea bed
BEAM_EXPLAINS = 0.75, 0.92  # share of a photo's variation: from "the scene's own" to "the lamp's"
PATCH_RADIUS = 0.12  # what a quadratic leaves is light too, if it is broader than this
DIM_SCENE = 0.25, 0.4  # the brightest channel's level: from too dim for daylight to bright enough
DAYLIT_WATER = 0.05, 0.2  # share of the frame: from no open water to enough that the light is the sun's
DAYLIT_RED_LOSS = 0.25, 0.4  # a lamp's light has come too short a way to lose more
WHITE_THING = 0.1, 0.35  # levels above the sea bed's: from its own texture to an animal or gear
FADE_RADIUS, INSIDE = 0.1, (0.4, 0.93)  # the lit share of what lies that near: from the beam's end to within it
BRIGHTEST = 0.55  # the level that an overexposed sea bed is brought down to


class Light(NamedTuple):
    plain: Tensor  # the picture that a sea bed of one colour would give
    share: Tensor  # how much of it to take out: 0 in daylight and in open water


def fit_light(picture: Tensor, weight: Tensor, water: Tensor) -> Light:
    """A real photo's light, if it seems lamp-lit: it is dim, or grey, or mostly a quadratic, as a beam is."""
    levels = torch.logit(luma(picture), MARGIN)
    y, x = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in levels.shape[-2:]), indexing="ij")
    terms = torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y]).flatten(1)
    trust = weight
    for _ in range(4):  # each round trusts objects and shadows less
        weighted = terms * trust.flatten(2)
        beam = (torch.linalg.solve(weighted @ terms.T, weighted @ levels.flatten(2).mT).mT @ terms).view_as(levels)
        trust = weight / (1 + ((levels - beam) / OUTLIER) ** 2)
    explained, left = (mean(part**2, trust) for part in (beam - mean(beam, trust), levels - beam))
    in_a_beam, average = ramp(explained / (explained + left + 1e-6), *BEAM_EXPLAINS), mean(picture, weight)
    dim = 1 - ramp(average.amax(1, keepdim=True), *DIM_SCENE)
    mono = (average.std(1, keepdim=True) < 1e-3).float()
    daylit = torch.maximum(ramp(mean(water), *DAYLIT_WATER), ramp(red_loss(average), *DAYLIT_RED_LOSS))
    share = torch.stack([in_a_beam, dim, mono]).amax(0) * (1 - daylit)
    plain = (beam + local_mean(levels - beam, trust, PATCH_RADIUS)).sigmoid()
    return Light(plain.expand_as(picture), share * (1 - water))


def _full_gain(light: Light, style: TargetStyle) -> tuple[Tensor, Tensor]:
    """The gain that brings a plain sea bed to one level, and the level that it had on average."""
    lit = light.share * ramp(light.plain.amax(1, keepdim=True), style.unlit, style.lit)
    average = mean(light.plain, lit + 1e-6).clamp_min(style.unlit)
    exposure = luma(average).clamp(style.brightness, BRIGHTEST) / luma(average)
    return (exposure * average / light.plain.clamp_min(style.unlit / 2)) ** light.share, luma(average)


def even_light(pictures: Tensor, light: Light, style: TargetStyle) -> Tensor:
    """Divides by the light."""
    gain, _ = _full_gain(light, style)
    # A white thing was brighter than the camera could record, and dimming it would turn it grey.
    white = ramp(luma(pictures) - luma(light.plain), *WHITE_THING)
    return soft_add(pictures, pictures * (torch.lerp(gain, gain.clamp_min(1), white) - 1))


def fade(light: Light, style: TargetStyle) -> Tensor:
    """The gain that undoes `even_light` where the beam ends and only noise is left. It is gradual, to draw no rim."""
    gain, average = _full_gain(light, style)
    fully_lit = (style.beam_end * average).clamp_min(style.lit)
    lit = ((light.plain.amax(1, keepdim=True) - style.unlit) / (fully_lit - style.unlit)).clamp(0, 1)
    inside = blur(lit * light.share / (light.share.amax((2, 3), keepdim=True) + 1e-6), FADE_RADIUS)
    return torch.lerp(1 / gain, torch.ones(()), lit * ramp(inside, *INSIDE))
