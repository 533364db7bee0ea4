"""A target's second step: the water's cast leaves the scene, and the water keeps its own colour."""

from __future__ import annotations

import torch
from torch import Tensor

from p2uie_edge.networks.apply import luma
from p2uie_training.data.tensors import rgb
from p2uie_training.lite.maps import blur, local_mean, mean, ramp
from p2uie_training.lite.style import TargetStyle

CAST_RADIUS = 0.17  # over which the water's colour is measured
FULL_RED_LOSS = 0.25  # share of red that is missing where the cast is surely the water's
LAMP_CAST = 0.3  # share that is removed where no red is missing, as under a lamp or through a red filter
BEIGE = rgb(0.07, -0.01, -0.13)  # sand's colour, less its luma, at white
TO_YELLOW = rgb(0.114, 0.114, -0.886)  # takes blue away at constant luma
FROM_MAGENTA = rgb(-0.1, 0.15, -0.5)  # the same for magenta
GREEN_TO_BLUE = rgb(0, -0.1, 0.6)  # turns green water toward blue
OVERSHOOT = 0.65  # share of a step past grey that a bright pixel keeps; a shadow keeps none
SHADOW = 0.05, 0.35  # from shadow to bright
LIKE_WATER = 0.03, 0.3  # distance from the water's colour: from the same to unlike
DISTANT_COLOUR = 0.65  # share of the water's colour that stays on things that are as far as the water looks
SOME_WATER = 0.1  # share of the frame from which the water's colour is trusted
FADE_RADIUS = 0.06  # beside open water, where the scene fades into it


def magenta(pictures: Tensor) -> Tensor:
    red, green, blue = pictures.split(1, dim=-3)
    return (torch.minimum(red, blue) - green).relu()


def red_loss(colour: Tensor) -> Tensor:
    """The share of red that is missing, against the strongest channel."""
    return 1 - (colour[:, :1] + 1e-3) / (colour.amax(1, keepdim=True) + 1e-3)


def remove_cast(pictures: Tensor, weight: Tensor, style: TargetStyle) -> Tensor:
    """Takes out the colour that brightness and position predict, which is the water's cast."""
    grey, average = luma(pictures), mean(pictures[0], weight)
    colour = pictures - grey
    local = torch.lerp(average, local_mean(pictures[0], weight, CAST_RADIUS), style.local_cast)
    local_colour, shading = local - luma(local), grey - luma(local)
    slope = mean((colour[0] - local_colour) * shading[0], weight) / (mean(shading[0] ** 2, weight) + 1e-4)
    cast = local_colour + style.shading_cast * slope * shading

    # Water absorbs red first, and is never yellow: yellow is the scene's own, as coral's and weed's is.
    absorbed = ramp(red_loss(average), 0, FULL_RED_LOSS)
    red, green, blue = local.split(1, dim=1)
    yellow, blueness = (torch.minimum(red, green) - blue).relu(), ramp(blue / (green + 1e-3), 1 - FULL_RED_LOSS, 1)
    own = yellow * TO_YELLOW / 2 + style.warmth * absorbed * grey * BEIGE + style.blue_kept * blueness * cast
    corrected = colour - style.cast_removal * (LAMP_CAST + (1 - LAMP_CAST) * absorbed) * (cast - own)

    # Passing through grey to the cast's opposite is what turns sand orange or magenta.
    direction = local_colour / (local_colour.square().sum(1, keepdim=True) + 1e-4).sqrt()
    old, new = ((c * direction).sum(-3, keepdim=True).clamp_max(0) for c in (colour, corrected))
    corrected = corrected - (1 - OVERSHOOT * ramp(grey, *SHADOW)) * (new - old) * direction
    return grey + corrected + (magenta(corrected) - magenta(colour)).relu() * FROM_MAGENTA


def keep_water(pictures: Tensor, cast_free: Tensor, water: Tensor) -> tuple[Tensor, Tensor]:
    """Puts the water's own colour back into `cast_free`, and widens the mask where the scene fades out."""
    _, green, blue = pictures.split(1, dim=-3)
    veil = local_mean(pictures[0], water + 1e-6, CAST_RADIUS)
    distant = 1 - ramp((pictures[0] - veil).square().sum(1, keepdim=True).sqrt(), *LIKE_WATER)
    distant = distant * ramp(mean(water), 0, SOME_WATER)
    water = torch.maximum(water, distant**2 * (2 * blur(water, FADE_RADIUS)).clamp_max(1))
    open_water = pictures + (green - blue).relu() * GREEN_TO_BLUE
    return torch.lerp(cast_free, open_water, torch.maximum(water, DISTANT_COLOUR * distant)), water
