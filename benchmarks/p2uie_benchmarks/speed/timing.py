"""Timing methods against each other, and pacing frames as a camera does."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np

from p2uie_benchmarks.machine import sensors

TURNS = 3
CAMERA_HZ = 30
WARM_UP_FRAMES = 15  # denoising loads its code only once it has seen several frames of noise
SLOW_FRAME = 0.5  # seconds; a method whose every frame takes longer is warmed up with two
Method = Callable[[np.ndarray], Any]


@dataclass
class Timing:
    seconds: list[float] = field(default_factory=list)  # of each call
    cpu_seconds: float = 0  # of all the calls, on all threads
    sensors: dict[str, float] = field(default_factory=dict)

    def columns(self) -> dict[str, Any]:
        return {"cpu_ms": round(1e3 * self.cpu_seconds / len(self.seconds), 3), **self.sensors}


def warm_up(method: Method, feed: Iterator[np.ndarray]) -> None:
    times: list[float] = []
    while len(times) < 2 or (len(times) < WARM_UP_FRAMES and min(times) < SLOW_FRAME):
        started = time.perf_counter()
        method(next(feed))
        times.append(time.perf_counter() - started)


def take_turns(methods: list[Method], frames: list[np.ndarray], seconds: float) -> list[Timing]:
    """Times each method for `seconds`. They alternate, so that heat and background load affect them all alike."""
    timings, feeds = [Timing() for _ in methods], [cycle(frames) for _ in methods]
    for method, feed in zip(methods, feeds, strict=True):
        warm_up(method, feed)
    for _ in range(TURNS):
        for method, feed, timing in zip(methods, feeds, timings, strict=True):
            cpu, end = time.process_time(), time.perf_counter() + seconds / TURNS
            while (started := time.perf_counter()) < end:
                method(next(feed))
                timing.seconds.append(time.perf_counter() - started)
            timing.cpu_seconds += time.process_time() - cpu
            timing.sensors = sensors()
    return timings


def camera_clock(count: int) -> Iterator[tuple[int, float]]:
    """The index of each frame and the time, once that frame is due. A caller that falls behind skips none."""
    start = time.perf_counter()
    for index in range(count):
        time.sleep(max(0.0, start + index / CAMERA_HZ - time.perf_counter()))
        yield index, time.perf_counter()
