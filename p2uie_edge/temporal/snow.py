"""Takes marine snow out of the colour picture, by showing the history wherever it left out a speck."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from p2uie_edge.correction import LUMA
from p2uie_edge.frames import Frame, Luma, Packed, shrink
from p2uie_edge.temporal.scene import Scene

SURROUNDINGS = 8  # working pixels to one sample of the colour round a speck


def _patched(image: np.ndarray, mask: np.ndarray, filling: np.ndarray) -> np.ndarray:
    """A copy of `image` that shows `filling` in `mask`. Both are enlarged to its size."""
    size = image.shape[1::-1]
    filling = np.rint(filling).clip(0, np.iinfo(image.dtype).max).astype(image.dtype)
    inside = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST)
    return cv2.copyTo(cv2.resize(filling, size), inside, image.copy()).reshape(image.shape)


def without_snow(frame: Frame, luma: Luma, scene: Scene) -> Frame:
    """The frame's `luma` has just been added to `scene`. Only the specks' pixels change."""
    width, height = scene.history.size
    mask = (scene.history.specks > 0.5).view(np.uint8)[: (height + 1) // 2, : (width + 1) // 2]
    if not mask.any():
        return frame
    levels = scene.history.image.full[:height, :width] * np.float32((luma.white - luma.black) / 255)

    def surroundings(image: np.ndarray) -> np.ndarray:
        """The history is grey, so the colour comes from round about."""
        return cv2.medianBlur(shrink(image, width // SURROUNDINGS + 1, height // SURROUNDINGS + 1), 5)

    if not isinstance(frame, Packed):
        brightness, *colours = frame.visible()
        planes = _patched(brightness, mask, levels), *(_patched(c, mask, surroundings(c)) for c in colours)
        return replace(frame, planes=planes)
    if frame.pixels.shape[2:] == (3,):
        colour = surroundings(frame.pixels).astype(np.float32)
        colour -= (colour @ np.array(LUMA if frame.rgb else LUMA[::-1], np.float32))[..., None]
        levels = cv2.resize(colour, (width, height)) + cv2.merge([levels] * 3)
    return replace(frame.showing(_patched(frame.pixels, mask, levels)), disposable=True)
