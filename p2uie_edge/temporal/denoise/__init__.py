"""Takes the noise out of colour video, by averaging each frame with the past along the camera's motion.

Whatever differs from its past by more than noise would is shown as the camera saw it. So a fish stays whole and
leaves no trail, and a cut, a fast turn or a wrong motion costs only the averaging.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache, partial

import cv2
import numpy as np

from p2uie_edge.correction import Correction
from p2uie_edge.frames import Frame, Luma, Packed
from p2uie_edge.temporal import CELL
from p2uie_edge.temporal.denoise import kernels
from p2uie_edge.temporal.denoise.noise import Limits, Noise, NoiseMeter
from p2uie_edge.temporal.images import Pyramid, halve, quantile
from p2uie_edge.temporal.motion import MotionEstimator
from p2uie_edge.temporal.scene import LONGEST_INTERVAL
from p2uie_edge.threads import Bands

VISIBLE = 1.4 / 255, 2.0 / 255  # noise in the enhanced picture, at which averaging starts and is at its longest
LONGEST = 5.0  # frames in the average
MOTION_PIXELS = 65_000  # the most in the image that motion is found on
LEAST_SIDE = 2 * kernels.AREA  # pixels. A smaller frame is left as it is.
LIMITS = Limits()


def _pyramid(luma: Luma) -> Pyramid:
    """Its half-size image has whole cells. Motion reads no level above that."""
    plane, step = luma.plane, CELL // 2
    while plane.size > MOTION_PIXELS and min(plane.shape) > 2:
        plane = halve(plane[: len(plane) // 2 * 2, : plane.shape[1] // 2 * 2])
    height, width = (max(3, round(side / step)) * step for side in plane.shape)
    half = cv2.resize(np.multiply(plane, 255 / (luma.white - luma.black), dtype=np.float32), (width, height))
    return Pyramid(half, half, quarter := halve(half), halve(quarter))


class _Follower:
    """The motion from each frame to the next."""

    def __init__(self, luma: Luma) -> None:
        self._last = _pyramid(luma)
        height, width = (2 * side for side in self._last.half.shape)
        self._estimator, self._size = MotionEstimator((height, width), (width, height)), (width, height)

    def flow(self, luma: Luma, interval: float) -> np.ndarray:
        """(rows, columns, 2): where each cell was in the last frame, in shares of the width and height."""
        now = _pyramid(luma)
        cells, self._last = self._estimator.estimate(now, self._last, interval).cells, now
        return cv2.merge([axis / side for axis, side in zip(cells, self._size, strict=True)])


class _Average:
    """One plane's history."""

    def __init__(self, plane: np.ndarray) -> None:
        self._past, self._spare = (np.zeros(plane.size + 2 * kernels.SLACK, np.int16) for _ in range(2))
        self._frames = 0.0

    def add(
        self, plane: np.ndarray, bits: int, flow: np.ndarray, noise: Noise, longest: float, bands: Bands
    ) -> np.ndarray:
        height, width, channels = plane.shape
        strips, tiles = math.ceil(height / kernels.ROWS), math.ceil(width * channels / kernels.RUN)
        shifts = cv2.resize(flow * np.array([width, height], np.float32), (tiles, strips))
        self._frames = min(self._frames + 1, longest)
        rows, out = np.ascontiguousarray(plane).reshape(height, -1), np.empty(plane.shape, plane.dtype)
        rows.flags.writeable = False  # numba compiles once for each mix of flags
        limits = kernels.judging(LIMITS, noise, channels, memory=1 - 1 / self._frames)
        arrays = rows, out.reshape(height, -1), self._past, self._spare, shifts
        kernel = partial(kernels.average, *arrays, channels, kernels.coding(bits, channels), limits)
        bands.run(kernel, strips, plane.size)
        self._past, self._spare = self._spare, self._past
        return out


def _planes(frame: Frame) -> list[np.ndarray]:
    """Each is (height, width, channels). The fields of interlaced video are apart, as they show different moments."""
    if isinstance(frame, Packed):
        pixels = np.atleast_3d(frame.pixels)
        return [pixels if frame.mask is None else pixels * frame.mask[..., None]]
    fields = 2 if frame.interlaced else 1
    return [plane[field::fields, :, None] for plane in frame.visible() for field in range(fields)]


def _bits(frame: Frame) -> int:
    return 8 * frame.pixels.itemsize if isinstance(frame, Packed) else frame.bits


def _showing(frame: Frame, planes: list[np.ndarray]) -> Frame:
    if isinstance(frame, Packed):
        return replace(frame.showing(planes[0].reshape(frame.pixels.shape)), disposable=True)
    if not frame.interlaced:
        return replace(frame, planes=tuple(plane[..., 0] for plane in planes))
    woven = tuple(np.empty(plane.shape, plane.dtype) for plane in frame.visible())
    for index, field in enumerate(planes):
        woven[index // 2][index % 2 :: 2] = field[..., 0]
    return replace(frame, planes=woven)


def _gain(correction: Correction) -> float:
    """How many times the correction multiplies noise, in the parts of the frame that it lifts the most."""
    gains = np.square(correction.grid[..., :3]) @ np.square(correction.matrix).sum(axis=1)
    return math.sqrt(quantile(gains, 0.75) / 3)


@cache
def _load_kernels(dtype: np.dtype) -> None:
    """At the start of a video, so that no later frame waits for the compiler when the noise rises."""
    plane = np.zeros((LEAST_SIDE, LEAST_SIDE), dtype)
    luma = Packed(plane).luma()
    flow = _Follower(luma).flow(luma, 1)
    _Average(plane[..., None]).add(plane[..., None], 8, flow, Noise(0, 0), 1, Bands(1))


class Denoiser:
    """For one camera. While the noise would not show, it only looks at a few patches now and then."""

    def __init__(self, bands: Bands) -> None:
        self._bands = bands
        self._layout: object = None
        self._restart()

    def _restart(self) -> None:
        self._meter = NoiseMeter(VISIBLE[0])
        self._follower: _Follower | None = None
        self._averages: list[_Average] = []

    @property
    def active(self) -> bool:
        return bool(self._averages)

    def average(self, frame: Frame, interval: float, amount: float) -> Frame:
        """`frame` came `interval` seconds after the last. On clean footage it comes back itself."""
        planes, bits = _planes(frame), _bits(frame)
        layout = [(plane.shape, bits) for plane in planes]
        if layout != self._layout or interval > LONGEST_INTERVAL:
            self._layout = layout
            self._restart()
        if not self._follower:
            return frame
        flow = self._follower.flow(frame.luma(), interval)
        self._meter.finish(planes, flow)
        longest = 1 + amount * (LONGEST - 1) * float(np.interp(self._meter.revealed, VISIBLE, (0, 1)))
        if longest == 1:
            self._follower, self._averages = None, []
            return frame
        self._averages = self._averages or [_Average(plane) for plane in planes]
        each = zip(self._averages, planes, self._meter.noise, strict=True)
        return _showing(frame, [past.add(new, bits, flow, noise, longest, self._bands) for past, new, noise in each])

    def measure(self, frame: Frame, interval: float, correction: Correction) -> None:
        """Call it after `average`, with the same frame. What it finds applies from the next frame on."""
        if self._meter.is_due(interval) and interval <= LONGEST_INTERVAL and min(frame.size) >= LEAST_SIDE:
            planes = _planes(frame)
            _load_kernels(planes[0].dtype)
            self._meter.begin(planes, 2 ** _bits(frame) - 1, _gain(correction))
            if self._meter.measuring and not self._follower:
                self._follower = _Follower(frame.luma())
