"""What lite should make of an underwater picture: even light, no cast, and contrast without noise.

Each step takes the truth where a simulation knows it, and otherwise measures the picture itself.

Pictures are RGB in [0, 1], shaped (views, batch, 3, height, width). Statistics come from view 0 and every view goes
through the same mapping, so that the difference between two views shows what the mapping does to fine detail.
Masks are (batch, 1, height, width).
"""

from __future__ import annotations

from torch import Tensor

from p2uie_training.lite.colour import keep_water, remove_cast
from p2uie_training.lite.contrast import raise_contrast
from p2uie_training.lite.light import Light, even_light, fade, fit_light
from p2uie_training.lite.maps import ramp
from p2uie_training.lite.style import TargetStyle

LEAST_WEIGHT = 0.01  # so that a frame with no scene in it still has an average


def scene_weight(pictures: Tensor, water: Tensor, style: TargetStyle) -> Tensor:
    """Open water and unlit areas say little about the scene."""
    return (1 - water) * ramp(pictures[0].amax(1, keepdim=True), style.unlit, style.lit) + LEAST_WEIGHT


def enhance(
    pictures: Tensor, water: Tensor, style: TargetStyle, light: Light | None = None, cast_free: Tensor | None = None
) -> Tensor:
    """The whole target. `light` and `cast_free` are given where they are known."""
    weight = scene_weight(pictures, water, style)
    light = light or fit_light(pictures[0], weight, water)
    even = even_light(pictures, light, style)
    cast_free = remove_cast(even, weight, style) if cast_free is None else even_light(cast_free, light, style)
    coloured, water = keep_water(even, cast_free, water)
    clear = raise_contrast(coloured, pictures[0], light.share, scene_weight(pictures, water, style), water, style)
    return (clear * fade(light, style)).maximum(pictures.clamp_max(style.unlit)).clamp(0, 1)
