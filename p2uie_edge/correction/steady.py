"""Steadies Corrections in time. The grids travel with the scene, so that averaging leaves no trail."""

from __future__ import annotations

import math

import cv2
import numpy as np

from p2uie_edge.correction import CELLS, Correction

DEFAULT_INTERVAL = 1 / 30  # seconds, for frames with no timestamp
SETTLE = 0.3  # seconds for the Correction to cover 63% of the way to a new estimate
GAP = 5.0  # seconds without a frame, after which the last one says nothing about the next
# Changes are in fractions of white, after allowing for motion.
CUT = 0.06  # mean change from one frame to the next
STALE = 0.07  # change in one neighbourhood since the model last looked
PUMPING = 0.01  # smaller changes of light are the camera's exposure or its codec, and are evened out
CALM = 0.1  # seconds over which they are
MOST_HASTE = 3
FLOW_SIZE = 2 * CELLS

_HOME = np.dstack(np.meshgrid(np.arange(CELLS), np.arange(CELLS))).astype(np.float32)
_MEAN = np.full((1, 3), 1 / 3, np.float32)


def _halve(picture: np.ndarray) -> np.ndarray:
    return cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _move(grid: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return cv2.remap(grid, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def _change(now: np.ndarray, before: np.ndarray) -> np.ndarray:
    # Blurred before the sign is dropped: an edge that is slightly misplaced then cancels out.
    return cv2.transform(np.abs(cv2.blur(now - before, (3, 3))), _MEAN)


class Steadier:
    """For each frame call `advance`, then `current`. Around each model run call `anchor` and `absorb`.

    Frames may advance while the model runs: its answer is moved to wherever the scene has gone.
    """

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self.reset()

    def reset(self) -> None:
        self._time = 0.0
        self._size: tuple[int, int] | None = None
        self._restart()

    def _restart(self) -> None:
        self._steady: Correction | None = None
        self._goal: Correction | None = None
        self._origin: np.ndarray | None = None  # for each cell, its place in the anchored frame
        self._haste = np.zeros((CELLS, CELLS), np.float32)
        self.age, self.frames, self.stale = math.inf, 0, False  # all since the last anchor

    @property
    def anchored(self) -> bool:
        return self._origin is not None

    def advance(self, thumbnail: np.ndarray, size: tuple[int, int], timestamp: float | None) -> None:
        small = _halve(thumbnail)
        cells = _halve(small)
        grey = cv2.normalize(cv2.transform(small, _MEAN), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)  # type: ignore[call-overload]
        # Some drivers stamp every frame alike, which must not freeze the Correction.
        self._elapsed = DEFAULT_INTERVAL if timestamp in (None, self._time) else timestamp - self._time  # type: ignore[operator]
        self._time = self._time + DEFAULT_INTERVAL if timestamp is None else timestamp
        if size != self._size or not 0 < self._elapsed < GAP or not self._follow(cells, grey):
            self._restart()
            self._elapsed, self._calm, self._pumping = DEFAULT_INTERVAL, cells, np.zeros_like(cells)
        self._size, self._cells, self._grey = size, cells, grey

    def _follow(self, cells: np.ndarray, grey: np.ndarray) -> bool:
        """Carry everything from the last frame to this one. False at a cut."""
        sources = _HOME + _halve(self._flow.calc(grey, self._grey, None)) * (CELLS / FLOW_SIZE)  # type: ignore[call-overload]
        if cv2.mean(_change(cells, _move(self._cells, sources)))[0] > CUT:
            return False
        self.age, self.frames = self.age + self._elapsed, self.frames + 1
        swing = cv2.GaussianBlur(cells - _move(self._calm, sources), (0, 0), 2)
        self._pumping = swing * math.exp(-self._elapsed / CALM) / (1 + np.square(np.square(swing / PUMPING)))
        self._calm = cells - self._pumping
        if self._origin is not None:
            self._origin = _move(self._origin, sources)
            drift = _change(cells, _move(self._anchor, self._origin))
            fading = self._haste * math.exp(-self._elapsed / SETTLE)
            self._haste = np.maximum(fading, np.minimum(drift * (3 / STALE) - 2, MOST_HASTE))
            self.stale = bool(drift.max() > STALE)
        self._steady, self._goal = (
            c and Correction(c.matrix, _move(c.grid, sources)) for c in (self._steady, self._goal)
        )
        return True

    def anchor(self) -> None:
        """The model is about to look at the current frame."""
        self._origin, self._anchor = _HOME, self._cells
        self.age, self.frames, self.stale = 0.0, 0, False

    def absorb(self, estimate: Correction) -> None:
        """The model's answer for the anchored frame. It is dropped if there has been a cut since."""
        if self._origin is not None:
            # All contrast goes into the gains. Were it split with the matrix, averaging each apart would flash.
            scale = np.abs(estimate.matrix).sum(axis=1) + np.float32(1e-6)
            grid = _move(estimate.grid, self._origin)
            grid[..., :3] *= scale
            self._goal = Correction(estimate.matrix / scale[:, None], grid)
            self._steady = self._steady or self._goal

    def current(self) -> Correction:
        if self._goal is None or self._steady is None:
            # A slow model has not answered yet. Its answer will fade in from here.
            identity = Correction.identity()
            self._steady = Correction(identity.matrix, np.tile(identity.grid, (CELLS, CELLS, 1)))
            return identity
        old, new = self._steady, self._goal
        # Where the scene itself has just changed, the past is dropped sooner.
        shares = 1 - np.exp((1 + self._haste) ** 2 * (-self._elapsed / SETTLE))[..., None]
        matrix = old.matrix + shares.mean() * (new.matrix - old.matrix)
        self._steady = Correction(matrix, old.grid + shares * (new.grid - old.grid))
        grid = self._steady.grid.copy()
        grid[..., 3:] -= grid[..., :3] * cv2.transform(self._pumping, matrix)
        return Correction(matrix, grid)
