"""What the kernels share: float32 constants, and interpolation within and between rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import float32
from numpy import ndarray

from p2uie_edge.jit import inline

_SINGLES: Any = np.array([0, 0.5, 1, 2, 3, 4, 5, 1e-3], np.float32)
ZERO, HALF, ONE, TWO, THREE, FOUR, FIVE, TINY = _SINGLES


@inline
def ramp(value: float) -> float:
    return min(max(value, ZERO), ONE)


@inline
def rows_around(count: int, y: int, height: float) -> tuple[int, int, float]:
    """Of `count` rows that span `height`, the two around row `y`, and how far it is from one to the other."""
    position = min(max((y + 0.5) * count / height - 0.5, 0.0), count - 1.0)
    above = int(position)
    return above, min(above + 1, count - 1), float32(position - above)


@inline
def interpolate_row(wide: ndarray, y: int, height: int, out: ndarray) -> None:
    above, below, down = rows_around(len(wide), y, height)
    for x in range(len(out)):
        out[x] = wide[above, x] + down * (wide[below, x] - wide[above, x])


@inline
def smooth_row(above: ndarray, row: ndarray, below: ndarray, side: float, padded: ndarray, out: ndarray) -> None:
    """Each pixel gives the share `side` to each of its neighbours, down and then across."""
    width, centre = len(row), ONE - TWO * side
    for x in range(width):
        padded[x + 1] = centre * row[x] + side * (above[x] + below[x])
    padded[0], padded[width + 1] = padded[1], padded[width]
    for x in range(width):
        out[x] = centre * padded[x + 1] + side * (padded[x] + padded[x + 2])


@inline
def stretch(row: ndarray, phases: tuple[float, ...], padded: ndarray, out: ndarray) -> None:
    """`row` enlarged by `len(phases)`. Each phase is how far an output pixel lies from its source's centre."""
    for x in range(len(row)):
        padded[x + 1] = row[x]
    padded[0], padded[len(row) + 1] = row[0], row[len(row) - 1]
    for x in range(len(row)):
        left, middle, right = padded[x], padded[x + 1], padded[x + 2]
        for i in range(len(phases)):
            step = max(phases[i], ZERO) * (right - middle) + max(-phases[i], ZERO) * (left - middle)
            out[len(phases) * x + i] = middle + step
