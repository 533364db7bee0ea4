"""Targets for photos that have no reference, made from each photo's own statistics.

The steps follow the paper's decomposition: remove the colour cast, then the haze, and leave open
water smooth. Pictures are RGB in [0, 1], shaped (views, batch, 3, height, width). Statistics come
from view 0 and every view goes through the same mapping, so that the difference between two views
shows what the mapping does to fine detail. Masks are (batch, 1, height, width).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from p2uie_edge.networks.apply import luma
from p2uie_training.data.tensors import rgb


@dataclass
class TargetStyle:
    """A config's `look`: how strong the targets are. Levels are fractions of white, and radii of the frame."""

    cast_removal: float = 0.92
    local_cast: float = 0.25  # share of the cast that is measured nearby, not over the whole frame
    shading_cast: float = 0.5  # share of the cast's change with brightness that is removed too
    warmth: float = 0.4  # sand and rock are not grey: 1 would take them for beige
    black_kept: float = 0.15  # of the darkest level
    white_pull: float = 0.62  # how far the brightest level moves toward white
    max_stretch: float = 2.2  # of the range between those two
    brightness: float = 0.4
    brightness_pull: float = 0.05  # how far the scene's mean moves toward `brightness`
    detail: float = 0.133  # the spread of brightness that is aimed for within `detail_radius`
    detail_radius: float = 0.12
    min_gain: float = 1.3  # on that detail
    clear_gain: float = 1.6  # the largest gain, for a picture with true blacks
    max_gain: float = 3.5  # the largest gain, for a hazy one
    fine_gain: float = 1.42  # further, on what is finer than a thumbnail shows
    rich_gain: float = 0.33  # the share of all that gain that a near, richly textured sea bed gets
    rich_texture: float = 0.03  # the spread of fine detail at which a scene is half-way to counting as that
    rich_colour: float = 0.07  # the same for the spread of colours, which only clear water lets through
    lamp_gain: float = 0.3  # the share that a scene in a lamp's beam gets: more would amplify marine snow
    water_gain: float = 0.85  # on fine detail in open water, which is noise
    saturation_power: float = 0.35  # colour grows by the gain to this power


@cache
def _gaussian(size: int, radius: float) -> Tensor:
    at = torch.arange(size) / size
    return torch.softmax(-0.5 * ((at[:, None] - at) / radius) ** 2, dim=1)


def blur(x: Tensor, radius: float) -> Tensor:
    return _gaussian(x.shape[-2], radius) @ x @ _gaussian(x.shape[-1], radius).T


def ramp(x: Tensor, low: float, high: float) -> Tensor:
    return ((x - low) / (high - low)).clamp(0, 1)


def mean(x: Tensor, weight: Tensor) -> Tensor:
    return (x * weight).sum((-2, -1), keepdim=True) / weight.sum((-2, -1), keepdim=True)


def _local_mean(x: Tensor, weight: Tensor, radius: float) -> Tensor:
    return blur(x * weight, radius) / blur(weight, radius)


def _soft_add(level: Tensor, step: Tensor) -> Tensor:
    """`level + step`, slowing down toward black and white so that it reaches neither."""
    room = torch.where(step > 0, 1 - level, level).clamp_min(1e-4)
    return level + step * (1 + (step / room).square().square()).rsqrt().sqrt()


def magenta(pictures: Tensor) -> Tensor:
    red, green, blue = pictures.split(1, dim=-3)
    return (blue - (blue - red).relu() - green).relu()


def redness(pictures: Tensor) -> Tensor:
    red, green, _ = pictures.split(1, dim=-3)
    return (red - green).relu()


def scene_weight(pictures: Tensor, water: Tensor) -> Tensor:
    """Open water and unlit areas say little about the scene."""
    return (1 - water) * ramp(pictures[0].amax(1, keepdim=True), 0.03, 0.15) + 0.01


def remove_cast(pictures: Tensor, water: Tensor, style: TargetStyle) -> Tensor:
    """Take out the colour that brightness and position predict, which is the water's cast."""
    weight, grey = scene_weight(pictures, water), luma(pictures)
    average = mean(pictures[0], weight)
    colour = pictures - grey
    local = torch.lerp(average, _local_mean(pictures[0], weight, 0.18), style.local_cast)
    local_colour, shading = local - luma(local), grey - luma(local)
    slope = mean((colour[0] - local_colour) * shading[0], weight) / (mean(shading[0] ** 2, weight) + 1e-4)
    cast = local_colour + style.shading_cast * slope * shading

    # Water absorbs red first. A scene that kept its red is lit by a lamp or shot through a filter.
    red_loss = ramp(1 - average[:, :1] / (average.amax(1, keepdim=True) + 1e-3), 0, 0.25)
    # Yellow may be the scene's own, as coral's and weed's is, so half of it stays.
    yellow = (local[:, :2].amin(1, keepdim=True) - local[:, 2:]).relu()
    own = yellow * rgb(0.057, 0.057, -0.443) + style.warmth * red_loss * grey * rgb(0.07, -0.01, -0.13)
    corrected = colour - style.cast_removal * (0.3 + 0.7 * red_loss) * (cast - own)

    # Passing through grey to the cast's opposite is what turns sand orange or magenta.
    direction = local_colour / (local_colour.square().sum(1, keepdim=True) + 1e-4).sqrt()
    old, new = ((c * direction).sum(-3, keepdim=True).clamp_max(0) for c in (colour, corrected))
    corrected = corrected - (1 - 0.65 * ramp(grey, 0.05, 0.35)) * (new - old) * direction
    gained = (magenta(corrected) - magenta(colour)).clamp_min(0)
    corrected = corrected + gained * rgb(-0.1, 0.15, -0.5)
    return grey + corrected


def _water_similarity(pictures: Tensor, water: Tensor) -> Tensor:
    """1 where a pixel has the colour of the water near it, as distant things do."""
    veil = _local_mean(pictures[0], water + 1e-6, 0.15)
    similarity = 1 - ramp((pictures[0] - veil).square().sum(1, keepdim=True).sqrt(), 0.03, 0.3)
    return similarity * ramp(water.mean((2, 3), keepdim=True), 0, 0.1)


def keep_water(pictures: Tensor, corrected: Tensor, water: Tensor) -> tuple[Tensor, Tensor]:
    """Put the water's own colour back into `corrected`, and widen the mask where the scene fades out.

    Blue water keeps its hue and green water moves toward blue.
    """
    green = (pictures[..., 1:2, :, :] - pictures[..., 2:, :, :]).clamp_min(0)
    blued = pictures + green * rgb(0, -0.1, 0.7)
    open_water = luma(pictures) + 0.88 * (blued - luma(blued))
    similarity = _water_similarity(pictures, water)
    water = torch.maximum(water, similarity**2 * ramp(blur(water, 0.06), 0, 0.5))
    return torch.lerp(corrected, open_water, torch.maximum(water, 0.65 * similarity)), water


def _contrast_share(
    pictures: Tensor, variance: Tensor, weight: Tensor, water: Tensor, hazy: Tensor, style: TargetStyle
) -> Tensor:
    """How much of the contrast a picture is given. A blank one has only noise to raise, and a textured or colourful
    scene with no open water in view is near, so it has little haze."""
    grey = luma(pictures)
    fine = mean((grey[-1] - grey[0]) ** 2, weight).sqrt() / style.rich_texture
    colour = pictures[0] - grey[0]
    variety = mean((colour - mean(colour, weight)).square().mean(1, keepdim=True), weight).sqrt() / style.rich_colour
    rich = torch.maximum(ramp(fine, 0.8, 1.2) * (1 - 0.3 * hazy), ramp(variety, 0.7, 1.3))
    rich = rich * (1 - ramp(water.mean((2, 3), keepdim=True), 0.12, 0.35))
    return ramp(mean(variance, weight).sqrt(), 0.003, 0.008) * (1 - (1 - style.rich_gain) * rich)


def remove_haze(pictures: Tensor, water: Tensor, style: TargetStyle) -> Tensor:
    """Raise the scene's contrast, most where it is lowest, and amplify no noise in open water and dark areas."""
    weight, grey = scene_weight(pictures, water), luma(pictures)
    level = mean(grey[0], weight)

    samples = grey[0, :, :, ::2, ::2].flatten(1).sort(dim=1).values
    tail = samples.shape[1] // 100
    black, white = (samples[:, i].view(-1, 1, 1, 1) for i in (tail, -1 - tail))

    # A guided filter: strong edges stay in the base, so that boosting the rest draws no halo.
    local = _local_mean(grey[0], weight, style.detail_radius)
    variance = _local_mean((grey[0] - local) ** 2, weight, style.detail_radius)
    edge = variance / (variance + 0.2**2)
    base = local + edge * (grey - local)

    texture = torch.lerp(mean(variance, weight), blur(variance, style.detail_radius), 0.4).sqrt()
    # A picture with true blacks has little haze: what is smooth in it really is smooth.
    hazy = ramp(black / (white + 1e-3), 0.08, 0.3)
    most = style.clear_gain + (style.max_gain - style.clear_gain) * hazy
    gain = (style.detail / (texture + 1e-3)).clamp_min(style.min_gain).minimum(most)
    lamplit = ramp((local < 0.12).float().mean((2, 3), keepdim=True), 0.05, 0.3)
    lamp_share = 1 - (1 - style.lamp_gain) * lamplit
    contrast_share = _contrast_share(pictures, variance, weight, water, hazy, style) * lamp_share
    share = contrast_share * ramp(local, 0.05, 0.25) * (1 - 0.8 * ramp(local, 0.7, 0.95))
    gain = 1 + (gain - 1) * share / (1 - edge).clamp_min(0.6)

    # Backscatter lifts the blacks and absorption dims the whites: stretch both back, up to a limit.
    new_black, new_white = style.black_kept * black, white + (style.white_pull * (0.92 - white)).clamp(0 * white, white)
    stretch = ((new_white - new_black) / (white - black + 1e-3)).clamp(1, style.max_stretch)
    stretched = new_black + (level - black) * (new_white - new_black) / (white - black + 1e-3)
    lift = torch.lerp(stretched, torch.tensor(style.brightness), style.brightness_pull) - level
    # Under a lamp, much of the frame is rightly dark, and stretching would only sharpen the beam's edge.
    daylit = 1 - 0.7 * lamplit
    lift, stretch = lift * daylit, 1 + (stretch - 1) * daylit * contrast_share

    def tone(x: Tensor, part: float) -> Tensor:
        step = lift + part * (stretch - 1) * (x - level)
        return _soft_add(x, step * torch.where(step > 0, ramp(x, 0.03, 0.25), ramp(x, 0.05, 0.35) * 0.9))

    fine = (style.fine_gain - 1) * share * (grey - grey[0])
    scene = _soft_add(tone(base, 1.0), gain * (grey - base + fine))
    open_water = tone(grey[0], 0.2) + style.water_gain * (grey - grey[0])
    colour = pictures - grey
    saturation = gain**style.saturation_power * ((scene[0] + 0.05) / (grey[0] + 0.05)).clamp_max(1).sqrt()
    return torch.lerp(scene + saturation * colour, open_water + colour, water).clamp(0, 1)


def enhance(pictures: Tensor, water: Tensor, style: TargetStyle, cast_free: Tensor | None = None) -> Tensor:
    """The whole target. `cast_free` takes the place of the first step where the truth is known."""
    cast_free = remove_cast(pictures, water, style) if cast_free is None else cast_free
    return remove_haze(*keep_water(pictures, cast_free, water), style)
