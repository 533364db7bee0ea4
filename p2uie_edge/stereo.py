"""Stereo: both eyes get the same colours, and frames are paired by their stamps."""

from __future__ import annotations

from collections import deque
from typing import Generic, TypeVar

import cv2
import numpy as np

from p2uie_edge.correction import THUMBNAIL, Correction
from p2uie_edge.correction.fit import fit
from p2uie_edge.enhancer import AnyFrame, Enhancer
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Packed
from p2uie_edge.threads import Bands

T = TypeVar("T")
TOLERANCE = 0.01  # seconds between the stamps of a pair
PATIENCE = 0.5  # seconds of silence, after which an eye is no longer waited for
MISMATCH = 1.5  # the largest ratio of the two exposures that is evened out
ROW_RADIUS = 6  # cells. A whole row has one gain, so a quick change from row to row would show as a band.
_PIXELS = np.dstack(np.meshgrid(np.arange(THUMBNAIL), np.arange(THUMBNAIL))).astype(np.float32)


class Stereo:
    """Enhances the pairs of a side-by-side rig.

    A near object is in a different column for each eye, but in the same row. So the Correction is
    refitted to vary from row to row alone, and then maps a point to the same colour in both.
    """

    def __init__(self, enhancer: Enhancer) -> None:
        if enhancer.render != "guided":
            raise P2uieError("stereo needs render 'guided': a diffusion model would draw each eye differently")
        self.enhancer, self._bands = enhancer, Bands(1)
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)

    def __call__(
        self, left: AnyFrame | None, right: AnyFrame | None, timestamp: float | None = None
    ) -> tuple[AnyFrame | None, AnyFrame | None]:
        """New frames for both eyes. If one is None, the other goes on alone."""
        lead = right if left is None else left
        if lead is None:
            raise P2uieError("a stereo pair needs at least one frame")
        before = self.enhancer.full_range(lead).thumbnail(THUMBNAIL, THUMBNAIL)
        small = Packed((before * 65535).astype(np.uint16), rgb=True)
        after = small.corrected(self.enhancer.estimate(lead, timestamp), 1.0, self._bands).pixels / np.float32(65535)
        rows = fit(before, after, columns=1)
        grid = cv2.GaussianBlur(rows.grid, (0, 0), ROW_RADIUS, borderType=cv2.BORDER_REFLECT)
        shared = matched = Correction(rows.matrix, grid)
        if left is not None and right is not None:
            ratio = self._exposure(before, self.enhancer.full_range(right).thumbnail(THUMBNAIL, THUMBNAIL))
            matched = Correction(shared.matrix * ratio, shared.grid)
        return (
            None if left is None else self.enhancer.apply(left, shared),
            None if right is None else self.enhancer.apply(right, matched),
        )

    def _exposure(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Left over right in each channel, at points that both see. More contrast would magnify any difference."""
        greys = [
            cv2.equalizeHist(cv2.convertScaleAbs(cv2.cvtColor(eye, cv2.COLOR_RGB2GRAY), alpha=255))
            for eye in (left, right)
        ]
        sources = _PIXELS + self._flow.calc(*greys, None)  # type: ignore[call-overload]
        aligned = cv2.remap(right, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        cells = [cv2.resize(eye, (32, 32), interpolation=cv2.INTER_AREA) + 0.002 for eye in (left, aligned)]
        return np.median(cells[0] / cells[1], axis=(0, 1)).clip(1 / MISMATCH, MISMATCH)


class Pairer(Generic[T]):
    """Pairs what two cameras send, by stamp."""

    def __init__(self, tolerance: float = TOLERANCE) -> None:
        self.tolerance = tolerance
        self._waiting: tuple[deque[tuple[float, T]], ...] = deque(), deque()
        self._heard: list[float | None] = [None, None]
        self._silent = [False, False]

    def push(self, eye: int, stamp: float, item: T) -> tuple[list[list[T | None]], list[list[T | None]]]:
        """Returns what is ready, and the orphans whose partners were lost, each as [left, right]."""
        last, other = self._heard[eye], 1 - eye
        mine, theirs = self._waiting[eye], self._waiting[other]
        orphans = []
        if last is not None and stamp < last:  # time has jumped back, and what waits from before will never pair
            orphans = self.flush(eye, *[other] * bool(theirs and theirs[0][0] > stamp + PATIENCE))
        self._heard[eye], self._silent[eye] = stamp, False
        while theirs and theirs[0][0] < stamp - self.tolerance:
            orphans.append(self._alone(other, theirs.popleft()[1]))
        if theirs and theirs[0][0] <= stamp + self.tolerance:
            pair: list[T | None] = [item, theirs.popleft()[1]]
            orphans += self.flush(eye)
            return [pair[:: -1 if eye else 1]], orphans
        mine.append((stamp, item))
        self._silent[other] |= stamp - mine[0][0] > PATIENCE or len(mine) > 64
        return (self.flush(eye) if self._silent[other] else []), orphans

    def flush(self, *eyes: int) -> list[list[T | None]]:
        """Whatever still waits, unpaired."""
        alone = [self._alone(eye, item) for eye in eyes or (0, 1) for _, item in self._waiting[eye]]
        for eye in eyes or (0, 1):
            self._waiting[eye].clear()
        return alone

    @staticmethod
    def _alone(eye: int, item: T) -> list[T | None]:
        return [None, item] if eye else [item, None]
