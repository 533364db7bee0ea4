"""The denoiser's loop over a frame, at full size. It holds no GIL.

A row is a run of samples, with its channels interleaved, so one loop serves colour, grey and each plane of YUV.
Levels are int16 from 0 to WHITE, whatever the frame's depth: a vector holds twice as many of those as of floats.
numba widens every integer result, so each step is cast back, or LLVM would use wide lanes.
A `change` is the aligned past less the present.
"""

from __future__ import annotations

import numpy as np
from numba import float32, int16, int32, uint16, uint64
from numpy import ndarray

from p2uie_edge.jit import inline, kernel
from p2uie_edge.temporal.denoise.noise import Limits, Noise

SPARE_BITS = 3  # of 16, for the sign and for sums
WHITE = 0xFFFF >> SPARE_BITS
WHOLE = 0x7FFF  # a share of 1
ROWS, RUN = 16, 64  # a tile's rows and samples. A tile moves as a whole, and a row of tiles is a strip.
SLACK = 2 * RUN  # samples before and after the flat history, so that a tile at the edge can be read whole
AREA = 32  # pixels across, over which a strip's light and its mismatch are averaged; a power of two
MOST_CHANGE, MOST_SUMMED = WHITE // 2, WHOLE // (2 * ROWS)  # so that no sum overflows
DIAGONALS = 5  # about what the two diagonals of `_excuse` add up to, on a slope of one level a pixel
ROUNDING = 2  # levels by which aligning can move a flat area
SHARPENING = 0.1  # offsets the blur of aligning the same detail frame after frame

Weights = tuple[int, int, int]
Edge = tuple[int, int]  # the share of a slope that is excused, and the most


@inline
def _times(value: int, share: int) -> int:
    """`value * share / WHOLE`, rounded down."""
    return int16((int32(int16(value + value)) * int32(share)) >> 16)


@inline
def _size(value: int) -> int:
    return max(int16(value), int16(-value))


@inline
def _clip(value: int, low: int, high: int) -> int:
    return min(max(int16(value), int16(low)), int16(high))


@inline
def _level(code: int, widen: int) -> int:
    return int16(uint16(code * widen) >> SPARE_BITS)


@inline
def _cubic_weights(shift: float) -> Weights:
    """Catmull-Rom's for the first, third and fourth of four samples, at the fractional part of `shift`."""
    t = shift - np.floor(shift)
    sharper = 2 * SHARPENING * t * (1 - t)
    first, third, fourth = t * (t * (2 - t) - 1), t * (1 + t * (4 - 3 * t)), t * t * (t - 1)
    half = WHOLE / 2
    return int16(half * (first - sharper)), int16(half * min(third + sharper, 2)), int16(half * (fourth - sharper))


@inline
def _cubic(samples: ndarray, at: int, step: int, weights: Weights) -> int:
    a, b, c, d = samples[at], samples[at + step], samples[at + step + step], samples[at + step + step + step]
    return int16(b + _times(a - b, weights[0]) + _times(c - b, weights[1]) + _times(d - b, weights[2]) + 1)


@inline
def _align_tile(
    past: ndarray, shape: tuple[int, int, int], x: int, y: int, dx: float, dy: float, across: ndarray, strip: ndarray
) -> None:
    """Fills columns `x` on of the flat `strip` with the tile of `past` that lies (dx, dy) pixels from (x, y).

    The indices are unsigned, which spares the check for negative ones.
    """
    height, length, channels = shape
    left, top, pitch = x + int(np.floor(dx)) * channels, y + int(np.floor(dy)), len(strip) // ROWS
    weights, first = _cubic_weights(dx), SLACK + min(max(left, -RUN), length) - channels
    for row in range(ROWS + 3):
        start, to = uint64(first + min(max(top + row - 1, 0), height - 1) * length), uint64(row * RUN)
        for i in range(uint64(RUN)):
            across[to + i] = _cubic(past, start + i, uint64(channels), weights)
    weights = _cubic_weights(dy)
    for row in range(ROWS):
        start, to = uint64(row * RUN), uint64(row * pitch + x)
        for i in range(uint64(RUN)):
            strip[to + i] = _cubic(across, start + i, uint64(RUN), weights)
    if left < channels or left + RUN + 2 * channels > length or top < 0 or top + ROWS > height:
        for row in range(ROWS):  # what has only just come into view gets a past that matches nothing
            for i in range(RUN):
                if not (0 <= top + row < height and channels <= left + i < length - 2 * channels):
                    strip[row * pitch + x + i] = -WHITE


@inline
def _average_across(values: ndarray, channels: int, padded: ndarray, spare: ndarray) -> None:
    """Replaces each of `values` by its channel's mean over AREA pixels."""
    length, margin, reach = uint64(len(values)), uint64(AREA // 2 * channels), uint64(channels)
    for x in range(length):
        padded[margin + x] = values[x]
    for x in range(margin):
        padded[x], padded[margin + length + x] = values[x], values[length - margin + x]
    while reach <= margin:
        for x in range(length + margin + margin - reach):
            spare[x] = int16(padded[x] + padded[x + reach]) >> 1
        padded, spare, reach = spare, padded, reach + reach
    for x in range(length):
        values[x] = padded[x]


@inline
def _blur_down(changes: ndarray, row: int, rows: int, light: ndarray, out: ndarray) -> None:
    """The row's change less the light's, blurred with the rows next to it. `out` has two more samples at each end."""
    above, below = (
        changes[row - 1 if row else min(1, rows - 1)],
        changes[row + 1 if row + 1 < rows else max(row - 1, 0)],
    )
    here = changes[row]
    for x in range(len(light)):
        out[x + 2] = (int16(int16(above[x] + below[x]) + int16(here[x] + here[x])) >> 2) - light[x]


@inline
def _mismatch(blurred: ndarray, x: int, outer: int) -> int:
    """The size of a sum across: of three pixels in one channel, or of five samples, which hold all three channels."""
    ends = int16(blurred[x] + blurred[x + 4]) & outer
    return _size(int16(int16(blurred[x + 1] + blurred[x + 2]) + int16(blurred[x + 3] + ends)))


@inline
def _excuse(
    frame: ndarray, changes: ndarray, rows: tuple[int, int], channels: int, widen: int, edge: Edge, out: ndarray
) -> None:
    """The mismatch that an edge explains, by the slopes along both diagonals between two `rows`.

    Only a slope that both the present and the past have counts, so a mover's own edges excuse nothing.
    """
    above, below, change_above, change_below = frame[rows[0]], frame[rows[1]], changes[rows[0]], changes[rows[1]]
    middle, right = uint64(channels), uint64(2 * channels)
    for x in range(uint64(len(out)) - right):
        falling = int16(_level(above[x], widen) - _level(below[x + right], widen))
        rising = int16(_level(below[x], widen) - _level(above[x + right], widen))
        fell = int16(falling + int16(change_above[x] - change_below[x + right]))
        rose = int16(rising + int16(change_below[x] - change_above[x + right]))
        slopes = min(int16(_size(falling) + _size(rising)), int16(min(_size(fell), int16(WHITE)) + _size(rose)))
        out[x + middle] = min(_times(slopes, edge[0]), edge[1])


def coding(bits: int, channels: int) -> tuple[np.int16, ...]:
    """Constants for `average`. Were it to work them out itself, LLVM would turn its products into 64-bit shifts."""
    steps = min(bits, 12)  # a sample moves by whole steps of its top 12 bits
    level = 1 << 16 - SPARE_BITS - steps  # of one step
    values = 1 << 16 - bits, 0x8000 // level, level // 2, 1 << bits - steps, WHITE + 1 - level, -(channels > 1)
    return tuple(map(np.int16, values))


def judging(limits: Limits, noise: Noise, channels: int, memory: float) -> tuple[tuple[np.number, ...], ...]:
    """More constants for `average`. `memory` is the past's share where nothing has moved."""
    sample, blurred = (max(WHITE * size, 1.0) for size in noise)
    gone, summed = min(limits.moved_until * blurred, MOST_CHANGE), 5 if channels > 1 else 3
    ramp = max(int(gone * (1 - limits.moved_from / limits.moved_until)), 1)
    as_mismatch = min(gone / (limits.sample_until * sample) / 2, 1)  # of a sample's change, doubled
    pixels = min(limits.light_until * sample, MOST_SUMMED), gone, ramp, WHOLE * as_mismatch
    edge = WHOLE * min(summed * limits.edge_shift / DIAGONALS, 1), summed * max(WHITE * limits.edge_error - sample, 0)
    areas = limits.area_until * blurred, 1 / (limits.area_until - limits.area_from) / blurred, memory * WHOLE / ramp
    return tuple(map(np.int16, pixels)), tuple(map(np.int16, edge)), tuple(map(np.float32, areas))


@kernel
def average(
    frame: ndarray,
    out: ndarray,
    past: ndarray,
    new: ndarray,
    flow: ndarray,
    channels: int,
    codes: tuple[int, ...],
    limits: tuple[tuple[int, ...], Edge, tuple[float, ...]],
    top: int,
    end: int,
) -> None:
    """Strips `top` to `end` of the running average, as levels in `new` and as the frame's own codes in `out`.

    `flow` has each tile's shift in pixels. `codes` are from `coding`, and `limits` from `judging`.
    """
    height, length = frame.shape
    widen, to_steps, half_step, to_codes, white, outer = codes
    (lit, gone, ramp, as_mismatch), edge, (area_until, per_area, full_slope) = limits
    strip, across = np.empty(ROWS * flow.shape[1] * RUN, np.int16), np.empty((ROWS + 3) * RUN, np.int16)
    changes, blurred = strip.reshape(ROWS, -1), np.zeros(length + 4, np.int16)
    light, slope = np.empty(length, np.int16), np.empty(length, np.int16)
    excuses = np.zeros((ROWS // 2, length), np.int16)  # one for each two rows
    padded, spare = np.zeros(length + AREA * channels, np.int16), np.zeros(length + AREA * channels, np.int16)
    for index in range(top, end):
        y, shifts = index * ROWS, flow[index]
        rows = min(ROWS, height - y)
        per_row = int16(WHOLE / rows)
        for tile in range(len(shifts)):
            _align_tile(
                past, (height, length, channels), tile * RUN, y, shifts[tile, 0], shifts[tile, 1], across, strip
            )

        # The lamps move with the camera, so the light in the past is replaced by the present's.
        for x in range(length):
            light[x] = slope[x] = 0
        for row in range(rows):
            now, change = frame[y + row], changes[row]
            for x in range(length):
                change[x] = step = _clip(change[x] - _level(now[x], widen), -MOST_CHANGE, MOST_CHANGE)
                light[x] += step if _size(step) < lit else int16(0)
        _average_across(light, channels, padded, spare)
        for x in range(length):
            light[x] = _times(light[x], per_row)

        for row in range(0, rows if edge[1] else 0, 2):
            around = max(row - 1, 0), min(row + 2, rows - 1)
            _excuse(frame[y:], changes, around, channels, widen, edge, excuses[row // 2])

        # An area that matches its past less well than noise would allow keeps less of it. Four rows tell.
        for quarter in range(4):
            row = (2 * quarter + 1) * rows // 8
            _blur_down(changes, row, rows, light, blurred)
            excuse = excuses[row // 2]
            for x in range(length):
                slope[x] += _clip(_mismatch(blurred, x, outer) - excuse[x], 0, gone)
        _average_across(slope, channels, padded, spare)
        for x in range(length):
            trust = (area_until - float32(0.25) * float32(slope[x])) * per_area
            slope[x] = int32(min(max(trust, float32(0)), float32(1)) * full_slope)

        for row in range(rows):
            _blur_down(changes, row, rows, light, blurred)
            now, change, kept, result = frame[y + row], changes[row], new[SLACK + (y + row) * length :], out[y + row]
            excuse = excuses[row // 2]
            for x in range(length):
                step = int16(change[x] - light[x]) if _size(change[x]) > ROUNDING else int16(0)  # bars stay black
                # A sum can miss a change of colour alone. One sample has about a quarter of a sum's excuse.
                alone = _times(int16(int16(_size(step) - (excuse[x] >> 2)) << 1), as_mismatch)
                mismatch, level = max(int16(_mismatch(blurred, x, outer) - excuse[x]), alone), _level(now[x], widen)
                share = int16(_clip(gone - mismatch, 0, ramp) * slope[x])
                kept[x] = mean = _clip(level + _times(step, share), 0, white)
                result[x] = now[x] + _times(mean - level + half_step, to_steps) * to_codes
