"""From one camera's timestamps to the time between its frames."""

from __future__ import annotations

import math

from p2uie_edge.errors import P2uieError

DEFAULT_INTERVAL = 1 / 30  # seconds, for frames with no timestamp
GAP = 5.0  # seconds without a frame, after which the last one says nothing about the next


class FrameClock:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._time: float | None = None

    def tick(self, timestamp: float | None) -> float | None:
        """Seconds since the last frame. None where a sequence starts: at first, after a gap, or if time runs back."""
        last = self._time
        if timestamp is None:
            self._time = (last or 0.0) + DEFAULT_INTERVAL
        elif math.isfinite(timestamp):
            self._time = timestamp
        else:
            raise P2uieError(f"a timestamp is a number of seconds, not {timestamp}")
        if last is None:
            return None
        if timestamp is None or self._time == last:  # some drivers give every frame the same stamp
            return DEFAULT_INTERVAL
        step = self._time - last
        return step if 0 < step < GAP else None
