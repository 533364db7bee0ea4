"""Filters for small float32 maps, on which OpenCV and numpy spend longer preparing than working."""

from __future__ import annotations

import numpy as np
from numba import float32, uint64
from numpy import ndarray

from p2uie_edge.jit import inline, kernel
from p2uie_edge.temporal.kernels.rows import HALF, ZERO, interpolate_row, stretch

DOUBLING = np.float32(-0.25), np.float32(0.25)  # the phases of an image enlarged by two


@kernel
def halve(image: ndarray) -> ndarray:
    out = np.empty((image.shape[0] // 2, image.shape[1] // 2), np.float32)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            above = image[2 * y, 2 * x] + image[2 * y, 2 * x + 1]
            out[y, x] = HALF * HALF * (above + image[2 * y + 1, 2 * x] + image[2 * y + 1, 2 * x + 1])
    return out


@kernel
def roughness(image: ndarray) -> float:
    """How far a pixel lies from the mean of the nine round it, on average over one row in eight."""
    rows, total, sums = range(3, len(image) - 2, 8), ZERO, np.empty(image.shape[1], np.float32)
    for y in rows:
        for x in range(len(sums)):
            sums[x] = image[y, x] + image[y + 1, x] + image[y + 2, x]
        for x in range(len(sums) - 2):
            total += abs(image[y + 1, x + 1] - (sums[x] + sums[x + 1] + sums[x + 2]) / float32(9))
    return total / (len(rows) * (len(sums) - 2))


@kernel
def enlarge(image: ndarray, height: int, width: int) -> ndarray:
    """`width` is the image's times a power of two."""
    rows, columns = image.shape
    wide, padded = np.empty((rows, width), np.float32), np.empty(width + 2, np.float32)
    for y in range(rows):
        row, length = wide[y], columns
        for x in range(columns):
            row[x] = image[y, x]
        while length < width:
            stretch(row[:length], DOUBLING, padded, row)
            length *= 2
    if height == rows:
        return wide
    out = np.empty((height, width), np.float32)
    for y in range(height):
        interpolate_row(wide, y, height, out[y])
    return out


@inline
def _pad(image: ndarray, reach: int, slope: float) -> ndarray:
    """With `reach` more pixels on each side. A `slope` of 0 repeats the edges, and 1 carries their slope on."""
    height, width = image.shape
    out, carried = np.empty((height + 2 * reach, width + 2 * reach), np.float32), float32(slope)
    for y in range(-reach, height + reach):
        nearest = min(max(y, 0), height - 1)
        edge, mirror, row = uint64(nearest), uint64(min(max(2 * nearest - y, 0), height - 1)), uint64(y + reach)
        for x in range(width):
            out[row, uint64(reach + x)] = image[edge, x] + carried * (image[edge, x] - image[mirror, x])
        for end, outward in (reach, -1), (reach + width - 1, 1):
            last = out[row, uint64(end)]
            for step in range(1, reach + 1):
                inner = out[row, uint64(end - outward * min(step, width - 1))]
                out[row, uint64(end + outward * step)] = last + carried * (last - inner)
    return out


@inline
def _cropped(flat: ndarray, shape: tuple[int, int], reach: int) -> ndarray:
    """The filters below run over a padded image as one long row, which leaves its padding at the right and bottom."""
    out = np.empty((shape[0] - 2 * reach, shape[1] - 2 * reach), np.float32)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = flat[uint64(y * shape[1] + x)]
    return out


@kernel
def convolve(image: ndarray, taps: ndarray, slope: float) -> ndarray:
    """Down and then across, with symmetric `taps`."""
    reach = len(taps) // 2
    padded = _pad(image, reach, slope)
    source = padded.reshape(-1)
    for stride in padded.shape[1], 1:
        out, centre, weight = (
            np.empty(len(source) - 2 * reach * stride, np.float32),
            source[reach * stride :],
            taps[reach],
        )
        for i in range(len(out)):
            out[i] = weight * centre[i]
        for tap in range(reach):
            before, after, weight = source[tap * stride :], source[(2 * reach - tap) * stride :], taps[tap]
            for i in range(len(out)):
                out[i] += weight * (before[i] + after[i])
        source = out
    return _cropped(source, padded.shape, reach)


@kernel
def median_of_medians(image: ndarray) -> ndarray:
    """Of five pixels down, and then of five such across."""
    padded = _pad(image, 2, 0.0)
    source = padded.reshape(-1)
    for stride in padded.shape[1], 1:
        out = np.empty(len(source) - 4 * stride, np.float32)
        a, b, c, d, e = source, source[stride:], source[2 * stride :], source[3 * stride :], source[4 * stride :]
        for i in range(len(out)):
            # The least and the greatest of four cannot be the median of five.
            f, g = max(min(a[i], b[i]), min(c[i], d[i])), min(max(a[i], b[i]), max(c[i], d[i]))
            out[i] = max(min(f, g), min(max(f, g), e[i]))
        source = out
    return _cropped(source, padded.shape, 2)
