"""The loops of optical flow."""

from __future__ import annotations

import numpy as np
from numba import float32, uint64
from numpy import ndarray

from p2uie_edge.jit import inline, kernel
from p2uie_edge.temporal.kernels.rows import FOUR, HALF, ONE, TINY, TWO, ZERO, interpolate_row

RUN_STEP = 16  # pixels between the places where a warp checks its whole-pixel shift
RUN_SLACK = np.float32(0.56)  # a run goes on while its shift is this near to the middle of the whole pixel


@inline
def _catmull_rom(a: float, b: float, c: float, d: float, t: float) -> float:
    """The cubic through four samples, `t` of the way from `b` to `c`."""
    rise = c - b
    bend_b, bend_c = rise - (b - a), (d - c) - rise
    return b + t * (rise + (HALF * t - HALF) * (bend_b + t * (bend_c - bend_b)))


@inline
def _run_from(shifts: ndarray, start: int, limit: int) -> tuple[int, int]:
    """The whole-pixel shift at `start`, and where it stops holding. Within such a run the loads are contiguous."""
    whole = np.floor(shifts[uint64(min(start + RUN_STEP // 2, len(shifts) - 1))])
    end = start + RUN_STEP
    while end + RUN_STEP // 2 < len(shifts) and abs(shifts[uint64(end + RUN_STEP // 2)] - whole - HALF) < RUN_SLACK:
        end += RUN_STEP
    return min(max(int(whole), -limit), limit), min(end, len(shifts))


@inline
def _within(row: int, height: int) -> int:
    return uint64(min(max(row, 0), height - 1))


@kernel
def warp(image: ndarray, out: ndarray, wide_dx: ndarray, wide_dy: ndarray, repeat_edges: bool) -> None:
    """`image` sampled at (x + dx, y + dy), down and then across. Beyond its edges it repeats them, or is zero."""
    height, width = image.shape
    shifts = np.empty(width, np.float32)
    margin = width + 2
    padded = np.zeros(width + 2 * margin + 1, np.float32)
    for y in range(height):
        interpolate_row(wide_dy, y, height, shifts)
        start = 0
        while start < width:
            whole, end = _run_from(shifts, start, height)
            a, b = _within(y + whole - 1, height), _within(y + whole, height)
            c, d = _within(y + whole + 1, height), _within(y + whole + 2, height)
            kept = ONE if repeat_edges or -0.5 < y + shifts[start] < height - 0.5 else ZERO
            for x in range(uint64(start), uint64(end)):
                fraction = min(max(shifts[x] - float32(whole), -ONE), TWO)
                padded[uint64(margin) + x] = kept * _catmull_rom(
                    image[a, x], image[b, x], image[c, x], image[d, x], fraction
                )
            start = end
        interpolate_row(wide_dx, y, height, shifts)
        start = 0
        while start < width:
            whole, end = _run_from(shifts, start, width)
            if repeat_edges:
                for x in range(margin + start + whole - 1, margin):
                    padded[uint64(x)] = padded[margin]
                for x in range(margin + width, margin + end + whole + 2):
                    padded[uint64(x)] = padded[margin + width - 1]
            a, b = uint64(margin + whole - 1), uint64(margin + whole)
            c, d = uint64(margin + whole + 1), uint64(margin + whole + 2)
            for x in range(uint64(start), uint64(end)):
                fraction = min(max(shifts[x] - float32(whole), -ONE), TWO)
                out[y, x] = _catmull_rom(padded[a + x], padded[b + x], padded[c + x], padded[d + x], fraction)
            start = end


@kernel
def lucas_kanade_sums(now: ndarray, past: ndarray, cell: int, outlier: float) -> ndarray:
    """For each cell, the sums of gx², gx·gy, gy², gx·r, gy·r and r², where g is `past`'s gradient and r = now - past.

    A pixel counts for less as its r passes `outlier`.
    """
    height, width = now.shape
    sums, inverse = np.empty((6, height // cell, width // cell), np.float32), float32(1 / outlier**2)
    columns, pairs = np.zeros(6 * width, np.float32), np.empty(3 * width, np.float32)
    xx, xy, yy = columns, columns[width:], columns[2 * width :]
    xr, yr, rr = columns[3 * width :], columns[4 * width :], columns[5 * width :]
    across = np.zeros(width, np.float32)
    for y in range(height):
        above, below = _within(y - 1, height), _within(y + 1, height)
        for x in range(width - 2):
            across[x + 1] = HALF * (past[y, x + 2] - past[y, x])
        for x in range(width):
            gx, gy, r = across[x], HALF * (past[below, x] - past[above, x]), now[y, x] - past[y, x]
            weight = ONE / (ONE + r * r * inverse)
            wx, wy = weight * weight * gx, weight * weight * gy
            xx[x], xy[x], yy[x] = xx[x] + wx * gx, xy[x] + wx * gy, yy[x] + wy * gy
            xr[x], yr[x], rr[x] = xr[x] + wx * r, yr[x] + wy * r, rr[x] + weight * r * r
        if y % cell == cell - 1:
            length = len(columns)
            while length * cell > len(columns):  # a cell's side is a power of two, so add neighbours until one is left
                length //= 2
                for x in range(length):
                    pairs[x] = columns[2 * x] + columns[2 * x + 1]
                for x in range(length):
                    columns[x] = pairs[x]
            for term in range(6):
                for x in range(sums.shape[2]):
                    sums[term, y // cell, x] = columns[uint64(term * sums.shape[2] + x)]
            columns[:] = 0
    return sums


@kernel
def correlation(a: ndarray, b: ndarray) -> float:
    """Of two images whose mean is zero, from every other row."""
    aa = ab = bb = ZERO
    for y in range(0, len(a), 2):
        for x in range(a.shape[1]):
            aa, ab, bb = aa + a[y, x] * a[y, x], ab + a[y, x] * b[y, x], bb + b[y, x] * b[y, x]
    return ab / (np.sqrt(aa) * np.sqrt(bb) + TINY)


@kernel
def normal_equations(terms: ndarray, basis: ndarray, most: float) -> tuple[ndarray, ndarray]:
    """For the weights of `basis`, across and then down, that best fit the cells' Lucas-Kanade `terms`.

    A cell's vote levels off as its texture passes `most`.
    """
    count, cells = basis.shape
    normal, right = np.empty((2 * count, 2 * count)), np.empty(2 * count)
    votes, ceiling = np.empty(cells, np.float32), float32(most)
    for cell in range(cells):
        votes[cell] = ceiling / (ceiling + terms[0, cell] + terms[2, cell])
    for i in range(count):
        for j in range(count):
            xx = xy = yy = xr = yr = ZERO
            for cell in range(cells):
                one = votes[cell] * basis[i, cell]
                both = one * basis[j, cell]
                xx, xy, yy = xx + both * terms[0, cell], xy + both * terms[1, cell], yy + both * terms[2, cell]
                xr, yr = xr + one * terms[3, cell], yr + one * terms[4, cell]
            normal[i, j], normal[count + i, count + j] = xx, yy
            normal[i, count + j] = normal[count + i, j] = xy
            right[i], right[count + i] = xr, yr
    return normal, right


@kernel
def relax(
    terms: ndarray, flow: ndarray, explained: ndarray, expected: ndarray, stiffness: float, inertia: float, sweeps: int
) -> ndarray:
    """The flow that best fits the Lucas-Kanade `terms` taken at `flow`, its neighbours, and `expected`.

    It answers only for the motion that is left after `explained`.
    """
    _, rows, columns = flow.shape
    pull, prior = float32(stiffness), float32(inertia)
    # Each cell solves a 2x2 system whose only changing part is its neighbours' sum.
    inverse, constant = np.empty((3, rows, columns), np.float32), np.empty_like(flow)
    for y in range(rows):
        for x in range(columns):
            xx, xy, yy = terms[0, y, x], terms[1, y, x], terms[2, y, x]
            dx, dy = flow[0, y, x] - explained[0, y, x], flow[1, y, x] - explained[1, y, x]
            constant[0, y, x] = terms[3, y, x] + xx * dx + xy * dy + prior * expected[0, y, x]
            constant[1, y, x] = terms[4, y, x] + xy * dx + yy * dy + prior * expected[1, y, x]
            xx, yy = xx + FOUR * pull + prior, yy + FOUR * pull + prior
            scale = ONE / (xx * yy - xy * xy)
            inverse[0, y, x], inverse[1, y, x], inverse[2, y, x] = yy * scale, -xy * scale, xx * scale
    out, forces = flow.copy(), np.empty((2, columns), np.float32)
    for _ in range(sweeps):
        for y in range(rows):
            above, below = max(y - 1, 0), min(y + 1, rows - 1)
            for axis in range(2):
                forces[axis, 0] = out[axis, y, 0] + out[axis, y, 1]
                forces[axis, columns - 1] = out[axis, y, columns - 2] + out[axis, y, columns - 1]
                for x in range(columns - 2):
                    forces[axis, x + 1] = out[axis, y, x] + out[axis, y, x + 2]
                for x in range(columns):
                    neighbours = forces[axis, x] + out[axis, above, x] + out[axis, below, x]
                    forces[axis, x] = constant[axis, y, x] + pull * neighbours
            for axis in range(2):
                for x in range(columns):
                    out[axis, y, x] = inverse[axis, y, x] * forces[0, x] + inverse[axis + 1, y, x] * forces[1, x]
    return out
