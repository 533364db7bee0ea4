"""Moves grids with the scene, except for what stays put in the frame, as the light of a robot's own lamps does.

Grids here are float32 planes, shaped (planes, CELLS, CELLS). Motion is given as `sources`: two planes that hold, for
each cell, the column and the row that it came from.
"""

from __future__ import annotations

import math
from functools import cache

import cv2
import numpy as np

from p2uie_edge.correction import CELLS, ramp
from p2uie_edge.correction.steadying.kernels import warp

UNMOVED = np.array(np.meshgrid(np.arange(CELLS), np.arange(CELLS)), np.float32)
TEXTURE_RADIUS = 3.0  # cells. The flow follows detail finer than this, so that a lamp's beam cannot hold it still.
PATTERN_RADIUS = 1.0  # cells
PATTERN_TIME_CONSTANT = 2.0  # seconds
EVIDENCE_TIME_CONSTANT = 1.0  # seconds
# The pattern is left behind as the share of it that is seen to stay rises from the first figure to the second.
# That share is well short of 1 even under lamps, as the average still holds some of the scene.
STAYING_SHARES = 0.1, 0.35


@cache
def _gaussian(radius: float) -> np.ndarray:
    cells = np.arange(CELLS, dtype=np.float32)
    weights = np.exp(-0.5 * np.square((cells[:, None] - cells) / radius))
    weights[weights < 1e-6] = 0  # denormal numbers are slow
    return weights / weights.sum(axis=1, keepdims=True)


def blur(grid: np.ndarray, radius: float) -> np.ndarray:
    """Gaussian. At this size two matrix products are quicker than a filter."""
    weights = _gaussian(radius)
    return weights @ grid @ weights.T


class SceneFlow:
    """Optical flow from each frame's cells to the last frame's."""

    def __init__(self, first: np.ndarray) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(0)
        self._texture = self._texture_of(first)

    @staticmethod
    def _texture_of(cells: np.ndarray) -> np.ndarray:
        """8-bit detail of even contrast, so that no bright light outweighs the rest."""
        grey = cells[0] + cells[1] + cells[2]
        detail = grey - blur(grey, TEXTURE_RADIUS)
        return cv2.convertScaleAbs(detail / (blur(np.abs(detail), TEXTURE_RADIUS) + 3 / 255), alpha=32, beta=128)

    def sources(self, cells: np.ndarray) -> np.ndarray:
        before, self._texture = self._texture, self._texture_of(cells)
        return np.add(UNMOVED, self._flow.calc(self._texture, before, None).transpose(2, 0, 1), order="C")  # type: ignore[call-overload]


class FixedPattern:
    """The average of a grid over the last seconds, in which the moving scene cancels out and the lamps' light is left.

    The grid's last three planes are the camera's picture. They show whether the average really stays put.
    """

    def __init__(self, first: np.ndarray) -> None:
        self._average, self._count = blur(first, PATTERN_RADIUS), 1
        self._agreement = self._weight = self._staying = 0.0

    def add(self, grid: np.ndarray, seconds: float) -> None:
        self._count += 1
        share = max(1 / self._count, 1 - math.exp(-seconds / PATTERN_TIME_CONSTANT))
        self._average += share * (blur(grid, PATTERN_RADIUS) - self._average)

    def observe(self, change: np.ndarray, sources: np.ndarray, seconds: float) -> np.ndarray:
        """`change` is the picture less the last one, warped. Returns the part of it that the pattern explains."""
        picture = self._average[-3:]
        if_fixed = picture - warp(picture, sources)
        # Least squares, with a fading memory.
        fade = math.exp(-seconds / EVIDENCE_TIME_CONSTANT)
        self._agreement = fade * self._agreement + float(np.vdot(change, if_fixed))
        self._weight = fade * self._weight + float(np.vdot(if_fixed, if_fixed))
        self._staying = ramp(self._agreement / (self._weight + 1e-9), *STAYING_SHARES)
        return self._staying * if_fixed

    def carry(self, grid: np.ndarray, sources: np.ndarray) -> np.ndarray:
        """`grid`, after the scene has moved."""
        pattern = self._staying * self._average
        return warp(grid - pattern, sources) + pattern
