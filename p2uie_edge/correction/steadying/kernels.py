"""Kernels on a frame's grid of cells."""

from __future__ import annotations

import numpy as np
from numba import float32, int32, uint32
from numpy import ndarray

from p2uie_edge.correction import CELLS
from p2uie_edge.jit import inline, kernel

SAMPLED_ROWS, SAMPLED_COLUMNS = 6, 16  # of each cell, for its mean


@inline
def _sampled_row(source: ndarray, cell: int, sample: int) -> ndarray:
    return source[(2 * (cell * SAMPLED_ROWS + sample) + 1) * len(source) // (2 * CELLS * SAMPLED_ROWS)]


@kernel
def cell_means(source: ndarray, width: int, scale: float, out: ndarray) -> None:
    """Fills the planes `out` with the means of the cells of `source`, times `scale`.

    `source` has as many interleaved channels as `out` has planes, and its rows may be padded past `width` pixels.
    """
    channels = len(out)
    totals = np.empty(width * channels, np.uint32)
    columns = np.empty(CELLS * SAMPLED_COLUMNS, np.uint32)
    for sample in range(len(columns)):
        columns[sample] = (2 * sample + 1) * width // (2 * len(columns)) * channels
    for cell in range(CELLS):
        a, b, c = _sampled_row(source, cell, 0), _sampled_row(source, cell, 1), _sampled_row(source, cell, 2)
        d, e, f = _sampled_row(source, cell, 3), _sampled_row(source, cell, 4), _sampled_row(source, cell, 5)
        for x in range(width * channels):
            totals[x] = a[x] + b[x] + c[x] + d[x] + e[x] + f[x]
        for column in range(CELLS):
            for channel in range(channels):
                total = uint32(0)
                for sample in range(SAMPLED_COLUMNS):
                    total += totals[columns[column * SAMPLED_COLUMNS + sample] + uint32(channel)]
                out[channel, cell, column] = total * (scale / (SAMPLED_ROWS * SAMPLED_COLUMNS))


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
