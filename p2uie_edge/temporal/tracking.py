"""The tracking picture: the history, with the same light and contrast everywhere."""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np

from p2uie_edge.frames import Luma
from p2uie_edge.temporal import kernels
from p2uie_edge.temporal.images import dilate, halve, robust_sigma, sample, widen
from p2uie_edge.temporal.scene import Scene

SMOOTHING = 0.21  # the share that a pixel gives to each neighbour
SHARP_FROM = 8.0  # an edge this many times the pixels' noise keeps half of its fine detail


def _pixel_noise(luma: Luma) -> float:
    """In levels, from second differences along a few rows."""
    rows = luma.plane[:: 1 + len(luma.plane) // 32].astype(np.float32) * (255 / (luma.white - luma.black))
    return robust_sigma(sample(cv2.Sobel(rows, -1, 2, 0, ksize=1))) / 6**0.5


def _fine_share(scene: Scene, luma: Luma) -> np.ndarray:
    """How much to keep of the detail that is too fine for the history: all on edges, and none in noise or specks."""
    edges = np.square(cv2.morphologyEx(scene.history.image.quarter, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    return edges / (edges + (SHARP_FROM * (_pixel_noise(luma) + 0.3)) ** 2) * (1 - dilate(halve(scene.history.specks)))


def tracking_picture(luma: Luma, scene: Scene, strength: float) -> np.ndarray:
    """In the codes of `luma`, which has just been added to `scene`."""
    history, plane = scene.history.image.full, luma.plane
    tone = scene.evener.tone()
    light, gain = widen(tone.light, history), widen(tone.gain, history)
    out, levels = np.empty(plane.shape, plane.dtype), tuple(map(np.float32, (luma.black, luma.white, strength)))
    if scene.factor == 1:
        show = partial(kernels.show, plane, out, history, light, gain, SMOOTHING * (1 - tone.blurred), levels)
    else:
        fine = widen(_fine_share(scene, luma), history)
        show = partial(
            kernels.show_enlarged, plane, out, history, scene.working, light, gain, fine, scene.phases, levels
        )
    scene.bands.run(show, len(out), out.size)
    return out
