"""Every number that decides what a target looks like. A config changes them under `look`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class TargetStyle:
    """Levels are fractions of white, and radii are fractions of the frame."""

    # Light
    brightness: float = 0.47  # the level that a dim scene is raised toward
    brightness_pull: float = 0.1  # how far, in daylight; under lamps it goes all the way
    dimmest: float = 0.39  # no scene is darkened below this level
    beam_end: float = 0.5  # share of the average level, below which the light is left to fade
    unlit: float = 0.03  # up to this level there is only noise, and nothing is raised
    lit: float = 0.065  # from this level, the light is evened in full

    # Colour
    cast_removal: float = 0.92
    local_cast: float = 0.25  # share of the cast that is measured nearby, not over the whole frame
    shading_cast: float = 0.5  # share of the cast's change with brightness that is removed too
    warmth: float = 0.5  # sand and rock are not grey: 1 would take them for beige
    blue_kept: float = 0.15  # share of a blue cast that stays, since it reads as water and not as a fault
    saturation_power: float = 0.5  # colour grows by the contrast's gain to this power

    # Contrast
    black_kept: float = 0.15  # of the darkest level
    white_pull: float = 0.62  # how far the brightest level moves toward white
    max_stretch: float = 2.5  # of the range between those two
    detail: float = 0.133  # the spread of brightness that is aimed for within `detail_radius`
    detail_radius: float = 0.12
    min_gain: float = 1.45  # on that detail
    clear_gain: float = 1.7  # the largest gain, for a picture with true blacks
    max_gain: float = 3.5  # the largest gain, for a hazy one
    fine_gain: float = 1.45  # further, on what is finer than a thumbnail shows
    rich_gain: float = 0.33  # the share of all that gain that a near, richly textured sea bed gets
    rich_texture: float = 0.03  # the spread of fine detail at which a scene is half-way to counting as that
    rich_colour: float = 0.08  # the same for the spread of colours, which only clear water lets through
    water_gain: float = 0.88  # on fine detail in open water, which is noise
