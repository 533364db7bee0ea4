"""A camera's frames before they are decoded, and their times."""

from __future__ import annotations

import statistics
from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

TICK = Fraction(1, 90_000)  # of RTP's video clock
SILENCE = 1.0  # seconds without data, after which a camera counts as lost
NO_DATA = "no data arrives"
MAX_JUMP = 1.0  # seconds; a larger jump in timestamps is a new clock


@dataclass(frozen=True)
class Format:
    codec: str  # FFmpeg's name
    parameter_sets: bytes = b""  # of H.264 or H.265, which a key frame may or may not repeat
    width: int = 0  # these three are for uncompressed frames, which do not state them
    height: int = 0
    pixels: str = ""
    rate: float = 0  # frames a second, where a driver or a server states it


@dataclass(frozen=True)
class Packet:
    """One whole coded frame."""

    data: bytes  # empty if it came too damaged to use
    format: Format
    key: bool  # decoding can start here
    time: float | None  # seconds, by the camera's clock until a Source has put it on its own
    arrived: float  # by time.monotonic()
    connection: int = 0  # changes when the camera restarts or is reopened
    after_loss: bool | None = None  # whether data went missing before it; None where the protocol does not tell

    def standalone(self) -> bytes:
        """The data, with the parameter sets in front if it lacks them."""
        sets = self.format.parameter_sets
        return self.data if self.data.find(sets, 0, len(sets) + 4096) >= 0 else sets + self.data


class LiveClock:
    """Seconds since the first frame, spaced as the timestamps space them, through restarts and jumps.

    Where timestamps are missing, stand still or jump, the times of arrival fill in.
    """

    def __init__(self, reordered: bool = False) -> None:
        self._most_back = MAX_JUMP if reordered else 0.0  # B-frames are sent after frames that they precede
        self._stamp: float | None = None
        self._arrived: float | None = None
        self._offset = self._latest = 0.0
        self.jumped = True  # at the last frame

    def restart(self) -> None:
        self._stamp = None

    def place(self, stamp: float | None, arrived: float) -> float:
        elapsed = 0.0 if self._arrived is None else max(arrived - self._arrived, 0.001)
        step = 0.0 if stamp is None or self._stamp is None else stamp - self._stamp
        self.jumped = not step or not -self._most_back < step < elapsed + MAX_JUMP
        if self.jumped:
            self._offset = self._latest + elapsed - (stamp or 0)
        time = (stamp or 0) + self._offset
        self._stamp, self._arrived, self._latest = stamp, arrived, max(time, self._latest)
        return time


class FramePeriod:
    """Measures a camera's frame period, and by it the frames that never arrived."""

    def __init__(self) -> None:
        self.seconds: float | None = None
        self._times: deque[float] = deque(maxlen=16)

    def restart(self) -> None:
        self._times.clear()

    def missing_before(self, time: float, after_loss: bool | None) -> int:
        before = list(self._times)
        self._times.append(time)
        if len(before) < 4:
            return 0
        ordered = sorted(before)
        self.seconds = max(statistics.median(later - earlier for earlier, later in pairwise(ordered)), 0.001)
        if after_loss is None:
            after_loss = before == ordered  # a gap is a loss, except where B-frames come later to fill it
        return max(0, round((time - ordered[-1]) / self.seconds) - 1) if after_loss else 0
