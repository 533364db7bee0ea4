"""Kernels on a frame's grid of cells."""

from __future__ import annotations

import numpy as np
from numba import float32, int32, uint32
from numpy import ndarray

from p2uie_edge.correction import CELLS
from p2uie_edge.jit import inline, kernel

SAMPLED_ROWS = 6  # of each cell, for its mean


@kernel
def cell_means(source: ndarray, width: int, scale: float, out: ndarray) -> None:
    """Fills the planes `out` with the means of the cells of `source`, times `scale`.

    `source` has as many interleaved channels as `out` has planes, and its rows may be padded past `width` pixels.
    """
    height, channels = len(source), len(out)
    totals = np.empty(width * channels, np.uint32)
    for cell in range(CELLS):
        totals[:] = 0
        for sample in range(cell * SAMPLED_ROWS, (cell + 1) * SAMPLED_ROWS):
            row = source[(2 * sample + 1) * height // (2 * CELLS * SAMPLED_ROWS)]
            for x in range(width * channels):
                totals[x] += row[x]
        for column in range(CELLS):
            start = column * width // CELLS
            count = max((column + 1) * width // CELLS - start, 1)
            part, share = totals[start * channels :], scale / (count * SAMPLED_ROWS)
            first = second = third = uint32(0)
            if channels == 1:
                for x in range(count):
                    first += part[x]
            else:
                for x in range(count):
                    first, second, third = first + part[3 * x], second + part[3 * x + 1], third + part[3 * x + 2]
                out[1, cell, column], out[2, cell, column] = second * share, third * share
            out[0, cell, column] = first * share


@inline
def _cell_before(place: float) -> tuple[int, float]:
    """A cell that has another after it, whatever `place` is, and how far `place` is toward that one."""
    inside = min(max(place, float32(0)), float32(CELLS - 1))
    cell = max(min(int32(inside), int32(CELLS - 2)), int32(0))
    return cell, inside - float32(cell)


@kernel
def warp(grid: ndarray, sources: ndarray) -> ndarray:
    """Samples each plane of `grid` bilinearly at the columns and rows `sources`. Its edges extend outward."""
    planes, places = grid.reshape(len(grid), CELLS * CELLS), sources.reshape(2, CELLS * CELLS)
    corners, fractions, out = np.empty(CELLS * CELLS, np.uint16), np.empty_like(places), np.empty_like(planes)
    for cell in range(CELLS * CELLS):
        left, fractions[0, cell] = _cell_before(places[0, cell])
        top, fractions[1, cell] = _cell_before(places[1, cell])
        corners[cell] = top * CELLS + left
    for plane in range(len(planes)):
        old, new = planes[plane], out[plane]
        for cell in range(CELLS * CELLS):
            at, across = corners[cell], fractions[0, cell]
            above = old[at] + across * (old[at + 1] - old[at])
            below = old[at + CELLS] + across * (old[at + CELLS + 1] - old[at + CELLS])
            new[cell] = above + fractions[1, cell] * (below - above)
    return out.reshape(grid.shape)
