"""Steadies Corrections in time: what has not changed in the camera's picture should not change in ours.

The model's last estimate moves with the scene, and its offsets follow what has changed since.
Three things are added to it, and each fades away:

lag:     the jump from one estimate to the next. It fades sooner where the scene itself has changed.
held:    how the model's view of the whole frame changed with one small, sudden thing, such as a blinking light.
flicker: small, broad changes from the last frame, which come from the camera's exposure or its codec.

Grids are planes, as in `scene_motion`. Pictures and their changes are in fractions of white.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from p2uie_edge.clock import DEFAULT_INTERVAL
from p2uie_edge.correction import CELLS, Correction, ramp
from p2uie_edge.correction.steadying.kernels import warp
from p2uie_edge.correction.steadying.scene_motion import UNMOVED, FixedPattern, SceneFlow, blur

# The planes of an estimate: the log of its gains, its offsets, and the picture that it was made for.
# A jump between estimates has the change of each cell's corrected level in place of the offsets.
GAIN, OFFSET, LEVEL, PICTURE = slice(0, 3), slice(3, 6), slice(3, 6), slice(6, 9)

NEIGHBOURHOOD = 0.85  # cells: the radius over which a change is measured
UNCHANGED = 0.02  # a neighbourhood's change that is still noise
SUDDEN = 0.07  # one from a frame to the next that calls for a new estimate at once
STALE = 0.14  # one since the estimate that calls for another
STALE_CAST = 0.007  # a change of the whole frame's colour that does so
CUT = 0.06  # the mean change from one frame to the next
WIDESPREAD = 0.25  # the share of the frame past which a change is no longer local
BLACK = 0.05  # cells darker than this have less and less added to them, so that bars and unlit water stay black

PATCH_RADIUS, EVENING_RADIUS = 3.0, 0.8  # cells: the largest and the smallest patches that evening is measured on
LAG_TIME_CONSTANT = 0.3  # seconds
LAG_CHANGE, LAG_CAST_CHANGE = 0.04, 0.01  # changes at which the lag fades twice as fast
HOLD_TIME_CONSTANT = 20.0  # seconds
HOLD_TRAVEL = CELLS  # what is held also fades as the camera moves on by this many cells
HOLD_CHANGE = 0.004  # a broad change at which what is held fades twice as fast
HOLD_RADIUS = 4.0  # cells
FLICKER = 0.04  # smaller changes of the corrected picture are evened out
FLICKER_TIME_CONSTANT = 0.1  # seconds
FLICKER_RADIUS = 1.5  # cells


def _local_change(difference: np.ndarray) -> np.ndarray:
    # Blurred before the sign is dropped: an edge that is slightly misplaced then cancels out.
    red, green, blue = np.abs(blur(difference, NEIGHBOURHOOD))
    return (red + green + blue) / 3


def _cast_change(difference: np.ndarray) -> float:
    """How far the whole frame's channels have moved apart. A Correction multiplies this most of all."""
    totals = difference.reshape(3, -1).sum(axis=1).tolist()
    return (max(totals) - min(totals)) / CELLS**2


def _below(values: np.ndarray, limit: float) -> np.ndarray:
    """A smooth step: 1 well inside ±`limit`, and 0 well outside."""
    return 1 / (1 + np.square(np.square(values / limit)))


def _mix(matrix: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return (matrix @ cells.reshape(3, -1)).reshape(cells.shape)


def _evening(matrix: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """For each cell, the share of the picture's lighter and darker patches that the estimate evens out."""
    gains, mixed = np.exp(estimate[GAIN]), _mix(matrix, estimate[PICTURE])
    before, after = (each - blur(each, PATCH_RADIUS) for each in (mixed, gains * mixed + estimate[OFFSET]))
    removed, patches = gains * before - after, gains * blur(before, EVENING_RADIUS)
    # Least squares, over the cells around each.
    agreement, weight = (blur((patches * other).sum(axis=0), 2 * PATCH_RADIUS) for other in (removed, patches))
    return (agreement / (weight + 1e-6)).clip(0, 1)


def _lit(cells: np.ndarray) -> np.ndarray:
    return np.minimum((cells[0] + cells[1] + cells[2]) / (3 * BLACK), 1)


class _Shot:
    """The steadying between two cuts."""

    def __init__(self, cells: np.ndarray) -> None:
        self.cells, self._flow = cells, SceneFlow(cells)
        self.pattern: FixedPattern | None = None  # from the first estimate on
        self.keyframe_sources: np.ndarray | None = (
            None  # for each cell, its place in a keyframe that awaits its estimate
        )
        self.peak_change = 0.0  # the greatest in any neighbourhood, since the last frame
        self.estimate = np.concatenate([np.zeros((6, CELLS, CELLS), np.float32), cells])  # the identity
        self._matrix, self._matrix_lag = np.eye(3, dtype=np.float32), np.zeros((3, 3), np.float32)
        self._lag, self._held = np.zeros_like(self.estimate), np.zeros_like(self.estimate)
        self._evening = np.zeros((CELLS, CELLS), np.float32)
        self._shown: np.ndarray | None = None  # the corrected cells of the last frame

    def follow(self, cells: np.ndarray, interval: float) -> bool:
        """Moves everything from the last frame to this one. False at a cut."""
        sources = self._flow.sources(cells)
        difference = cells - warp(self.cells, sources)
        if self.pattern:
            difference -= self.pattern.observe(difference, sources, interval)
            self.estimate = self.pattern.carry(self.estimate, sources)
        change = _local_change(difference)
        if change.sum() > CUT * change.size and (change > UNCHANGED).mean() > WIDESPREAD:
            return False
        self.cells, self.peak_change, self._lag = cells, float(change.max()), warp(self._lag, sources)
        self._held *= math.exp(-np.abs((sources - UNMOVED).sum(axis=(1, 2))).sum() / CELLS**2 / HOLD_TRAVEL)
        if self._shown is not None:
            self._shown = warp(self._shown, sources)
        if self.keyframe_sources is not None:
            self.keyframe_sources = warp(self.keyframe_sources - UNMOVED, sources) + sources
        return True

    def _levels(self) -> np.ndarray:
        """The corrected cells, as the model would now give them.

        Its offsets cancel some of each patch. Left as they were, they would be a ghost of a fish that has swum on.
        """
        cells = self.cells - self._evening * blur(self.cells - self.estimate[PICTURE], EVENING_RADIUS)
        return np.exp(self.estimate[GAIN]) * _mix(self._matrix, cells) + self.estimate[OFFSET]

    def replace_estimate(self, matrix: np.ndarray, estimate: np.ndarray, suddenness: float) -> None:
        """What is shown does not jump. `suddenness` is from 0 to 1."""
        jump, matrix_jump, old_levels = self.estimate - estimate, self._matrix - matrix, self._levels()
        self._matrix, self.estimate, self._evening = matrix, estimate, _evening(matrix, estimate)
        if self._shown is not None:
            jump[LEVEL] = old_levels - self._levels()
            held_before = self._held.copy()
            self._hold(jump, suddenness)
            self._lag += jump - (self._held - held_before)
            for fading in self._lag, self._held:  # or they end as denormal numbers, which are slow
                fading[np.abs(fading) < 1e-6] = 0
            self._matrix_lag += matrix_jump

    def _hold(self, jump: np.ndarray, suddenness: float) -> None:
        unchanged, lit = _below(_local_change(jump[PICTURE]), UNCHANGED), _lit(self.cells)
        if suddenness:
            # Only cells that are well clear of the change say how the model's view of the rest has moved.
            weights = cv2.erode(unchanged, np.ones((3, 3), np.uint8)) * lit
            self._held += suddenness * blur(weights * jump, HOLD_RADIUS) / (blur(weights, HOLD_RADIUS) + 1e-3)
        self._held *= _below(1 - (np.vdot(unchanged, lit) + 1e-3) / (lit.sum() + 1e-3), 2 * WIDESPREAD)

    def correction(self, interval: float) -> Correction:
        """Lets `interval` seconds pass."""
        lag, held = self._lag, self._held
        haste = (
            np.square(_local_change(lag[PICTURE]) / LAG_CHANGE) + (_cast_change(lag[PICTURE]) / LAG_CAST_CHANGE) ** 2
        )
        kept = np.exp((1 + haste) * (-interval / LAG_TIME_CONSTANT))
        lag *= kept
        self._matrix_lag *= kept.sum() / kept.size
        haste_of_held = float(np.vdot(held[PICTURE], held[PICTURE])) / held[PICTURE].size / HOLD_CHANGE**2
        held *= math.exp((1 + haste_of_held) * -interval / HOLD_TIME_CONSTANT)

        lit = _lit(self.cells)
        levels = self._levels() + lit * (lag[LEVEL] + held[LEVEL])
        if self._shown is not None and self.pattern:  # until the first estimate, frames pass through exactly
            step = blur(levels - self._shown, FLICKER_RADIUS)
            levels -= step * _below(step, FLICKER) * (lit * math.exp(-interval / FLICKER_TIME_CONSTANT))
        self._shown = levels
        matrix, gains = self._matrix + self._matrix_lag, np.exp(self.estimate[GAIN] + lag[GAIN] + held[GAIN])
        return Correction(matrix, np.concatenate([gains, levels - gains * _mix(matrix, self.cells)]).transpose(1, 2, 0))


class TemporalFilter:
    """For each frame call `advance`, then `current`. Call `mark_keyframe` before a model run, and `update` after it.

    Frames may advance while the model runs: its estimate is carried to wherever the scene has gone.
    """

    _shot: _Shot

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._size: tuple[int, int] | None = None
        self.age, self.frames, self._peak_change = math.inf, 0, 0.0  # all since the keyframe

    @property
    def has_keyframe(self) -> bool:
        return self.age < math.inf

    @property
    def sudden(self) -> bool:
        """Part of the scene has changed since the last frame."""
        return self._shot.peak_change > SUDDEN

    @property
    def stale(self) -> bool:
        """The scene is no longer the one that the estimate was made for."""
        drift = self._shot.cells - self._shot.estimate[PICTURE]
        return _local_change(drift).max() > STALE or _cast_change(drift) > STALE_CAST

    def advance(self, cells: np.ndarray, size: tuple[int, int], interval: float | None) -> None:
        """`interval` is the seconds since the last frame, or None to start again."""
        if interval is not None and size == self._size and self._shot.follow(cells, interval):
            self._interval, self.age, self.frames = interval, self.age + interval, self.frames + 1
            self._peak_change = max(self._peak_change, self._shot.peak_change)
        else:
            self.reset()
            self._shot, self._size, self._interval = _Shot(cells), size, DEFAULT_INTERVAL

    def mark_keyframe(self) -> None:
        """The model is about to run on the current frame."""
        self._keyframe, self._shot.keyframe_sources = self._shot.cells, UNMOVED
        self._between_keyframes, self._suddenness = self.age, ramp(self._peak_change, SUDDEN, 2 * SUDDEN)
        self.age, self.frames, self._peak_change = 0.0, 0, 0.0

    def update(self, correction: Correction) -> None:
        """Takes the model's estimate for the keyframe. It is dropped if there has been a cut since."""
        shot = self._shot
        sources, shot.keyframe_sources = shot.keyframe_sources, None
        if sources is None:
            return
        # All contrast goes into the gains. If matrix and gains shared it, averaging them separately would flicker.
        scale = np.abs(correction.matrix).sum(axis=1, keepdims=True) + np.float32(1e-6)
        estimate = np.empty_like(shot.estimate)
        estimate[: PICTURE.start], estimate[PICTURE] = correction.grid.transpose(2, 0, 1), self._keyframe
        estimate[GAIN] = np.log(np.maximum(estimate[GAIN] * scale[..., None], 1e-3))
        if shot.pattern:
            shot.pattern.add(estimate, self._between_keyframes)
        else:
            shot.pattern = FixedPattern(estimate)
        shot.replace_estimate(correction.matrix / scale, shot.pattern.carry(estimate, sources), self._suddenness)

    def current(self) -> Correction:
        """The identity, until a model in the background has its first estimate, which then fades in."""
        return self._shot.correction(self._interval)
