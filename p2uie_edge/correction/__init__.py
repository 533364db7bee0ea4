"""The Correction: a small colour transform that is estimated on a thumbnail and applied at full size."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

LUMA = (0.299, 0.587, 0.114)
# Nothing is newly clipped: a level moves at most REACH of its way to TOE or to SHOULDER, and never past them.
TOE, SHOULDER, REACH = 3 / 255, 247 / 255, 0.875
THUMBNAIL = 128  # pixels a side, for steadying and fitting
CELLS = 32  # a side, in a steadied or fitted grid


def ramp(value: float, start: float, end: float) -> float:
    """0 up to `start`, and 1 from `end`."""
    return min(max((value - start) / (end - start), 0.0), 1.0)


@dataclass(frozen=True, eq=False)
class Correction:
    """`gain * (matrix @ rgb) + offset`, for RGB in [0, 1].

    `matrix` is 3x3. `grid` is (rows, columns, 6): three gains, then three offsets. Its cells tile
    the frame, whatever the frame's size, and are interpolated bilinearly between their centres.
    """

    matrix: np.ndarray
    grid: np.ndarray

    def __post_init__(self) -> None:
        # The kernels do not check their indices.
        if self.matrix.shape != (3, 3) or self.grid.shape[2:] != (6,) or not self.grid.size:
            shapes = f"{self.matrix.shape} and {self.grid.shape}"
            raise ValueError(f"a Correction has a (3, 3) matrix and a (rows, columns, 6) grid, not {shapes}")

    def apply_to_thumbnail(self, rgb: np.ndarray) -> np.ndarray:
        """What the kernels do at full strength, for a small (height, width, 3) float RGB image in [0, 1]."""
        grid = cv2.resize(self.grid, (rgb.shape[1], rgb.shape[0]), interpolation=cv2.INTER_LINEAR)
        corrected = grid[..., :3] * cv2.transform(rgb, self.matrix) + grid[..., 3:]
        lowest, highest = rgb + REACH * np.minimum(TOE - rgb, 0), rgb + REACH * np.maximum(SHOULDER - rgb, 0)
        return corrected.clip(lowest, highest)

    @classmethod
    def adjustment(cls, brightness: float, saturation: float) -> Correction:
        """Multiplies every level by `brightness`, and its distance from grey by `saturation`."""
        matrix = brightness * (saturation * np.eye(3) + (1 - saturation) * np.array([LUMA] * 3))
        return cls(matrix.astype(np.float32), cls.identity().grid)

    @classmethod
    def identity(cls) -> Correction:
        return cls(np.eye(3, dtype=np.float32), np.array([[[1, 1, 1, 0, 0, 0]]], np.float32))
