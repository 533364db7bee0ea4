"""`kernels.colour` for 8-bit frames, in 16-bit fixed point: a vector holds twice as many samples as in float32.

It works in eighths of a level, and every CPU gives the same pixels.
"""

from __future__ import annotations

import threading
from functools import cache, lru_cache, partial

import numpy as np

from p2uie_edge.correction import REACH, SHOULDER, TOE
from p2uie_edge.lanes import MOST_LANES, ONE, Array, Index, Lanes, Program

LEVEL_BITS = 3  # fractional bits of an offset and of a corrected level
MIX_BITS = 7  # of a level while the matrix mixes it
GAIN_BITS = 15 + LEVEL_BITS - MIX_BITS  # so gains are below 16
PLANES = 6  # three gains, then three offsets
LOWEST, HIGHEST = (round(REACH * limit * (255 << LEVEL_BITS)) for limit in (TOE, SHOULDER))
CACHE_LINE = 64  # bytes
_compiling = threading.Lock()


def _corrected(pixel: list[Lanes], matrix: list[list[Lanes]], grid: list[Lanes], amount: Lanes) -> list[Lanes]:
    fine, result = [level << MIX_BITS for level in pixel], []
    for level, weights, gain, offset in zip(pixel, matrix, grid[:3], grid[3:], strict=True):
        mixed = fine[0].times(weights[0]) + fine[1].times(weights[1]) + fine[2].times(weights[2])
        eighths = level << LEVEL_BITS
        to_black = eighths.times(round(-REACH * ONE))
        fall, rise = (to_black + LOWEST).at_most(0), (to_black + HIGHEST).at_least(0)
        change = mixed.times(gain).saturating_add(offset - eighths)
        result.append(level + change.at_least(fall).at_most(rise).times(amount))
    return result


def trace(
    program: Program, source: Array, out: Array, width: Index, matrix: Array, amount: Index,
    grid: Array, rows: Index, row_starts: Array, down: Array, columns: Index, column_starts: Array, across: Array,
    ramps: Array, pitch: Index, top: Index, end: Index,
) -> None:  # fmt: skip
    """`grid` repeats its last row and column. `ramps` is room for 2 * PLANES rows, `pitch` apart."""

    def upsample(cell: Index) -> None:
        """Fills `ramps` with row `cell` of the grid at full width, then with the steps to the next row."""
        with program.loop(0, PLANES) as plane, program.loop(0, columns) as column:
            above = ((plane * (rows + 1) + cell) * (columns + 1)) + column
            below = above + columns + 1
            left, right, left_below, right_below = (
                program.spread(grid[at]) for at in (above, above + 1, below, below + 1)
            )
            # Whole vectors are written, and the next cell overwrites the excess.
            with program.loop(column_starts[column], column_starts[column + 1], program.lanes) as x:
                upper = left + (right - left).times(across.load(x))
                ramps.store(plane * pitch + x, upper)
                lower = left_below + (right_below - left_below).times(across.load(x))
                ramps.store((plane + PLANES) * pitch + x, lower - upper)

    def correct(y: Index) -> None:
        row, last, fraction = y * width, width - program.lanes, program.spread(down[y])
        # The last vector may overlap the one before it, which will by then have been written.
        last_pixels = source.load_pixels((row + last) * 3)
        with program.loop(0, width, program.lanes) as start:
            x = start.at_most(last)
            for frame in source, out:  # the CPU does not fetch far enough ahead by itself
                for line in range(0, 3 * program.lanes, CACHE_LINE):
                    frame.prefetch((row + x + width) * 3 + line)
            pairs = zip(source.load_pixels((row + x) * 3), last_pixels, strict=True)
            pixel = [program.choose(start < last, *pair) for pair in pairs]
            tops, steps = (
                [ramps.load(pitch * (first + plane) + x) for plane in range(PLANES)] for first in (0, PLANES)
            )
            here = [value + step.times(fraction) for value, step in zip(tops, steps, strict=True)]
            out.store_pixels((row + x) * 3, _corrected(pixel, weights, here, strength))

    weights = [[program.spread(matrix[3 * row + column]) for column in range(3)] for row in range(3)]
    strength = program.spread(amount)
    with program.loop(0, rows) as cell:
        first, stop = row_starts[cell].at_least(top), row_starts[cell + 1].at_most(end)
        with program.when(first < stop):
            upsample(cell)
            with program.loop(first, stop) as y:
                correct(y)


_AXIS = int, np.int32, np.int16
TYPES = np.uint8, np.uint8, int, np.int16, int, np.int16, *_AXIS, *_AXIS, np.int16, int, int, int


@cache
def compiled() -> Program:
    return Program(trace, TYPES)


@lru_cache(16)
def _axis(cells: int, size: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The count of cells, the first pixel past each one's centre, and how far each pixel is toward the next centre."""
    position = ((np.arange(size + MOST_LANES) + 0.5) * cells / size - 0.5).clip(0, cells - 1)
    starts = np.searchsorted(position[:size], np.arange(cells + 1))
    return cells, starts.astype(np.int32), (position % 1 * ONE).astype(np.int16)


def colour(
    source: np.ndarray, out: np.ndarray, matrix: np.ndarray, grid: np.ndarray, strength: float
) -> partial[None] | None:
    """A function that corrects a band of rows, or None where the frame or the Correction does not fit fixed point.

    `source` and `out` are contiguous (height, 3 * width), and may be the same memory. `grid` is in planes, with
    its offsets in levels.
    """
    height, width, (_, rows, columns) = source.shape[0], source.shape[1] // 3, grid.shape
    if source.dtype != np.uint8 or width < MOST_LANES:
        return None
    if rows == columns == 1:  # a saved balance of one cell must match, to the level, the results that it has made
        return None
    # Each row of the matrix is shrunk until its sum cannot overflow, and its gain grows to match.
    spans = np.abs(matrix).sum(axis=1) * 1.001 + 1e-6
    units = np.array([*spans * 2**GAIN_BITS, *[2**LEVEL_BITS] * 3], np.float32)
    planes = np.empty((PLANES, rows + 1, columns + 1), np.float32)
    np.multiply(grid, units[:, None, None], out=planes[:, :-1, :-1])
    planes[:, :-1, -1] = planes[:, :-1, -2]
    planes[:, -1] = planes[:, -2]
    # The values must fit, and so must their differences from each other and from any level.
    if not (planes.max(axis=(1, 2), initial=255 << LEVEL_BITS) - planes.min(axis=(1, 2), initial=0)).max() < ONE - 2:
        return None
    weights = np.rint(matrix * (ONE / spans[:, None])).astype(np.int16, order="C")
    arguments = (
        source, out, width, weights, round(strength * (ONE >> LEVEL_BITS)), np.rint(planes).astype(np.int16),
        *_axis(rows, height), *_axis(columns, width),
    )  # fmt: skip
    with _compiling:
        return partial(_run_band, compiled(), arguments, (width // MOST_LANES + 2) * MOST_LANES)


def _run_band(program: Program, arguments: tuple[int | np.ndarray, ...], pitch: int, top: int, end: int) -> None:
    program(*arguments, _aligned(2 * PLANES * pitch), pitch, top, end)


def _aligned(count: int) -> np.ndarray:
    """Room for int16s that starts on a cache line: a vector that straddles two takes twice as long to load."""
    room = np.empty(count + MOST_LANES, np.int16)
    return room[-room.ctypes.data % CACHE_LINE // room.itemsize :]
