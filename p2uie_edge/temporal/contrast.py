"""Evens the history's light and contrast, where there is a scene to show.

Contrasts are standard deviations, in levels. `detail` is what a corner detector sees; `shapes` are larger than that.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from p2uie_edge.temporal import kernels
from p2uie_edge.temporal.history import History
from p2uie_edge.temporal.images import blur, dilate, enlarge, halve, local_median, median, quantile

DETAIL_SIGMA = 1.7  # quarter-size pixels: the blur that parts detail from shapes
LIGHT_SIGMA = 3.8  # eighth-size pixels: the blur that parts shapes from light
CONTRAST_SIGMA = 1.7  # cells over which contrast is measured
DETAIL_CONTRAST, SHAPE_CONTRAST = 23.0, 38.0  # in the result
BLUR_BOOST = 1.7  # on the detail of a blurred frame, whose corners are weak
BLURRED = 4.6, 6.5  # detail over the finest texture: from a sharp frame to one that gets the whole boost
CONTRAST_FLOOR = 0.35  # it limits the gain
FULLY_EVEN = 10.0  # a frame that needs less gain than this is evened only in part, as its strong corners are the best
LEAST_EVEN = 0.3  # the smallest such part
PEAK = 300.0  # the most that a pixel may lie from the light, after the gain and before clipping
BOLD = 30.0  # shapes of this contrast, such as markers, keep their large flat areas
MEAN_TO_SIGMA = 1.25  # a normal distribution's standard deviation, over its mean size
OPEN_WATER_GAIN = 0.8
CODEC_TEXTURE = 0.64  # levels of texture that a codec leaves in open water
NOISE_TEXTURE = 0.25  # the texture that noise leaves there, as a share of the noise
FAINTER = 10.0  # how many times fainter than those a texture may be, in a frame that plainly has a scene
SETTLING = range(2, 5)  # the ages of a history in which the first frame's noise is still much of the picture
NOISY = 9.0  # levels of one frame's noise after the gain, from which it makes most of a detector's corners
CALM = 8  # frames of slow motion, after which the gains change little from one frame to the next
GAINS_LAST = 2  # frames, from then on


class Tone(NamedTuple):
    light: np.ndarray  # to subtract from the history, at quarter size
    gain: np.ndarray  # on the rest, at eighth size
    blurred: float  # from 0 for a sharp frame to 1


class _Gains(NamedTuple):
    """The maps are at eighth size."""

    detail: np.ndarray
    shapes: np.ndarray  # the most that they have room for
    noise: np.ndarray  # one frame's variance, over the detail's
    blurred: float


def _light(eighth: np.ndarray) -> np.ndarray:
    level = local_median(eighth)  # bright things leave no halo in it
    near = blur(level, LIGHT_SIGMA, slope=1.0)
    near += enlarge(blur(halve(level - near), 3), near)  # a blur alone would flatten the peak of a lamp's beam
    wide = enlarge(blur(halve(near), 4), near)
    boldness = enlarge(blur(halve(local_median(cv2.absdiff(eighth, near))), 2), near) / BOLD
    return near + (boldness - 0.5).clip(0, 1) * (wide - near)


def _contrast(band: np.ndarray) -> np.ndarray:
    """For each cell, of a band of frequencies at quarter size."""
    mean = blur(halve(halve(np.abs(band))), CONTRAST_SIGMA)
    return np.sqrt(np.square(MEAN_TO_SIGMA * mean) + CONTRAST_FLOOR**2)


def _has_scene(quarter: np.ndarray, noise: np.ndarray, travelling: float) -> np.ndarray:
    """For each cell, from 0 in open water to 1. `noise` is what is left in the image."""
    ground = cv2.morphologyEx(quarter, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))  # without bright specks
    band = cv2.absdiff(ground, cv2.blur(ground, (5, 5)))
    band[:2] = band[-2:] = band[:, :2] = band[:, -2:] = 0  # at the edges a slope of light would pass for texture
    # Medians, so that neither one object nor a straight edge counts as texture.
    texture = halve(local_median(halve(band))) / np.sqrt(CODEC_TEXTURE**2 + np.square(NOISE_TEXTURE * noise))
    texture = local_median(texture)
    # Faint texture looks like a codec's. It counts if it travels, or if a seventh of the frame has plain texture.
    texture *= 1 + FAINTER * min(max(quantile(texture, 6 / 7) - 1, travelling), 1)
    return np.square(blur((texture - 1).clip(0, 1), 1))


def _is_settling(history: History, gain: np.ndarray) -> bool:
    """A tracker starts its map on the first frames that match. Noisy ones match on few points, which gives a wrong map.

    The first frame keeps its gain, since it may be a photo. With none on the next few, the tracker lets it go.
    """
    return history.age in SETTLING and median(gain) * min(history.first_noise, median(history.noise)) > NOISY


def _measure_gains(history: History, detail: np.ndarray, shapes: np.ndarray, frames: np.ndarray) -> _Gains:
    contrast, noise = _contrast(detail), history.noise
    typical = cv2.mean(contrast)[0]
    blurred = float(np.interp(typical / (kernels.roughness(history.image.half) + 0.01), BLURRED, (0, 1)))
    gain = (1 + blurred * (BLUR_BOOST - 1)) * DETAIL_CONTRAST / typical
    gains = gain * (typical / contrast) ** min(max(gain / FULLY_EVEN, LEAST_EVEN), 1)
    # From the second frame on, the noise was measured against the history, and includes the history's own.
    averaged = halve(frames + 2 * np.minimum(frames - 1, 1))
    scene = _has_scene(history.image.quarter, noise / np.sqrt(averaged), history.travelling)
    return _Gains(
        detail=enlarge(np.minimum(gains, OPEN_WATER_GAIN + gains * scene), frames),
        shapes=enlarge(SHAPE_CONTRAST / _contrast(shapes), frames),
        noise=enlarge(np.square(noise / contrast) / 2, frames),
        blurred=blurred,
    )


class Evener:
    """For one history."""

    _gains: _Gains

    def __init__(self, history: History) -> None:
        self._history, self._measured_at = history, -GAINS_LAST

    def tone(self) -> Tone:
        history = self._history
        coarse = blur(history.image.quarter, DETAIL_SIGMA)
        detail, shapes = history.image.quarter - coarse, coarse - enlarge(_light(history.image.eighth), coarse)
        frames = np.maximum(halve(halve(history.count)), 1)
        if history.calm < CALM or history.age >= self._measured_at + GAINS_LAST:
            self._gains, self._measured_at = _measure_gains(history, detail, shapes, frames), history.age
        # Where the scene has just come into view its noise is still whole, and would attract the tracker.
        gain = self._gains.detail / np.sqrt(1 + self._gains.noise / frames)
        # In a blurred frame the detail needs more gain than the shapes have room for.
        shapes *= enlarge(np.minimum(self._gains.shapes / gain, 1), coarse)
        # Heavy clipping would swell a bright shape, and move its corners.
        peaks = blur(dilate(dilate(np.abs(detail + shapes))[1::2, 1::2].copy()), 1)
        gain = np.minimum(gain, PEAK / (peaks + 1))
        return Tone(coarse - shapes, np.minimum(gain, 1) if _is_settling(history, gain) else gain, self._gains.blurred)
