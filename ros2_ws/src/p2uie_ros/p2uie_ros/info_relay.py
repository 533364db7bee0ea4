"""Sends each camera_info out with its image.

Exact-time synchronisers keep only 5 to 10 stamps, so a camera_info that runs ahead of a slow model never pairs.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

MAX_WAIT = 0.3  # seconds for an image with the same stamp to arrive
HISTORY = 16  # how many stamps of published messages are remembered


def _stamp(message: Any) -> int:
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


class _Held(NamedTuple):
    info: Any
    stamp: int  # nanoseconds
    since: float


class InfoRelay:
    """A camera_info that shares no image's stamp, such as a latched one, is passed on by itself."""

    def __init__(self, publish: Callable[[Any], None], lossless: bool) -> None:
        self._publish, self._lossless, self._lock = publish, lossless, threading.Lock()
        self._held: deque[_Held] = deque()
        self._in_flight: deque[int] = deque()  # stamps of images that have come in, but not gone out
        self._finished: deque[int] = deque(maxlen=HISTORY)
        self._sent_alone: deque[int] = deque(maxlen=HISTORY)
        self._stamps_match = True  # until a camera_info times out with no image of its stamp

    def add_info(self, info: Any) -> None:
        stamp = _stamp(info)
        with self._lock:
            image_is_in = stamp in self._in_flight
            self._stamps_match |= image_is_in
            if image_is_in or (self._stamps_match and stamp not in self._finished):
                self._held.append(_Held(info, stamp, time.monotonic()))
            else:
                self._send_alone(info)

    def add_image(self, image: Any) -> None:
        with self._lock:
            self._in_flight.append(_stamp(image))
            self._stamps_match |= _stamp(image) in self._sent_alone

    def finish_image(self, image: Any) -> None:
        """It has been published or skipped, and any image that came before it has been dropped."""
        stamp = _stamp(image)
        with self._lock:
            for _ in range(self._in_flight.index(stamp) + 1 if stamp in self._in_flight else 0):
                self._finished.append(self._in_flight.popleft())
            own = next((index for index, held in enumerate(self._held) if held.stamp == stamp), -1)
            for index in range(own + 1):
                held = self._held.popleft()
                if index == own or self._lossless:  # those of dropped images are dropped too
                    self._publish(held.info)

    def release_overdue(self) -> None:
        """Call this several times a second."""
        with self._lock:
            if not self._held or time.monotonic() - self._held[0].since < MAX_WAIT:
                return
            if any(held.stamp in self._in_flight for held in self._held):
                return
            self._stamps_match = False
            while self._held:
                self._send_alone(self._held.popleft().info)

    def _send_alone(self, info: Any) -> None:
        self._sent_alone.append(_stamp(info))
        self._publish(info)
