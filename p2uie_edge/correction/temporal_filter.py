"""Steadies Corrections in time. The grids move with the scene, so that averaging does not smear them."""

from __future__ import annotations

import math

import cv2
import numpy as np

from p2uie_edge.clock import DEFAULT_INTERVAL
from p2uie_edge.correction import CELLS, Correction
from p2uie_edge.correction.fit import resized

TIME_CONSTANT = 0.3  # seconds for the Correction to cover 63% of the way to a new estimate
# Changes are in fractions of white, after allowing for motion.
CUT = 0.06  # mean change from one frame to the next
STALE = 0.07  # change in one neighbourhood since the keyframe
FLICKER = 0.01  # smaller changes of light are the camera's exposure or its codec, and are evened out
FLICKER_TIME_CONSTANT = 0.1  # seconds
MAX_BLEND_BOOST = 3
FLOW_SIZE = 2 * CELLS

_IDENTITY_MAP = np.dstack(np.meshgrid(np.arange(CELLS), np.arange(CELLS))).astype(np.float32)
_CHANNEL_MEAN = np.full((1, 3), 1 / 3, np.float32)


def _warp(grid: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return cv2.remap(grid, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def _change(now: np.ndarray, before: np.ndarray) -> np.ndarray:
    # Blurred before the sign is dropped: an edge that is slightly misplaced then cancels out.
    return cv2.transform(np.abs(cv2.blur(now - before, (3, 3))), _CHANNEL_MEAN)


class TemporalFilter:
    """For each frame call `advance`, then `current`. Call `mark_keyframe` before a model run, and `update` after it.

    Frames may advance while the model runs: its estimate is warped to wherever the scene has gone.
    """

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self.reset()

    def reset(self) -> None:
        self._size: tuple[int, int] | None = None
        self._smoothed: Correction | None = None
        self._target: Correction | None = None
        self._keyframe_map: np.ndarray | None = None  # for each cell, its place in the keyframe
        self._blend_boost = np.zeros((CELLS, CELLS), np.float32)
        self.age, self.frames, self.stale = math.inf, 0, False  # all since the keyframe

    @property
    def has_keyframe(self) -> bool:
        return self._keyframe_map is not None

    def advance(self, thumbnail: np.ndarray, size: tuple[int, int], interval: float | None) -> None:
        """`size` is the full frame's. `interval` is the seconds since the last frame, or None to start again."""
        small = resized(thumbnail, FLOW_SIZE)
        cells = resized(small, CELLS)
        grey = cv2.normalize(cv2.transform(small, _CHANNEL_MEAN), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)  # type: ignore[call-overload]
        self._interval = interval or DEFAULT_INTERVAL
        if interval is None or size != self._size or not self._follow_motion(cells, grey):
            self.reset()
            self._interval = DEFAULT_INTERVAL
            self._deflickered, self._exposure_flicker = cells, np.zeros_like(cells)
        self._size, self._cells, self._grey = size, cells, grey

    def _follow_motion(self, cells: np.ndarray, grey: np.ndarray) -> bool:
        """Warps all state from the last frame to this one. False at a cut."""
        sources = _IDENTITY_MAP + resized(self._flow.calc(grey, self._grey, None), CELLS) * (CELLS / FLOW_SIZE)  # type: ignore[call-overload]
        if cv2.mean(_change(cells, _warp(self._cells, sources)))[0] > CUT:
            return False
        self.age, self.frames = self.age + self._interval, self.frames + 1
        light_change = cv2.GaussianBlur(cells - _warp(self._deflickered, sources), (0, 0), 2)
        decay = math.exp(-self._interval / FLICKER_TIME_CONSTANT)
        self._exposure_flicker = light_change * decay / (1 + np.square(np.square(light_change / FLICKER)))
        self._deflickered = cells - self._exposure_flicker
        if self._keyframe_map is not None:
            self._keyframe_map = _warp(self._keyframe_map, sources)
            drift = _change(cells, _warp(self._keyframe, self._keyframe_map))
            decayed = self._blend_boost * math.exp(-self._interval / TIME_CONSTANT)
            self._blend_boost = np.maximum(decayed, np.minimum(drift * (3 / STALE) - 2, MAX_BLEND_BOOST))
            self.stale = bool(drift.max() > STALE)
        self._smoothed, self._target = (
            c and Correction(c.matrix, _warp(c.grid, sources)) for c in (self._smoothed, self._target)
        )
        return True

    def mark_keyframe(self) -> None:
        """The model is about to run on the current frame."""
        self._keyframe_map, self._keyframe = _IDENTITY_MAP, self._cells
        self.age, self.frames, self.stale = 0.0, 0, False

    def update(self, estimate: Correction) -> None:
        """Takes the model's estimate for the keyframe. It is dropped if there has been a cut since."""
        if self._keyframe_map is not None:
            # All contrast goes into the gains. If matrix and gains shared it, averaging them separately would flicker.
            scale = np.abs(estimate.matrix).sum(axis=1) + np.float32(1e-6)
            grid = _warp(estimate.grid, self._keyframe_map)
            grid[..., :3] *= scale
            self._target = Correction(estimate.matrix / scale[:, None], grid)
            self._smoothed = self._smoothed or self._target

    def current(self) -> Correction:
        if self._target is None or self._smoothed is None:
            # A model in the background has no estimate yet. Its first will fade in from the identity.
            identity = Correction.identity()
            self._smoothed = Correction(identity.matrix, np.tile(identity.grid, (CELLS, CELLS, 1)))
            return identity
        old, new = self._smoothed, self._target
        # Cells where the scene itself has just changed follow the new estimate faster.
        weights = 1 - np.exp((1 + self._blend_boost) ** 2 * (-self._interval / TIME_CONSTANT))[..., None]
        matrix = old.matrix + weights.mean() * (new.matrix - old.matrix)
        self._smoothed = Correction(matrix, old.grid + weights * (new.grid - old.grid))
        grid = self._smoothed.grid.copy()
        grid[..., 3:] -= grid[..., :3] * cv2.transform(self._exposure_flicker, matrix)
        return Correction(matrix, grid)
