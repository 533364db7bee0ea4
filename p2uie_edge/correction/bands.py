"""Runs a kernel over a frame's rows on several threads, without numba's own threading layers."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

BAND_PIXELS = 1 << 18  # a smaller band costs more to hand over than it saves


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Bands:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(max(1, threads - 1), "p2uie-apply")

    def run(self, kernel: Callable[[int, int], None], rows: int, pixels: int) -> None:
        count = min(pixels // BAND_PIXELS, rows, 3 * self.threads)
        if count < 2 or self.threads == 1:
            return kernel(0, rows)
        # Threads take bands as they come free, so a core that another node holds delays nothing.
        waiting = iter(range(count))

        def work() -> None:
            for band in waiting:
                kernel(band * rows // count, (band + 1) * rows // count)

        helpers = [self._pool.submit(work) for _ in range(min(count, self.threads) - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
