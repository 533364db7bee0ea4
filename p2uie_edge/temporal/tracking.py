"""The tracking picture: the history, with the same light and contrast everywhere."""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np

from p2uie_edge.frames import Luma
from p2uie_edge.temporal import kernels
from p2uie_edge.temporal.history import History
from p2uie_edge.temporal.images import Pyramid, background, blur, dilate, enlarge, halve, quantile, robust_sigma, widen
from p2uie_edge.temporal.scene import Scene

MIDDLE, CONTRAST = 128.0, 36.0  # the picture's mean and its standard deviation, in levels
SMOOTHING = 0.8  # working pixels
LIGHT_SIGMA = 2.6  # eighth-size pixels. What varies more slowly is taken for light, and removed.
CONTRAST_SIGMA = 3.5  # cells over which contrast is evened
CONTRAST_FLOOR = 1.0  # levels; it limits the gain
LEAST_GAIN = 0.8  # for open water
CODEC_TEXTURE = 0.5  # levels of texture that a codec leaves in flat water
NOISE_TEXTURE = 0.5  # the same for noise, as a share of it
FAINT = 4.0
FRESH = 2.0
PEAK = 160.0
BOLD = 20.0  # levels. Shapes of more contrast, such as markers, keep their large flat areas.
SHARP_FROM = 4.0  # an edge this many times the noise keeps half of its fine detail


def _light(image: Pyramid) -> np.ndarray:
    """At eighth size."""
    near = background(image.eighth, LIGHT_SIGMA)
    wide = enlarge(blur(halve(near), 4), near)
    boldness = enlarge(blur(halve(cv2.medianBlur(cv2.absdiff(image.eighth, near), 5)), 2), near) / BOLD
    return near + (boldness - 0.5).clip(0, 1) * (wide - near)


def _textured(image: Pyramid, noise: np.ndarray) -> np.ndarray:
    """For each cell, from 0 in open water to 1 where there is a scene. `noise` is what is left in `image`."""
    band = cv2.absdiff(image.quarter, cv2.blur(image.quarter, (5, 5)))
    band[:2] = band[-2:] = band[:, :2] = band[:, -2:] = 0  # at the edges a slope of light would pass for texture
    # Medians, so that neither specks nor a straight edge count as texture.
    texture = halve(cv2.medianBlur(halve(band), 5)) / np.hypot(CODEC_TEXTURE, NOISE_TEXTURE * noise)
    texture = cv2.medianBlur(texture, 5)
    # Faint texture cannot be told from a codec's, so it is believed only if the frame has plain texture elsewhere.
    belief = 1 + FAINT * min(max(quantile(texture, 0.85) - 1, 0), 1)
    return np.square(blur((belief * texture - 1).clip(0, 1), 1))


def _gain(history: History, light: np.ndarray) -> np.ndarray:
    """At eighth size. Contrast is raised only where there is more texture than noise."""
    image, noise = history.image, history.noise
    detail = cv2.absdiff(image.quarter, enlarge(light, image.quarter))
    # Clipped, so that one bright thing does not flatten its surroundings. 1.25 turns a mean into a deviation.
    contrast = 1.25 * blur(halve(halve(np.minimum(detail, 3 * robust_sigma(detail)))), CONTRAST_SIGMA)
    wanted = CONTRAST / np.hypot(contrast, CONTRAST_FLOOR)
    frames = np.maximum(halve(halve(history.count)), 1)
    gain = np.minimum(wanted, LEAST_GAIN + wanted * _textured(image, noise / np.sqrt(halve(frames))))
    # Where the scene has just come into view its noise is still whole, and would attract the tracker.
    gain = enlarge(gain, frames) / np.sqrt(
        1 + enlarge(FRESH * np.square(noise) / (np.square(contrast) + 1), frames) / frames
    )
    # Clipping would swell a bright shape and move its corners.
    peaks = blur(dilate(dilate(detail)[1::2, 1::2]), 1)
    return np.minimum(gain, PEAK / (peaks + 1))


def _sharpness(history: History, factor: int) -> np.ndarray:
    """At quarter size: how much of the frame's own fine detail to keep. That is most, on edges well above the noise."""
    quarter = history.image.quarter
    edges = np.square(cv2.morphologyEx(quarter, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    noise = enlarge(np.square(SHARP_FROM * factor * history.noise), quarter)
    return edges / (edges + noise) * (1 - dilate(halve(history.specks)))


def tracking_picture(luma: Luma, scene: Scene, timestamp: float | None, strength: float) -> np.ndarray:
    """Adds `luma` to `scene`, and returns the picture in its codes."""
    scene.add(luma, timestamp)
    history, plane = scene.history, luma.plane
    light, full = _light(history.image), history.image.full
    maps = (widen(layer, full) for layer in (light, _gain(history, light), _sharpness(history, scene.factor)))
    slopes, offsets = kernels.tone(full, blur(full, SMOOTHING), scene.working, *maps, MIDDLE)
    out, levels = np.empty(plane.shape, plane.dtype), tuple(map(np.float32, (luma.black, luma.white, strength)))
    scene.bands.run(partial(kernels.compose, plane, out, slopes, offsets, scene.phases, levels), len(out), out.size)
    return out
