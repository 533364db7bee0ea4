"""Measures a camera's noise on a few small patches, in a time that does not depend on the frame's size.

One frame gives an upper bound, as fine texture looks like noise. What differs in the next frame, at the place that
the patch has moved to, is the noise itself. Noise is in standard deviations, as a share of white.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from p2uie_edge.temporal.images import quantile

SIDE, ROWS, COLUMNS = 10, 8, 12  # of a patch, in pixels; and of the grid of patches
QUIET = 0.2  # the share of patches, the quietest, that are taken to hold only noise
CORRELATED = 2.5  # the most that noise can be over its grain, as when a codec or demosaicing has smoothed it
FROZEN = 0.2  # of the grain. With less noise than this, the frame only repeats the last.
TRIES = 3  # frames in a row that may be repeats
EVERY = 0.5  # seconds from one look at the grain to the next
DOUBT = 0.93  # for each look: how the grain that proved harmless sinks, so that it is checked again in time


class Noise(NamedTuple):
    sample: float  # of one sample
    blurred: float  # of the sum by which the denoiser judges a change, in the median patch


class Limits(NamedTuple):
    """How large a change may be, and still be noise."""

    # In multiples of a sample's noise:
    light_until: float = 4.0  # a larger change is no evidence of the light
    sample_until: float = 7.0  # one sample that changes this much has no past
    # In multiples of the blurred noise:
    moved_from: float = 2.0  # a pixel starts to lose its past
    moved_until: float = 5.0  # and has lost it all
    area_from: float = 1.3  # the same for the mean over an area, which noise alone makes about 0.8
    area_until: float = 2.4
    # A codec's errors gather on edges, so those may change by more:
    edge_shift: float = 0.9  # as much as a shift of this many pixels would make them,
    edge_error: float = (
        3 / 255
    )  # up to this share of white, less the noise. With more, a sharp scene would lose detail.


def _quiet_spread(patches: np.ndarray, live: np.ndarray, share: float = QUIET) -> float:
    """Each patch's own colour is left out."""
    flat = patches.reshape(len(patches), -1, patches.shape[-1])
    rest = (flat - np.full((1, flat.shape[1]), 1 / flat.shape[1], np.float32) @ flat).reshape(len(flat), -1)
    return (quantile(np.einsum("ij,ij->i", rest, rest)[live], share) / rest.shape[1]) ** 0.5


class _Patches:
    """A grid of patches from one plane, which is (height, width, channels)."""

    def __init__(self, plane: np.ndarray, white: int) -> None:
        self._white = white
        self._corners = _grid(*plane.shape[:2])
        self._pixels = self._cut(plane, self._corners)
        # Black bars and burnt-out highlights have no noise, and say nothing of the rest.
        flat = self._pixels.reshape(ROWS * COLUMNS, -1, plane.shape[2])
        live = (flat[:, 1:] != flat[:, :-1]).any(axis=(1, 2))
        self._live = live if live.mean() > 0.25 else np.ones_like(live)
        # The finest detail, which is mostly noise.
        across = np.diff(self._pixels, axis=2)
        self.grain = _quiet_spread(np.diff(across, axis=1), self._live) / 2

    def _cut(self, plane: np.ndarray, corners: np.ndarray) -> np.ndarray:
        windows = np.lib.stride_tricks.sliding_window_view(plane, (SIDE, SIDE, plane.shape[2]))
        x, y = corners.clip(0, np.array(windows.shape[1::-1]) - 1).T
        return np.multiply(windows[y, x, 0], 1 / self._white, dtype=np.float32)

    def noise(self, plane: np.ndarray, flow: np.ndarray) -> Noise:
        """`plane` is from the next frame, and `flow` is its motion, in shares of the width and height."""
        shifts = cv2.resize(flow, (COLUMNS, ROWS)).reshape(-1, 2) * plane.shape[1::-1]
        change = self._cut(plane, np.rint(self._corners - shifts).astype(int)) - self._pixels
        # What is left of the shift, and any error in it, shows as a multiple of the slopes, and is taken out.
        mean = self._pixels + change / 2
        slopes = np.stack([np.gradient(mean, axis=axis) for axis in (1, 2)], 1).reshape(len(mean), 2, -1)
        change -= change.mean(axis=(1, 2), keepdims=True)
        normal = slopes @ slopes.swapaxes(1, 2) + 1e-9 * np.eye(2, dtype=np.float32)
        parts = np.linalg.solve(normal, slopes @ change.reshape(len(mean), -1, 1))
        change -= (parts.swapaxes(1, 2) @ slopes).reshape(change.shape)
        rows = change.reshape(len(change), SIDE, -1)
        down, taps = (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 4, 3 if plane.shape[2] == 1 else 5
        blurred = np.lib.stride_tricks.sliding_window_view(down, taps, axis=2).sum(axis=3, keepdims=True)
        sample, summed = _quiet_spread(change, self._live) / 2**0.5, _quiet_spread(blurred, self._live, 0.5) / 2**0.5
        # Where the motion was wrong, the scene itself has passed for noise.
        believed = min(CORRELATED * self.grain / (sample + 1e-9), 1)
        return Noise(believed * sample, believed * summed)


@cache
def _grid(height: int, width: int) -> np.ndarray:
    x, y = np.meshgrid((np.arange(COLUMNS) + 0.5) * width / COLUMNS, (np.arange(ROWS) + 0.5) * height / ROWS)
    return np.column_stack([x.ravel(), y.ravel()]).astype(int) - SIDE // 2


class NoiseMeter:
    """For each frame call `finish` if it is `measuring`, then `begin` if it `is_due`.

    The second frame needs the motion, so it is looked at only if the first one's grain says that noise might show.
    """

    def __init__(self, visible: float) -> None:
        self.noise: list[Noise] = []  # of each plane
        self._visible, self._gain = visible, 1.0
        self._harmless = visible / CORRELATED  # grain, after the gain, up to which no noise can show
        self._patches: list[_Patches] = []
        self._wait, self._tries = 0.0, 0

    @property
    def measuring(self) -> bool:
        return bool(self._patches)

    @property
    def revealed(self) -> float:
        """The first plane's noise after the gain."""
        return self._gain * self.noise[0].sample if self.noise else 0.0

    def is_due(self, interval: float) -> bool:
        self._wait -= interval
        return self._wait <= 0

    def begin(self, planes: list[np.ndarray], white: int, gain: float) -> None:
        self._wait, self._gain = EVERY, gain
        self._harmless = max(DOUBT * self._harmless, self._visible / CORRELATED)
        first = _Patches(planes[0], white)
        if gain * first.grain > self._harmless or self.revealed > self._visible:
            self._patches = [first, *(_Patches(plane, white) for plane in planes[1:])]

    def finish(self, planes: list[np.ndarray], flow: np.ndarray) -> None:
        patches, self._patches = self._patches, []
        if not patches:
            return
        noise = [earlier.noise(plane, flow) for earlier, plane in zip(patches, planes, strict=True)]
        self._tries += 1
        if noise[0].sample < FROZEN * patches[0].grain and self._tries < TRIES:
            self._wait = 0
            return
        if self.revealed > self._visible:  # steady figures make a steady picture
            noise = [Noise(*np.mean(pair, axis=0)) for pair in zip(self.noise, noise, strict=True)]
        self.noise, self._tries = noise, 0
        room = self._visible / max(self.revealed, self._visible / 2)  # how much the noise could rise and not show
        self._harmless = self._gain * patches[0].grain * room
