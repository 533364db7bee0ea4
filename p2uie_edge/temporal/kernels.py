"""The per-pixel loops of motion, history and the tracking picture. Each holds no GIL.

A `wide` argument is a coarse map that has been enlarged across only (`images.widen`).
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import float32, int32
from numpy import ndarray

from p2uie_edge.jit import inline, kernel

_SINGLES: Any = np.array([0, 0.5, 1, 2, 3, 4, 5, 1e-3], np.float32)
ZERO, HALF, ONE, TWO, THREE, FOUR, FIVE, TINY = _SINGLES
RUN_STEP = 8  # pixels between the places where a warp checks its whole-pixel shift


@inline
def _rows_around(count: int, y: int, height: float) -> tuple[int, int, float]:
    """Of `count` rows that span `height`, the two around row `y`, and how far it is from one to the other."""
    position = min(max((y + 0.5) * count / height - 0.5, 0.0), count - 1.0)
    above = int(position)
    return above, min(above + 1, count - 1), float32(position - above)


@inline
def _interpolate_row(wide: ndarray, y: int, height: int, out: ndarray) -> None:
    above, below, down = _rows_around(len(wide), y, height)
    for x in range(len(out)):
        out[x] = wide[above, x] + down * (wide[below, x] - wide[above, x])


@inline
def _ramp(value: float) -> float:
    return min(max(value, ZERO), ONE)


@inline
def _catmull_rom(a: float, b: float, c: float, d: float, t: float) -> float:
    """The cubic through four samples, `t` of the way from `b` to `c`."""
    return b + HALF * t * (c - a + t * (TWO * a - FIVE * b + FOUR * c - d + t * (THREE * (b - c) + d - a)))


@inline
def _run_from(shifts: ndarray, start: int, limit: int) -> tuple[int, int]:
    """The whole-pixel shift at `start`, and where it stops holding. Within such a run the loads are contiguous."""
    whole = np.floor(shifts[min(start + RUN_STEP // 2, len(shifts) - 1)])
    end = start + RUN_STEP
    while end + RUN_STEP // 2 < len(shifts) and abs(shifts[end + RUN_STEP // 2] - whole - HALF) < 0.56:
        end += RUN_STEP
    return min(max(int(whole), -limit), limit), min(end, len(shifts))


@kernel
def warp(image: ndarray, out: ndarray, wide_dx: ndarray, wide_dy: ndarray, repeat_edges: bool) -> None:
    """`image` sampled at (x + dx, y + dy), down and then across. Beyond its edges it repeats them, or is zero."""
    height, width = image.shape
    shifts = np.empty(width, np.float32)
    margin = width + 2
    padded = np.zeros(width + 2 * margin + 1, np.float32)
    for y in range(height):
        _interpolate_row(wide_dy, y, height, shifts)
        start = 0
        while start < width:
            whole, end = _run_from(shifts, start, height)
            row, part = y + whole, shifts[start:end]
            a, b = image[min(max(row - 1, 0), height - 1), start:], image[min(max(row, 0), height - 1), start:]
            c, d = image[min(max(row + 1, 0), height - 1), start:], image[min(max(row + 2, 0), height - 1), start:]
            new = padded[margin + start :]
            kept = ONE if repeat_edges or -0.5 < y + part[0] < height - 0.5 else ZERO
            for x in range(len(part)):
                new[x] = kept * _catmull_rom(a[x], b[x], c[x], d[x], min(max(part[x] - float32(whole), -ONE), TWO))
            start = end
        _interpolate_row(wide_dx, y, height, shifts)
        start = 0
        while start < width:
            whole, end = _run_from(shifts, start, width)
            if repeat_edges:
                padded[margin + start + whole - 1 : margin] = padded[margin]
                padded[margin + width : margin + end + whole + 2] = padded[margin + width - 1]
            old, new, part = padded[margin + start + whole - 1 :], out[y, start:], shifts[start:end]
            for x in range(len(part)):
                fraction = min(max(part[x] - float32(whole), -ONE), TWO)
                new[x] = _catmull_rom(old[x], old[x + 1], old[x + 2], old[x + 3], fraction)
            start = end


@kernel
def lucas_kanade_terms(now: ndarray, past: ndarray, cell: int, outlier: float) -> ndarray:
    """For each cell, the sums of gx², gx·gy, gy², gx·r, gy·r and r², where g is `past`'s gradient and r = now - past.

    A pixel counts for less as its r passes `outlier`.
    """
    height, width = now.shape
    sums, columns = np.empty((6, height // cell, width // cell), np.float32), np.zeros((6, width), np.float32)
    gradient, weighted = np.zeros((3, width), np.float32), np.zeros((3, width), np.float32)
    inverse = float32(1 / outlier**2)
    for y in range(height):
        above, below, row, new = past[max(y - 1, 0)], past[min(y + 1, height - 1)], past[y], now[y]
        for x in range(width - 2):
            gradient[0, x + 1] = HALF * (row[x + 2] - row[x])
        for x in range(width):
            gradient[1, x], gradient[2, x] = HALF * (below[x] - above[x]), new[x] - row[x]
        for x in range(width):
            weighted[2, x] = ONE / (ONE + gradient[2, x] * gradient[2, x] * inverse)
        for axis in range(2):
            for x in range(width):
                weighted[axis, x] = weighted[2, x] * weighted[2, x] * gradient[axis, x]
        for x in range(width):
            weighted[2, x] *= gradient[2, x]
        for term, first, second in (0, 0, 0), (1, 0, 1), (2, 1, 1), (3, 0, 2), (4, 1, 2), (5, 2, 2):
            total, a, b = columns[term], weighted[first], gradient[second]
            for x in range(width):
                total[x] += a[x] * b[x]
        if y % cell == cell - 1:
            for term in range(6):
                total, out = columns[term], sums[term, y // cell]
                length = width
                while length > len(out):  # a cell's side is a power of two, so add neighbours until one is left
                    length //= 2
                    for x in range(length):
                        weighted[0, x] = total[2 * x] + total[2 * x + 1]
                    for x in range(length):
                        total[x] = weighted[0, x]
                for x in range(length):
                    out[x] = total[x]
            columns[:] = 0
    return sums


@kernel
def relax(terms: ndarray, flow: ndarray, expected: ndarray, stiffness: float, inertia: float, sweeps: int) -> ndarray:
    """The flow that best fits the Lucas-Kanade `terms` taken at `flow`, its neighbours, and `expected`."""
    _, rows, columns = flow.shape
    pull, prior = float32(stiffness), float32(inertia)
    # Each cell solves a 2x2 system whose only changing part is its neighbours' sum.
    inverse, constant = np.empty((3, rows, columns), np.float32), np.empty_like(flow)
    for y in range(rows):
        for x in range(columns):
            xx, xy, yy = terms[0, y, x], terms[1, y, x], terms[2, y, x]
            constant[0, y, x] = terms[3, y, x] + xx * flow[0, y, x] + xy * flow[1, y, x] + prior * expected[0, y, x]
            constant[1, y, x] = terms[4, y, x] + xy * flow[0, y, x] + yy * flow[1, y, x] + prior * expected[1, y, x]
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


@kernel
def surprise(
    change: ndarray, past: ndarray, wide_light: ndarray, wide_noise: ndarray, tolerance: float
) -> tuple[ndarray, ndarray]:
    """`change` less the light's, in standard deviations; and `past`'s squared slope over the noise's variance.

    On a slope, a misalignment of `tolerance` pixels counts as noise.
    """
    height, width = change.shape
    out, steepness = np.empty_like(change), np.empty_like(change)
    light, noise, slope = np.empty(width, np.float32), np.empty(width, np.float32), np.zeros(width, np.float32)
    slack = float32(tolerance**2)
    for y in range(height):
        _interpolate_row(wide_light, y, height, light)
        _interpolate_row(wide_noise, y, height, noise)
        above, below, row = past[max(y - 1, 0)], past[min(y + 1, height - 1)], past[y]
        for x in range(width - 2):
            across, down = HALF * (row[x + 2] - row[x]), HALF * (below[x + 1] - above[x + 1])
            slope[x + 1] = across * across + down * down
        for x in range(width):
            steepness[y, x] = slope[x] / (noise[x] * noise[x])
        for x in range(width):
            out[y, x] = (change[y, x] - light[x]) / np.sqrt(noise[x] * noise[x] + slack * slope[x])
    return out, steepness


@kernel
def weigh(
    count: ndarray,
    surprises: ndarray,
    brightest_near: ndarray,
    steepness: ndarray,
    wide_trust: ndarray,
    limits: tuple[float, ...],
) -> tuple[ndarray, ndarray]:
    """The new frame's share of each pixel, and how surely it is a speck. Updates `count`. See history.Limits."""
    speck_from, darker_from, softness, longest, drift, gentle, patience = limits
    height, width = count.shape
    shares, specks, trust = np.empty_like(count), np.empty_like(count), np.empty(width, np.float32)
    sharpness = ONE / softness
    for y in range(height):
        _interpolate_row(wide_trust, y, height, trust)
        for x in range(width):
            # A strong speck has a faint rim, so it takes its neighbours with it.
            specks[y, x] = _ramp((max(surprises[y, x], brightest_near[y, x] - softness) - speck_from) * sharpness)
        for x in range(width):
            darker = _ramp((-surprises[y, x] - darker_from) * sharpness)
            count[y, x] = max(count[y, x], ZERO) * trust[x] * (ONE - darker)
        for x in range(width):
            frames, weight = count[y, x], ONE - specks[y, x]
            useful = min(frames, ONE / (ONE / longest + drift * drift * max(steepness[y, x] - gentle, ZERO)))
            share = max(weight / (weight + useful + TINY), ONE - TWO * frames)
            shares[y, x] = share
            count[y, x] = max(weight * (useful + ONE) + specks[y, x] * frames * patience, share)
    return shares, specks


@kernel
def blend(past: ndarray, now: ndarray, wide_light: ndarray, half_size_shares: ndarray) -> None:
    """Relights `past`, and moves it toward `now`."""
    height, width = past.shape
    light, shares = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        _interpolate_row(wide_light, y, height, light)
        if y % 2 == 0:
            small = half_size_shares[y // 2]
            for x in range(width // 2):
                shares[2 * x] = shares[2 * x + 1] = small[x]
        for x in range(width):
            relit = past[y, x] + light[x]
            past[y, x] = relit + shares[x] * (now[y, x] - relit)


@kernel
def reduce(plane: ndarray, out: ndarray, phases: tuple[float, ...], scale: float, top: int, end: int) -> None:
    """Rows `top` to `end` of `plane` shrunk by `len(phases)` and scaled, with its edges repeated to fill `out`.

    The factor comes as a tuple's length so that it is a constant to the compiler.
    """
    factor, (height, width) = len(phases), plane.shape
    sums, weight = np.empty(out.shape[1] * factor, np.float32), float32(scale / factor**2)
    for y in range(top, end):
        sums[:] = 0
        for i in range(factor):
            row = plane[min(y * factor + i, height - 1)]
            for x in range(width):
                sums[x] += float32(row[x])
        sums[width:] = sums[width - 1]
        for x in range(out.shape[1]):
            total = ZERO
            for i in range(factor):
                total += sums[factor * x + i]
            out[y, x] = total * weight


@kernel
def tone(
    levels: ndarray, now: ndarray, wide_light: ndarray, wide_gain: ndarray, wide_fine: ndarray, middle: float
) -> None:
    """Turns the history's `levels` into offsets, and the shrunken frame `now` into slopes, both in place.

    With them, `compose` gives `middle + gain * (levels - light + fine * (frame - now))`.
    """
    height, width = levels.shape
    light, gain, fine = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    grey = float32(middle)
    for y in range(height):
        _interpolate_row(wide_light, y, height, light)
        _interpolate_row(wide_gain, y, height, gain)
        _interpolate_row(wide_fine, y, height, fine)
        for x in range(width):
            levels[y, x] = grey + gain[x] * (levels[y, x] - light[x] - fine[x] * now[y, x])
        for x in range(width):
            now[y, x] = gain[x] * fine[x]


@inline
def _stretch(row: ndarray, phases: tuple[float, ...], padded: ndarray, out: ndarray) -> None:
    """`row` enlarged by `len(phases)`. Each phase is how far an output pixel lies from its source's centre."""
    for x in range(len(row)):
        padded[x + 1] = row[x]
    padded[0], padded[len(row) + 1] = row[0], row[len(row) - 1]
    for x in range(len(row)):
        left, middle, right = padded[x], padded[x + 1], padded[x + 2]
        for i in range(len(phases)):
            step = max(phases[i], ZERO) * (right - middle) + max(-phases[i], ZERO) * (left - middle)
            out[len(phases) * x + i] = middle + step


@kernel
def compose(
    plane: ndarray,
    out: ndarray,
    slopes: ndarray,
    offsets: ndarray,
    phases: tuple[float, ...],
    levels: tuple[float, float, float],
    top: int,
    end: int,
) -> None:
    """Rows `top` to `end` of `slopes * plane + offsets`, both enlarged to the plane's size.

    `levels` are the codes of black and white, and the strength.
    """
    black, white, strength = levels
    factor, (rows, columns) = len(phases), slopes.shape
    scale, padded = (white - black) / float32(255), np.empty(columns + 2, np.float32)
    # Two source rows are kept stretched, the even one in slot 0 and the odd one in slot 1.
    wide, held = np.empty((2, 2, columns * factor), np.float32), np.full(2, -1)
    for y in range(top, end):
        above, below, down = _rows_around(rows, y, rows * factor)
        for source in above, below:
            if held[source % 2] != source:
                _stretch(slopes[source], phases, padded, wide[0, source % 2])
                _stretch(offsets[source], phases, padded, wide[1, source % 2])
                held[source % 2] = source
        a, b, c, d = wide[0, above % 2], wide[0, below % 2], wide[1, above % 2], wide[1, below % 2]
        row, new = plane[y], out[y]
        for x in range(len(new)):
            code = float32(row[x])
            wanted = (a[x] + down * (b[x] - a[x])) * code + (c[x] + down * (d[x] - c[x])) * scale + black
            new[x] = int32(code + strength * (min(max(wanted, black), white) - code) + HALF)
