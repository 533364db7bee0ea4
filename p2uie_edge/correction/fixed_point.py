"""`kernels.colour` and `kernels.yuv` for 8-bit frames, in 16-bit fixed point, of which a vector holds twice as many
samples as of float32. Every CPU gives the same pixels, which are within a level of the float kernels'.

Grids here are six planes: three gains, then three offsets in levels.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from p2uie_edge.correction import REACH, SHOULDER, TOE
from p2uie_edge.lanes import MOST_LANES, ONE, Array, Index, Lanes, Program

Band = Callable[[int, int], None]  # corrects the rows from the first number up to the second
GridAt = Callable[[Index], list[Lanes]]  # the gains and offsets along a row, from this column on

PLANES = 6
GAIN_BITS = 11  # fractional bits, so gains are below 16
# Fractional bits of a level while the matrix mixes it. Video can code colours up to twice white, so it has one less.
RGB_BITS, YUV_BITS = 7, 6
PRODUCT_LOSS = 15 - GAIN_BITS  # offsets and changes have this many fewer
CACHE_LINE = 64  # bytes
_compiling = threading.Lock()


def _rows_of(program: Program, matrix: Array) -> list[list[Lanes]]:
    return [[program.spread(matrix[3 * row + column]) for column in range(3)] for row in range(3)]


def _dot(values: list[Lanes], fractions: list[Lanes]) -> Lanes:
    return values[0].times(fractions[0]) + values[1].times(fractions[1]) + values[2].times(fractions[2])


def _changes(pixel: list[Lanes], bits: int, matrix: list[list[Lanes]], grid: list[Lanes]) -> list[Lanes]:
    """How far each channel moves. `pixel` has `bits` fractional bits."""
    lowest, highest = (round(REACH * limit * (255 << bits - PRODUCT_LOSS)) for limit in (TOE, SHOULDER))
    changes = []
    for fine, weights, gain, offset in zip(pixel, matrix, grid[:3], grid[3:], strict=True):
        level = fine.times(ONE >> PRODUCT_LOSS)
        to_black = level.times(round(-REACH * ONE))
        fall, rise = (to_black + lowest).at_most(0), (to_black + highest).at_least(0)
        changes.append(_dot(pixel, weights).times(gain).saturating_add(offset - level).at_least(fall).at_most(rise))
    return changes


def _for_each_row(
    program: Program, correct: Callable[[Index, GridAt], None],
    grid: Array, rows: Index, row_starts: Array, down: Array, columns: Index, column_starts: Array, across: Array,
    ramps: Array, pitch: Index, top: Index, end: Index,
) -> None:  # fmt: skip
    """`grid` repeats its last row and column. `ramps` is room for 2 * PLANES rows, `pitch` apart."""

    def upsample(cell: Index) -> None:
        """Fills `ramps` with row `cell` of the grid at full width, then with the steps to the next row."""
        with program.loop(0, PLANES) as plane, program.loop(0, columns) as column:
            above = (plane * (rows + 1) + cell) * (columns + 1) + column
            corners = [[program.spread(grid[at + side]) for side in (0, 1)] for at in (above, above + columns + 1)]
            # Whole vectors are written, and the next cell overwrites the excess.
            with program.loop(column_starts[column], column_starts[column + 1], program.lanes) as x:
                upper, lower = (left + (right - left).times(across.load(x)) for left, right in corners)
                ramps.store(plane * pitch + x, upper)
                ramps.store((plane + PLANES) * pitch + x, lower - upper)

    def along(y: Index) -> GridAt:
        fraction = program.spread(down[y])
        return lambda x: [a.load(x) + b.load(x).times(fraction) for a, b in zip(tops, steps, strict=True)]

    tops, steps = ([ramps.starting_at(pitch * (first + plane)) for plane in range(PLANES)] for first in (0, PLANES))
    with program.loop(0, rows) as cell:
        first, stop = row_starts[cell].at_least(top), row_starts[cell + 1].at_most(end)
        with program.when(first < stop):
            upsample(cell)
            with program.loop(first, stop) as y:
                correct(y, along(y))


def trace_colour(
    program: Program, source: Array, out: Array, width: Index, amount: Index, matrix: Array, *grid: Any
) -> None:
    weights, strength = _rows_of(program, matrix), program.spread(amount)

    def correct(y: Index, grid_at: GridAt) -> None:
        row, last = y * width, width - program.lanes
        # The last vector may overlap the one before it, which will by then have been written.
        last_pixels = source.load_pixels((row + last) * 3)
        with program.loop(0, width, program.lanes) as start:
            x = start.at_most(last)
            for frame in source, out:  # the CPU does not fetch far enough ahead by itself
                for line in range(0, 3 * program.lanes, CACHE_LINE):
                    frame.prefetch((row + x + width) * 3 + line)
            pairs = zip(source.load_pixels((row + x) * 3), last_pixels, strict=True)
            pixel = [program.choose(start < last, *pair) for pair in pairs]
            changes = _changes([level << RGB_BITS for level in pixel], RGB_BITS, weights, grid_at(x))
            new = [level + change.times(strength) for level, change in zip(pixel, changes, strict=True)]
            out.store_pixels((row + x) * 3, new)

    _for_each_row(program, correct, *grid)


def trace_yuv(
    program: Program, luma: Array, blue: Array, red: Array, new_luma: Array, new_blue: Array, new_red: Array,
    luma_pitch: Index, chroma_pitch: Index, width: Index, black: Index, to_rgb: Array, from_rgb: Array,
    chroma_changes: Array, matrix: Array, *grid: Any,
) -> None:  # fmt: skip
    """`chroma_changes` is room for two rows, in which an even row's changes wait for the odd row's."""
    decode, encode, weights = (_rows_of(program, each) for each in (to_rgb, from_rgb, matrix))
    zero = program.spread(black)

    def moved(code: Lanes, change: Lanes) -> Lanes:
        return (code + change.times(ONE >> YUV_BITS)).at_least(0).at_most(255)

    def correct(y: Index, grid_at: GridAt) -> None:
        with program.loop(0, width, program.lanes) as x:
            at, chroma_at = y * luma_pitch + x, (y >> 1) * chroma_pitch + (x >> 1)
            for plane in luma, new_luma:
                plane.prefetch(at + luma_pitch)
            codes = luma.load_bytes(at), blue.load_bytes(chroma_at, 2), red.load_bytes(chroma_at, 2)
            centred = [(codes[0] - zero) << 7, (codes[1] - 128) << 8, (codes[2] - 128) << 8]
            pixel = [
                (centred[1].times(row[1]) + centred[2].times(row[2])).saturating_add(centred[0].times(row[0]))
                for row in decode
            ]
            changes = [change << PRODUCT_LOSS for change in _changes(pixel, YUV_BITS, weights, grid_at(x))]
            new_luma.store_bytes(at, moved(codes[0], _dot(changes, encode[0])))
            for channel, plane in (1, new_blue), (2, new_red):
                change, waiting = _dot(changes, encode[channel]), width * (channel - 1) + x
                with program.when((y >> 1) * 2 < y):
                    total = change + chroma_changes.load(waiting)
                    plane.store_bytes(chroma_at, moved(codes[channel], total + total.swap_pairs()), 2)
                chroma_changes.store(waiting, change)

    _for_each_row(program, correct, *grid)


_AXIS = int, np.int32, np.int16
_CORRECTION = np.int16, np.int16, *_AXIS, *_AXIS, np.int16, int, int, int
ARGUMENTS: dict[Callable[..., None], Sequence[Any]] = {
    trace_colour: (np.uint8, np.uint8, int, int, *_CORRECTION),
    trace_yuv: (*[np.uint8] * 6, *[int] * 4, *[np.int16] * 3, *_CORRECTION),
}


@cache
def compiled(trace: Callable[..., None]) -> Program:
    return Program(trace, ARGUMENTS[trace])


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.rint(values).astype(np.int16, order="C")


def _room(count: int) -> np.ndarray:
    """For int16s. It starts on a cache line: a vector that straddles two takes twice as long to load."""
    room = np.empty(count + MOST_LANES, np.int16)
    return room[-room.ctypes.data % CACHE_LINE // room.itemsize :]


@lru_cache(16)
def _axis(cells: int, size: int) -> tuple[int, np.ndarray, np.ndarray]:
    """The count of cells, the first pixel past each one's centre, and how far each pixel is toward the next centre."""
    position = ((np.arange(size + MOST_LANES) + 0.5) * cells / size - 0.5).clip(0, cells - 1)
    starts = np.searchsorted(position[:size], np.arange(cells + 1))
    return cells, starts.astype(np.int32), (position % 1 * ONE).astype(np.int16)


def _prepared(
    trace: Callable[..., None], bits: int, matrix: np.ndarray, grid: np.ndarray, width: int, height: int
) -> Callable[..., None] | None:
    """A function of a band's `top` and `end` and the frame's own arguments. None if the Correction does not fit."""
    _, rows, columns = grid.shape
    if rows == columns == 1:  # a saved balance of one cell must match, to the level, the results that it has made
        return None
    # Each row of the matrix is shrunk until its sum cannot overflow, and its gain grows to match.
    spans = np.abs(matrix).sum(axis=1) * 1.001 + 1e-6
    units = np.array([*spans * 2**GAIN_BITS, *[2 ** (bits - PRODUCT_LOSS)] * 3], np.float32)
    planes = np.empty((PLANES, rows + 1, columns + 1), np.float32)
    np.multiply(grid, units[:, None, None], out=planes[:, :-1, :-1])
    planes[:, :-1, -1] = planes[:, :-1, -2]
    planes[:, -1] = planes[:, -2]
    # The values must fit, and so must their differences from each other and from any level.
    most = ONE >> PRODUCT_LOSS
    if not (planes.max(axis=(1, 2), initial=most) - planes.min(axis=(1, 2), initial=0)).max() < ONE - most:
        return None
    weights = _rounded(matrix * (ONE / spans[:, None]))
    correction = weights, _rounded(planes), *_axis(rows, height), *_axis(columns, width)
    pitch = (width // MOST_LANES + 2) * MOST_LANES
    with _compiling:
        program = compiled(trace)
    return lambda top, end, *frame: program(*frame, *correction, _room(2 * PLANES * pitch), pitch, top, end)


def colour(source: np.ndarray, out: np.ndarray, matrix: np.ndarray, grid: np.ndarray, strength: float) -> Band | None:
    """None where the frame or the Correction does not fit fixed point.

    `source` and `out` are contiguous (height, 3 * width), and may be the same memory.
    """
    height, width = source.shape[0], source.shape[1] // 3
    if source.dtype != np.uint8 or width < MOST_LANES:
        return None
    if not (run := _prepared(trace_colour, RGB_BITS, matrix, grid, width, height)):
        return None
    amount = round(strength * (ONE >> RGB_BITS - PRODUCT_LOSS))
    return lambda top, end: run(top, end, source, out, width, amount)


def yuv(
    source: Sequence[np.ndarray], out: Sequence[np.ndarray], width: int, to_rgb: np.ndarray, black: int,
    from_rgb: np.ndarray, matrix: np.ndarray, grid: np.ndarray,
) -> Band | None:  # fmt: skip
    """For progressive 4:2:0, in bands of chroma rows. None where the frame or the Correction does not fit.

    The planes are contiguous, and their rows may be padded. `to_rgb` and `from_rgb` are for RGB in levels.
    """
    luma, blue, red = source
    subsampled = len(luma) == 2 * len(blue) and blue.shape == red.shape
    whole_vectors = width % MOST_LANES == 0 and width <= min(luma.shape[1], 2 * blue.shape[1])
    if not (subsampled and whole_vectors and all(plane.dtype == np.uint8 for plane in source)):
        return None
    if not (run := _prepared(trace_yuv, YUV_BITS, matrix, grid, width, len(luma))):
        return None
    decode = _rounded(to_rgb * (ONE << YUV_BITS) / np.array([2**7, 2**8, 2**8]))
    encode = _rounded(from_rgb * np.array([[ONE], [ONE / 4], [ONE / 4]]))  # four pixels share a chroma sample
    frame = *source, *out, luma.shape[1], blue.shape[1], width, black, decode, encode
    return lambda top, end: run(2 * top, 2 * end, *frame, _room(2 * width))
