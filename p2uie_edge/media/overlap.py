"""Overlapping work on threads, with a bounded number of results in memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_order(function: Callable[[T], R], items: Iterable[T], threads: int, depth: int) -> Generator[R, None, None]:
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


def ahead(items: Iterator[T], depth: int = 2) -> Generator[T, None, None]:
    """`items`, none of them None, produced on a thread of their own."""
    results = in_order(lambda source: next(source, None), repeat(items), 1, depth)
    try:
        while (item := next(results)) is not None:
            yield item
    finally:
        results.close()
