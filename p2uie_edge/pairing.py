"""Pairs the frames of two cameras by time, whether they share a trigger or run free."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Generic, TypeVar

T = TypeVar("T")
LEFT, RIGHT = 0, 1
TOLERANCE = 0.01  # seconds between the stamps of a synchronised pair
MAX_WAIT = 0.5  # seconds for which a frame waits for its partner
MAX_WAITING = 64  # frames of one eye
HISTORY = 9  # frames used to estimate a period or an offset


@dataclass(frozen=True)
class Pair(Generic[T]):
    """Two frames, or one that has no partner."""

    left: T | None
    right: T | None
    time: float  # seconds, on one clock for both eyes: the timestamp for Stereo
    orphan: bool = False  # a synchronised rig lost the partner. Live output drops it, so that frames drop in pairs.


@dataclass(frozen=True)
class _Waiting(Generic[T]):
    stamp: float
    item: T


class _Eye(Generic[T]):
    def __init__(self) -> None:
        self.waiting: deque[_Waiting[T]] = deque()
        self.stamps, self.arrivals = deque[float](maxlen=HISTORY), deque[float](maxlen=HISTORY)
        self.period: float | None = None
        self.clock_offset = 0.0  # how far its clock is ahead of the left eye's
        self.absent = False  # its frames have stopped, so the other eye does not wait for them
        self._header_stamp: float | None = None
        self._repeats = 0

    @property
    def unstamped(self) -> bool:
        """Its driver leaves the stamp at zero, or at some other constant."""
        return self._repeats >= 2

    def usable_stamp(self, stamp: float, arrival: float) -> float:
        self._repeats = self._repeats + 1 if stamp == self._header_stamp else 0
        self._header_stamp = stamp
        return arrival if self.unstamped else stamp

    def record(self, stamp: float, arrival: float) -> None:
        self.stamps.append(stamp)
        self.arrivals.append(arrival)
        intervals = sorted(new - old for old, new in pairwise(self.stamps) if new > old)
        if len(intervals) >= 3:
            self.period = intervals[len(intervals) // 4]  # lost frames only ever lengthen an interval

    def time(self, index: int = 0) -> float:
        """Of a waiting frame, on the left eye's clock."""
        return self.waiting[index].stamp - self.clock_offset

    @property
    def latest(self) -> float:
        return self.stamps[-1] - self.clock_offset


class Pairer(Generic[T]):
    """Every frame that is pushed comes out once, in its eye's order: with its nearest partner, or alone.

    A pair comes out as soon as its second frame is in. Cameras with different clocks, or with no stamps, are paired by
    when their frames arrive.
    """

    def __init__(self, tolerance: float = TOLERANCE) -> None:
        self.tolerance = tolerance
        self._eyes: tuple[_Eye[T], _Eye[T]] = _Eye(), _Eye()
        self._offsets = deque[float](maxlen=HISTORY)
        self._last_paired: float | None = None  # or the time of the first frame, until there is a pair
        self._last_time = float("-inf")

    @property
    def offset(self) -> float | None:
        """Right stamp minus left, in seconds: the median of the latest pairs. None until there is a pair."""
        return median(self._offsets) if self._offsets else None

    @property
    def synchronised(self) -> bool:
        """Whether the cameras seem to share a trigger, which is assumed until their frames show otherwise."""
        left, right = self._eyes
        worst = max(map(abs, self._offsets), default=0.0)
        if left.unstamped or right.unstamped or worst > self.tolerance + 1e-6:
            return False
        return not (worst and left.period and right.period) or 0.8 < left.period / right.period < 1.25

    def push(self, eye: int, stamp: float, item: T, arrival: float) -> list[Pair[T]]:
        """Returns the pairs that are now ready, oldest first.

        `stamp` is the header's, in seconds, even if it is zero. `arrival` is when the frame came, on any one clock for
        both eyes, such as time.monotonic() or a bag's log time.
        """
        this, other, ready = self._eyes[eye], self._eyes[1 - eye], []
        was_unstamped, stamp = this.unstamped, this.usable_stamp(stamp, arrival)
        if this.stamps and (stamp < this.stamps[-1] or this.unstamped != was_unstamped):
            # Time has jumped, as when a bag loops, so the frames that were waiting will never pair.
            ready += self._release_all(eye)
            if other.waiting and other.time() > stamp - this.clock_offset + MAX_WAIT:
                ready += self._release_all(1 - eye)
            this.stamps.clear()
            this.arrivals.clear()
        this.record(stamp, arrival)
        this.waiting.append(_Waiting(stamp, item))
        self._compare_clocks()
        if self._last_paired is None:
            self._last_paired = this.latest
        if not other.stamps or this.latest >= other.latest - self._max_wait:
            this.absent = False
        ready += self._match()
        if this.waiting and (this.latest - this.time() > self._max_wait or len(this.waiting) > MAX_WAITING):
            other.absent = True
        while this.waiting and (other.absent or self._no_partner_expected(this, other)):
            ready.append(self._release(eye, may_drop=False))
        return ready

    def flush(self) -> list[Pair[T]]:
        """Releases the frames that are still waiting, at the end of a recording."""
        ready = self._match(final=True)
        return ready + self._release_all(LEFT) + self._release_all(RIGHT)

    @property
    def _period(self) -> float | None:
        """Of the faster camera."""
        return min((eye.period for eye in self._eyes if eye.period), default=None)

    @property
    def _max_wait(self) -> float:
        return max(MAX_WAIT, 1.5 * (self._period or 0))

    def _compare_clocks(self) -> None:
        """Frames that arrive together, but whose stamps are far apart, were stamped by different clocks."""
        left, right = self._eyes
        if min(len(left.stamps), len(right.stamps)) < 3:
            return
        together = left.arrivals[0] < right.arrivals[-1] and right.arrivals[0] < left.arrivals[-1]
        apart = max(left.stamps[0] - right.latest, right.stamps[0] - right.clock_offset - left.latest) > MAX_WAIT
        if together and apart:
            ahead = [median(s - a for s, a in zip(eye.stamps, eye.arrivals, strict=True)) for eye in self._eyes]
            clock_offset = ahead[RIGHT] - ahead[LEFT]
            right.clock_offset = clock_offset if abs(clock_offset) > MAX_WAIT else 0.0

    def _match(self, final: bool = False) -> list[Pair[T]]:
        (left, right), period, ready = self._eyes, self._period, []
        # No later frame can be nearer than half a period. A whole period away is the next exposure, never a partner.
        max_gap = max(0.51 * period, min(self.tolerance, 0.75 * period)) if period else self.tolerance
        while left.waiting and right.waiting:
            eye = LEFT if left.time() <= right.time() else RIGHT
            earlier, later = self._eyes[eye], self._eyes[1 - eye]
            gap = later.time() - earlier.time()
            if not period and not final and not self._any_within_tolerance():
                break  # the first few frames wait until the frame rate is known
            if gap > max_gap or (len(earlier.waiting) > 1 and abs(earlier.time(1) - later.time()) < gap):
                ready.append(self._release(eye))
                continue
            first, second = left.waiting.popleft(), right.waiting.popleft()
            self._offsets.append(second.stamp - first.stamp)
            self._last_paired = first.stamp
            ready.append(Pair(first.item, second.item, self._monotonic(first.stamp)))
        return ready

    def _any_within_tolerance(self) -> bool:
        left, right = ([eye.time(index) for index in range(len(eye.waiting))] for eye in self._eyes)
        return any(abs(first - second) <= self.tolerance for first in left for second in right)

    def _no_partner_expected(self, this: _Eye[T], other: _Eye[T]) -> bool:
        """Whether a slower camera's next frame will be nearer to a later frame of ours, so that waiting is no use."""
        if self.synchronised or other.waiting or not this.period or not other.period:
            return False
        return this.time() + this.period < other.latest + other.period

    def _release(self, eye: int, may_drop: bool = True) -> Pair[T]:
        time, item = self._eyes[eye].time(), self._eyes[eye].waiting.popleft().item
        pairs_are_flowing = self._last_paired is not None and abs(time - self._last_paired) <= self._max_wait
        orphan = may_drop and pairs_are_flowing and self.synchronised
        left, right = (item, None) if eye == LEFT else (None, item)
        return Pair(left, right, self._monotonic(time), orphan)

    def _release_all(self, eye: int) -> list[Pair[T]]:
        return [self._release(eye) for _ in range(len(self._eyes[eye].waiting))]

    def _monotonic(self, time: float) -> float:
        """A small step back, from one eye's frame to the other's, must not look like a jump in time."""
        if not 0 < self._last_time - time < self._max_wait:
            self._last_time = time
        return self._last_time
