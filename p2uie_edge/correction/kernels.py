"""The fused full-resolution kernels. Each call corrects one band of rows and holds no GIL.

Levels are in the frame's own units.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import float32, int32
from numpy import ndarray

from p2uie_edge.correction import REACH, SHOULDER, TOE
from p2uie_edge.jit import inline, kernel

Rgb = tuple[float, float, float]
_SINGLES: Any = np.array([0, 0.5, 1, REACH, REACH * TOE, REACH * SHOULDER], np.float32)
ZERO, HALF, ONE, SHARE, LOWEST, HIGHEST = _SINGLES
STRIDE = 64  # pixels. Each cell is upsampled in whole strides, which vectorise; the next cell overwrites the excess.


@inline
def _cell_at(at: int, size: int, cells: int) -> tuple[int, float]:
    """The cell whose centre comes before pixel `at`, and how far it is from there to the next."""
    position = min(max((at + 0.5) * cells / size - 0.5, 0.0), cells - 1.0)
    return int(position), float32(position - int(position))


@inline
def _upsample_row(grid: ndarray, cell: int, width: int, ramps: ndarray) -> None:
    """Fill `ramps` with row `cell` of the grid at full width, then with the steps to the next row."""
    rows, columns, planes = grid.shape
    below = min(cell + 1, rows - 1)
    scale, start = float32(columns / width), 0
    for left in range(columns):
        right = min(left + 1, columns - 1)
        stop = width if right == left else min(width, int(np.ceil((left + 1.5) * width / columns - 0.5)))
        first = float32((start + 0.5) * columns / width - 0.5 - left)
        for plane in range(planes):
            a, b = grid[cell, left, plane], grid[cell, right, plane]
            c, d = grid[below, left, plane] - a, grid[below, right, plane] - b
            tops, steps = ramps[plane, start:], ramps[planes + plane, start:]
            for x in range(-((start - stop) // STRIDE) * STRIDE):
                across = max(first + float32(int32(x)) * scale, ZERO)
                tops[x] = a + across * (b - a)
                steps[x] = c + across * (d - c)
        start = stop


@inline
def _change(level: float, mixed: float, ramps: ndarray, x: int, c: int, n: int, down: float, white: float) -> float:
    """How far channel `c` of `n` moves."""
    gain = ramps[c, x] + down * ramps[2 * n + c, x]
    offset = ramps[n + c, x] + down * ramps[3 * n + c, x]
    fall, rise = min(LOWEST * white - SHARE * level, ZERO), max(HIGHEST * white - SHARE * level, ZERO)
    return min(max(gain * mixed + offset - level, fall), rise)


@inline
def _rows_of(matrix: ndarray) -> tuple[Rgb, Rgb, Rgb]:
    # As scalars they stay in registers; read from the array, they might alias the output.
    m = matrix
    return (m[0, 0], m[0, 1], m[0, 2]), (m[1, 0], m[1, 1], m[1, 2]), (m[2, 0], m[2, 1], m[2, 2])


@inline
def _dot(a: Rgb, b: Rgb) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _changes(pixel: Rgb, mix: tuple[Rgb, Rgb, Rgb], ramps: ndarray, x: int, down: float, white: float) -> Rgb:
    return (
        _change(pixel[0], _dot(mix[0], pixel), ramps, x, 0, 3, down, white),
        _change(pixel[1], _dot(mix[1], pixel), ramps, x, 1, 3, down, white),
        _change(pixel[2], _dot(mix[2], pixel), ramps, x, 2, 3, down, white),
    )


@kernel
def colour(
    source: ndarray, out: ndarray, matrix: ndarray, grid: ndarray, white: float, strength: float, top: int, end: int
) -> None:
    """`source` and `out` are (height, 3 * width), and may be the same memory."""
    height, width = source.shape[0], source.shape[1] // 3
    mix, max_level, amount = _rows_of(matrix), float32(white), float32(strength)
    ramps, upsampled = np.empty((12, width + STRIDE), np.float32), -1
    # The loop is not vectorised where it writes what it reads, so it then goes by way of a spare row.
    in_place, spare = source.ctypes.data == out.ctypes.data, np.empty(3 * width, out.dtype)
    for y in range(top, end):
        cell, down = _cell_at(y, height, len(grid))
        if cell != upsampled:
            _upsample_row(grid, cell, width, ramps)
            upsampled = cell
        row, new = source[y], spare if in_place else out[y]
        for x in range(width):
            pixel = float32(row[3 * x]), float32(row[3 * x + 1]), float32(row[3 * x + 2])
            change = _changes(pixel, mix, ramps, x, down, max_level)
            new[3 * x] = int32(pixel[0] + amount * change[0] + HALF)
            new[3 * x + 1] = int32(pixel[1] + amount * change[1] + HALF)
            new[3 * x + 2] = int32(pixel[2] + amount * change[2] + HALF)
        if in_place:
            new = out[y]
            for x in range(3 * width):
                new[x] = spare[x]


@kernel
def grey(source: ndarray, out: ndarray, grid: ndarray, white: float, strength: float, top: int, end: int) -> None:
    height, width = source.shape
    max_level, amount = float32(white), float32(strength)
    ramps, upsampled = np.empty((4, width + STRIDE), np.float32), -1
    for y in range(top, end):
        cell, down = _cell_at(y, height, len(grid))
        if cell != upsampled:
            _upsample_row(grid, cell, width, ramps)
            upsampled = cell
        row, new = source[y], out[y]
        for x in range(width):
            level = float32(row[x])
            new[x] = int32(level + amount * _change(level, level, ramps, x, 0, 1, down, max_level) + HALF)


@inline
def _store(level: float, max_level: float) -> int:
    return int32(min(max(level + HALF, ZERO), max_level))


@kernel
def yuv(
    source: tuple[ndarray, ndarray, ndarray],
    out: tuple[ndarray, ndarray, ndarray],
    width: int,
    to_rgb: ndarray,
    zero: ndarray,
    from_rgb: ndarray,
    max_level: float,
    matrix: ndarray,
    grid: ndarray,
    field_step: int,
    top: int,
    end: int,
) -> None:
    """Planar 4:2:0 or 4:4:4, for chroma rows `top` to `end`; rows may be padded past `width`.

    Only the change goes through RGB and back (`from_rgb` includes the strength), so what is left
    alone keeps its exact code. `field_step` is 2 where alternate rows are separate fields, else 1.
    """
    height = len(source[0])
    sub = 1 if len(source[1]) == height else 2
    decode, encode, mix = _rows_of(to_rgb), _rows_of(from_rgb), _rows_of(matrix)
    zero_y, zero_c, limit, share = zero[0], zero[1], float32(max_level), float32(1 / sub**2)
    ramps, upsampled = np.empty((12, width + STRIDE), np.float32), -1
    chroma, chroma_change = np.empty((2, width), np.float32), np.empty((2, width), np.float32)
    for line in range(top, end):
        for c in range(2):
            row, wide = source[1 + c][line], chroma[c]
            if sub == 1:
                for x in range(width):
                    wide[x] = float32(row[x]) - zero_c
            else:
                for x in range(width // 2):
                    wide[2 * x] = wide[2 * x + 1] = float32(row[x]) - zero_c
            for x in range(width):
                chroma_change[c, x] = 0
        for i in range(sub):
            y = sub * (line - line % field_step) + line % field_step + i * field_step
            cell, down = _cell_at(y, height, len(grid))
            if cell != upsampled:
                _upsample_row(grid, cell, width, ramps)
                upsampled = cell
            row, new = source[0][y], out[0][y]
            for x in range(width):
                code = float32(row[x]) - zero_y, chroma[0, x], chroma[1, x]
                pixel = _dot(decode[0], code), _dot(decode[1], code), _dot(decode[2], code)
                change = _changes(pixel, mix, ramps, x, down, ONE)
                new[x] = _store(float32(row[x]) + _dot(encode[0], change), limit)
                chroma_change[0, x] += _dot(encode[1], change)
                chroma_change[1, x] += _dot(encode[2], change)
        for c in range(2):
            row, new, wide = source[1 + c][line], out[1 + c][line], chroma_change[c]
            if sub == 1:
                for x in range(width):
                    new[x] = _store(float32(row[x]) + wide[x], limit)
            else:
                for x in range(width // 2):
                    new[x] = _store(float32(row[x]) + share * (wide[2 * x] + wide[2 * x + 1]), limit)
