"""The loops that judge each pixel and add it to the history."""

from __future__ import annotations

import numpy as np
from numba import float32, uint64
from numpy import ndarray

from p2uie_edge.jit import inline, kernel
from p2uie_edge.temporal.kernels.rows import HALF, ONE, TINY, TWO, ZERO, interpolate_row, ramp, smooth_row

SURPRISE_BLUR = np.float32(1 / 6)  # the share that a pixel gives to each neighbour


@kernel
def surprise(
    change: ndarray, past: ndarray, wide_light: ndarray, wide_noise: ndarray, tolerance: float
) -> tuple[ndarray, ndarray]:
    """`change` less the light's, in standard deviations; and `past`'s squared slope over the noise's variance.

    The first is slightly blurred. On a slope, a misalignment of `tolerance` pixels counts as noise.
    """
    height, width = change.shape
    out, steepness = np.empty_like(change), np.empty_like(change)
    light, noise, slope = np.empty(width, np.float32), np.empty(width, np.float32), np.zeros(width, np.float32)
    sharp, padded = np.empty((3, width), np.float32), np.empty(width + 2, np.float32)
    slack = float32(tolerance**2)
    for y in range(height):
        interpolate_row(wide_light, y, height, light)
        interpolate_row(wide_noise, y, height, noise)
        above, below, row = past[max(y - 1, 0)], past[min(y + 1, height - 1)], past[y]
        for x in range(width - 2):
            across, down = HALF * (row[x + 2] - row[x]), HALF * (below[x + 1] - above[x + 1])
            slope[x + 1] = across * across + down * down
        for x in range(width):
            steepness[y, x] = slope[x] / (noise[x] * noise[x])
        for x in range(width):
            sharp[y % 3, x] = (change[y, x] - light[x]) / np.sqrt(noise[x] * noise[x] + slack * slope[x])
        if y:  # the row above now has both of its neighbours
            smooth_row(sharp[max(y - 2, 0) % 3], sharp[(y - 1) % 3], sharp[y % 3], SURPRISE_BLUR, padded, out[y - 1])
    last = sharp[(height - 1) % 3]
    smooth_row(sharp[(height - 2) % 3], last, last, SURPRISE_BLUR, padded, out[height - 1])
    return out, steepness


@kernel
def dark_changes(
    now: ndarray, change: ndarray, level: ndarray, brightest_past: ndarray, count: ndarray, slack: float
) -> ndarray:
    """The square of each `change` that is something darker than `level` arriving or leaving."""
    out = np.empty_like(now)
    for y in range(now.shape[0]):
        for x in range(now.shape[1]):
            depth = level[y, x] - now[y, x]
            arrived, left = min(-change[y, x], depth), min(change[y, x], depth + change[y, x])
            # Where one has left, what shows was nearby before. A speck that covers something dark is brighter.
            left = ZERO if now[y, x] > brightest_past[y, x] + float32(slack) else left
            moved = max(arrived, left, ZERO)
            out[y, x] = moved * moved if count[y, x] >= HALF else ZERO
    return out


@inline
def _dilate_row(image: ndarray, y: int, padded: ndarray, out: ndarray) -> None:
    """The greatest of the nine pixels round each one of row `y`."""
    height, width = image.shape
    above, below = uint64(max(y - 1, 0)), uint64(min(y + 1, height - 1))
    for x in range(width):
        padded[x + 1] = max(image[above, x], image[y, x], image[below, x])
    padded[0], padded[width + 1] = padded[1], padded[width]
    for x in range(width):
        out[x] = max(padded[x], padded[x + 1], padded[x + 2])


@kernel
def weigh(
    count: ndarray,
    surprises: ndarray,
    steepness: ndarray,
    wide_trust: ndarray,
    limits: tuple[float, ...],
) -> tuple[ndarray, ndarray]:
    """The new frame's share of each pixel, and how surely it is a speck. Updates `count`. See history.Limits."""
    speck_from, darker_from, softness, longest, drift, gentle, patience = limits
    height, width = count.shape
    shares, specks, trust = np.empty_like(count), np.empty_like(count), np.empty(width, np.float32)
    brightest, steepest, padded = np.empty_like(trust), np.empty_like(trust), np.empty(width + 2, np.float32)
    sharpness = ONE / softness
    for y in range(height):
        interpolate_row(wide_trust, y, height, trust)
        _dilate_row(surprises, y, padded, brightest)
        _dilate_row(steepness, y, padded, steepest)
        for x in range(width):
            # A strong speck has a faint rim, so it takes its neighbours with it.
            specks[y, x] = ramp((max(surprises[y, x], brightest[x] - softness) - speck_from) * sharpness)
        for x in range(width):
            darker = ramp((-surprises[y, x] - darker_from) * sharpness)
            count[y, x] = max(count[y, x], ZERO) * trust[x] * (ONE - darker)
        for x in range(width):
            frames, weight = count[y, x], ONE - specks[y, x]
            useful = min(frames, ONE / (ONE / longest + drift * drift * max(steepest[x] - gentle, ZERO)))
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
        interpolate_row(wide_light, y, height, light)
        if y % 2 == 0:
            small = half_size_shares[y // 2]
            for x in range(width // 2):
                shares[2 * x] = shares[2 * x + 1] = small[x]
        for x in range(width):
            relit = past[y, x] + light[x]
            past[y, x] = relit + shares[x] * (now[y, x] - relit)
