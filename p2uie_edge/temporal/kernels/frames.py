"""The loops over a frame's own pixels: into the working image, and out to the tracking picture."""

from __future__ import annotations

import numpy as np
from numba import float32, int32, uint64
from numpy import ndarray

from p2uie_edge.jit import inline, kernel
from p2uie_edge.temporal.kernels.rows import HALF, ZERO, interpolate_row, rows_around, smooth_row, stretch

MIDDLE = np.float32(128)  # the picture's mean level


@kernel
def reduce(plane: ndarray, out: ndarray, phases: tuple[float, ...], scale: float, top: int, end: int) -> None:
    """Rows `top` to `end` of `plane` shrunk by `len(phases)` and scaled, with its edges repeated to fill `out`.

    The factor comes as a tuple's length so that it is a constant to the compiler.
    """
    factor, (height, width) = len(phases), plane.shape
    sums, weight = np.empty(out.shape[1] * factor, np.float32), float32(scale / factor**2)
    for y in range(top, end):
        for x in range(width):
            total = ZERO
            for i in range(factor):
                total += float32(plane[uint64(min(y * factor + i, height - 1)), x])
            sums[x] = total
        for x in range(width, len(sums)):
            sums[x] = sums[width - 1]
        for x in range(out.shape[1]):
            total = ZERO
            for i in range(factor):
                total += sums[factor * x + i]
            out[y, x] = total * weight


@inline
def _code(level: float, code: float, levels: tuple[float, float, float]) -> int:
    """The frame's `code`, moved toward `level`. `levels` are the codes of black and white, and the strength."""
    black, white, strength = levels
    wanted = min(max(level * ((white - black) / float32(255)) + black, black), white)
    return int32(code + strength * (wanted - code) + HALF)


@kernel
def show(
    plane: ndarray,
    out: ndarray,
    history: ndarray,
    wide_light: ndarray,
    wide_gain: ndarray,
    smoothing: float,
    levels: tuple[float, float, float],
    top: int,
    end: int,
) -> None:
    """Rows `top` to `end` of `MIDDLE + gain * (history - light)`, for a frame of the history's own size.

    The history is smoothed first, by `smooth_row`.
    """
    height, width = history.shape
    light, gain, padded = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width + 2, np.float32)
    smooth = np.empty(width, np.float32)
    for y in range(top, end):
        interpolate_row(wide_light, y, height, light)
        interpolate_row(wide_gain, y, height, gain)
        above, below = history[max(y - 1, 0)], history[min(y + 1, height - 1)]
        smooth_row(above, history[y], below, float32(smoothing), padded, smooth)
        row, new = plane[y], out[y]
        for x in range(len(new)):
            new[x] = _code(MIDDLE + gain[x] * (smooth[x] - light[x]), float32(row[x]), levels)


@kernel
def show_enlarged(
    plane: ndarray,
    out: ndarray,
    history: ndarray,
    working: ndarray,
    wide_light: ndarray,
    wide_gain: ndarray,
    wide_fine: ndarray,
    phases: tuple[float, ...],
    levels: tuple[float, float, float],
    top: int,
    end: int,
) -> None:
    """Rows `top` to `end` of `MIDDLE + gain * (history - light + fine * (plane - working))`, at the plane's size."""
    factor, (rows, columns) = len(phases), history.shape
    per_code, padded = float32(255) / (levels[1] - levels[0]), np.empty(columns + 2, np.float32)
    light, gain, fine = np.empty(columns, np.float32), np.empty(columns, np.float32), np.empty(columns, np.float32)
    slope, offset = np.empty_like(gain), np.empty_like(gain)
    # The result is slope * plane + offset. Two rows of each are kept stretched: the even one first, and the odd one.
    slopes, offsets = np.empty((2, columns * factor), np.float32), np.empty((2, columns * factor), np.float32)
    unstretched = rows_around(rows, top, rows * factor)[0]
    for y in range(top, end):
        above, below, down = rows_around(rows, y, rows * factor)
        for source in range(unstretched, below + 1):
            interpolate_row(wide_light, source, rows, light)
            interpolate_row(wide_gain, source, rows, gain)
            interpolate_row(wide_fine, source, rows, fine)
            for x in range(columns):
                slope[x] = gain[x] * fine[x] * per_code
                offset[x] = MIDDLE + gain[x] * (history[source, x] - light[x] - fine[x] * working[source, x])
            stretch(slope, phases, padded, slopes[source % 2])
            stretch(offset, phases, padded, offsets[source % 2])
        unstretched = below + 1
        a, b, c, d = slopes[above % 2], slopes[below % 2], offsets[above % 2], offsets[below % 2]
        row, new = plane[y], out[y]
        for x in range(len(new)):
            code = float32(row[x])
            new[x] = _code((a[x] + down * (b[x] - a[x])) * code + c[x] + down * (d[x] - c[x]), code, levels)
