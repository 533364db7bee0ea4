"""From one camera's timestamps to the time between its frames."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence

from p2uie_edge.errors import P2uieError

DEFAULT_INTERVAL = 1 / 30  # seconds, for frames with no timestamp
GAP = 5.0  # seconds without a frame, after which a new sequence starts
PER_SECOND = {"milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
MAX_TIMESTAMP = 1e11  # seconds: three thousand years
UNIX_TIMES = 1e9, 4e9  # seconds since 1970, for the years 2001 to 2096
STEADY_STEPS = 5  # how many nearly equal steps in a row are needed to infer their unit
# Steps of milliseconds are as large as the seconds between stills, so only these frame rates count as evidence.
USUAL_RATES = 10, 15, 20, 24, 25, 30, 60


def _is_unix_time(seconds: float) -> bool:
    return UNIX_TIMES[0] < seconds < UNIX_TIMES[1]


def _as_seconds(timestamp: float) -> float:
    if not math.isfinite(timestamp):
        raise P2uieError(f"a timestamp is a number of seconds, not {timestamp}")
    timestamp = float(timestamp)  # numpy's integers would wrap round when they are subtracted
    if abs(timestamp) > MAX_TIMESTAMP:
        units = [f"{unit} since 1970" for unit, count in PER_SECOND.items() if _is_unix_time(timestamp / count)]
        guess = " or ".join([*units, "nanoseconds or microseconds since boot"])
        raise P2uieError(f"timestamps are seconds, but {timestamp:.0f} looks like {guess}: convert it to seconds")
    return timestamp


def _unit_of_steps(steps: Sequence[float], timestamp: float) -> str | None:
    """The unit in which `steps` are a camera's frame period, unless they may be true seconds between stills."""
    if len(steps) < STEADY_STEPS or max(steps) > 1.25 * min(steps):
        return None
    step = sum(steps) / len(steps)
    if step > 4e6:  # up to 250 Hz
        return "nanoseconds"
    if step > 8e3:  # up to 125 Hz. As seconds it is hours, and an interval timer is set to whole minutes.
        return "microseconds" if abs(math.remainder(step, 60)) > 2 else None
    usual = any(math.isclose(1000 / step, rate, rel_tol=0.015) for rate in USUAL_RATES)
    return "milliseconds" if usual and not _is_unix_time(timestamp) else None


class FrameClock:
    """Timestamps in another unit than seconds are refused: each frame would silently start a new sequence."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._time: float | None = None
        self._gaps: deque[float] = deque(maxlen=STEADY_STEPS)  # the latest steps, while every one is a gap

    def tick(self, timestamp: float | None) -> float | None:
        """Seconds since the last frame. None where a sequence starts: at first, after a gap, or if time runs back."""
        last = self._time
        if timestamp is None:
            self._time = (last or 0.0) + DEFAULT_INTERVAL
        else:
            self._time = _as_seconds(timestamp)
        if last is None:
            return None
        if timestamp is None or self._time == last:  # some drivers give every frame the same stamp
            return DEFAULT_INTERVAL
        step = self._time - last
        if step < GAP:
            self._gaps.clear()
            return step if step > 0 else None
        self._gaps.append(step)
        if unit := _unit_of_steps(self._gaps, self._time):
            raise P2uieError(
                f"timestamps are seconds, but these rise by {step:.0f} a frame, which looks like {unit}: divide them "
                f"by {PER_SECOND[unit]:,}, or use still() for photos that really are so far apart"
            )
        return None
