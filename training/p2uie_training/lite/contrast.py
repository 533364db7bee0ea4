"""A target's last step: the contrast that haze took comes back, and noise does not."""

from __future__ import annotations

import torch
from torch import Tensor

from p2uie_edge.networks.apply import luma
from p2uie_training.lite.maps import blur, local_mean, mean, percentiles, ramp, soft_add
from p2uie_training.lite.style import TargetStyle

TAIL = 0.01  # share of the pixels that lie beyond "darkest" and "brightest"
WHITE = 0.92  # leaves room for highlights
STRONG_EDGE = 0.2  # a spread of brightness that is an outline, and not texture
LOCAL_GAIN = 0.4  # share of the gain that follows the texture nearby, not the whole frame's
HAZY = 0.08, 0.3  # darkest over brightest: from true blacks to haze
BLANK = 0.003, 0.008  # spread of brightness: from only noise to a scene
RICH = 0.8, 1.2  # times `rich_texture` or `rich_colour`
FAR_VIEW = 0.08, 0.28  # share of open water: from a near scene to a far one
SOME_SCENE = 0.02, 0.15  # share of the frame: from too little to set the exposure by, to enough
DIM = 0.04, 0.27  # recorded level: from mostly noise to clean


def raise_contrast(
    pictures: Tensor, recorded: Tensor, evened: Tensor, weight: Tensor, water: Tensor, style: TargetStyle
) -> Tensor:
    """Most where contrast is lowest. `recorded`, the picture before its light was `evened`, tells the noise."""
    grey = luma(pictures)
    level, fine = mean(grey[0], weight), grey - grey[0]
    lit = ramp(blur(recorded.amax(1, keepdim=True), style.detail_radius), style.unlit, style.lit)
    black, median, white = percentiles(torch.lerp(level, grey[0], lit), TAIL, 0.5, 1 - TAIL)

    # A guided filter: strong edges stay in the base, so that raising the rest draws no halo.
    # Under even light the sea bed has one level, which a fish nearby must not pull on.
    local = torch.lerp(local_mean(grey[0], weight, style.detail_radius), median, evened)
    variance = local_mean((grey[0] - local) ** 2, weight, style.detail_radius)
    base = torch.lerp(local, grey, variance / (variance + STRONG_EDGE**2))

    # A blank picture has only noise to raise, and a near one that is rich in texture or colour has little haze.
    colour = pictures - grey
    variety = mean((colour[0] - mean(colour[0], weight)).square().mean(1, keepdim=True), weight).sqrt()
    richness = torch.maximum(mean(fine[-1] ** 2, weight).sqrt() / style.rich_texture, variety / style.rich_colour)
    rich = ramp(richness, *RICH) * (1 - ramp(mean(water), *FAR_VIEW))
    need = ramp(mean(variance, weight).sqrt(), *BLANK) * (1 - (1 - style.rich_gain) * rich)
    clean = ramp(local_mean(luma(recorded), weight, style.detail_radius), *DIM)

    texture = torch.lerp(mean(variance, weight), blur(variance, style.detail_radius), LOCAL_GAIN).sqrt()
    most = style.clear_gain + (style.max_gain - style.clear_gain) * ramp(black / (white + 1e-3), *HAZY)
    gain = 1 + need * clean * ((style.detail / (texture + 1e-3)).clamp_min(style.min_gain).minimum(most) - 1)

    # Backscatter lifts the blacks and absorption dims the whites: stretch both back.
    new_black, new_white = style.black_kept * black, white + style.white_pull * (WHITE - white).relu()
    stretch = (new_white - new_black) / (white - black + 1e-3)
    new_level = torch.lerp(new_black + stretch * (level - black), torch.tensor(style.brightness), style.brightness_pull)
    # Taking haze away darkens a picture, which only a bright one can afford.
    lift = (torch.maximum(new_level, level.clamp_max(style.dimmest)) - level) * ramp(mean(weight), *SOME_SCENE)
    lift = lift * (1 - evened.amax((2, 3), keepdim=True))  # evening has set the exposure already
    stretch = need * clean * (stretch.clamp(1, style.max_stretch) - 1)
    lifted = soft_add(base, lift * ramp(base, *DIM) + stretch * (base - level))

    scene = soft_add(lifted, gain * (grey - base + (style.fine_gain - 1) * need * clean * fine))
    open_water = soft_add(grey[0], lift * ramp(grey[0], *DIM)) + style.water_gain * fine
    saturation = gain**style.saturation_power * ((scene[0] + DIM[0]) / (grey[0] + DIM[0])).abs().sqrt()
    # Only the differences in colour grow, or what is left of the cast would grow with them.
    vivid = torch.lerp(local_mean(colour[0], weight, style.detail_radius), colour, saturation)
    return torch.lerp(scene + vivid, open_water + colour, water).clamp(0, 1)
