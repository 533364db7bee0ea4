"""Sharing work between threads: bands of a frame, bounded pipelines and mailboxes."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")
BAND_PIXELS = 1 << 18  # a smaller band costs more to hand over than it saves


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Bands:
    """Runs a kernel over a frame's rows on several threads, without numba's own threading layers."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(max(1, threads - 1), "p2uie-apply")

    def run(self, kernel: Callable[[int, int], None], rows: int, pixels: int) -> None:
        count = min(pixels // BAND_PIXELS, rows, 3 * self.threads)
        if count < 2 or self.threads == 1:
            return kernel(0, rows)
        # Threads take bands as they come free, so a core that another process is using delays nothing.
        waiting = iter(range(count))

        def work() -> None:
            for band in waiting:
                kernel(band * rows // count, (band + 1) * rows // count)

        helpers = [self._pool.submit(work) for _ in range(min(count, self.threads) - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def close(self) -> None:
        self._pool.shutdown()


def ordered_map(function: Callable[[T], R], items: Iterable[T], threads: int, depth: int) -> Generator[R, None, None]:
    """`map` on a pool, at most `depth` items ahead. Closing it waits for the calls under way."""
    pool, pending = ThreadPoolExecutor(threads), deque[Future[R]]()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetch(items: Iterator[T], depth: int = 2) -> Generator[T, None, None]:
    """`items`, none of them None, produced on a thread of their own."""
    results = ordered_map(lambda source: next(source, None), repeat(items), 1, depth)
    try:
        while (item := next(results)) is not None:
            yield item
    finally:
        results.close()


class Mailbox(Generic[T]):
    """Hands items to one worker. When it is full the oldest is dropped."""

    def __init__(self, size: int = 1) -> None:
        self.dropped = 0
        self.size, self.closed = size, False
        self._items: deque[T] = deque()
        self._changed = threading.Condition()

    def put(self, item: T) -> None:
        with self._changed:
            while len(self._items) >= self.size:
                self._items.popleft()
                self.dropped += 1
            self._items.append(item)
            self._changed.notify_all()

    def get(self) -> T | None:
        """None once it is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self.closed)
            return self._items.popleft() if self._items else None

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()
