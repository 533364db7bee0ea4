"""One camera's history, fed with frames of any size and depth."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from p2uie_edge.clock import FrameClock
from p2uie_edge.frames import Luma
from p2uie_edge.temporal import CELL, kernels
from p2uie_edge.temporal.contrast import Evener
from p2uie_edge.temporal.history import History
from p2uie_edge.temporal.images import Pyramid
from p2uie_edge.threads import Bands

WORKING_PIXELS = 500_000  # a larger frame is shrunk by a whole factor
LONGEST_INTERVAL = 0.6  # seconds between frames, past which the history is dropped


class Scene:
    """After `add`, it holds the frame as a working image, and the history that includes it."""

    history: History
    _shape: tuple[int, ...] = ()

    def __init__(self, bands: Bands) -> None:
        self.bands, self._clock = bands, FrameClock()

    def _fit(self, shape: tuple[int, ...]) -> None:
        self._shape, self.factor = shape, math.ceil(math.sqrt(math.prod(shape) / WORKING_PIXELS))
        # How far each of the frame's pixels lies from the centre of the working pixel that covers it.
        self.phases = tuple(np.float32((i + 0.5) / self.factor - 0.5) for i in range(self.factor))
        height, width = (math.ceil(side / self.factor) for side in shape)
        self._size = width, height
        self.working = np.empty([max(3, math.ceil(side / CELL)) * CELL for side in (height, width)], np.float32)

    def add(self, luma: Luma, timestamp: float | None) -> None:
        interval, plane = self._clock.tick(timestamp), luma.plane
        follows = plane.shape == self._shape
        if not follows:
            self._fit(plane.shape)
        reduce = partial(kernels.reduce, plane, self.working, self.phases, 255 / (luma.white - luma.black))
        self.bands.run(reduce, len(self.working), plane.size)
        if follows and interval and interval < LONGEST_INTERVAL:
            self.history.update(Pyramid.of(self.working), interval)
        else:
            self.history = History(Pyramid.of(self.working), self._size)
            self.evener = Evener(self.history)
