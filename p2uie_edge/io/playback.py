"""A video or a bag, played at its own pace as a live source. It can be paused, and moved to any position."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.files import footage_kind
from p2uie_edge.io.seekable import Placed, SeekableBag, SeekableVideo
from p2uie_edge.io.streams.packets import TICK
from p2uie_edge.io.video.reader import Timed

LEADS = 0, 2, 20, math.inf  # seconds before a position from which to decode, tried until one has a key frame
LONGEST_GAP = 5.0  # seconds; a longer wait between two frames is cut to this
MOST_LATE = 0.25  # seconds; a machine that falls further behind plays slowly, and does not rush to catch up
POLL = 0.05  # seconds between looks at `stopped`


class Playback:
    """Any thread may call `pause`, `seek` and `repeat`. At the end it pauses, unless it loops."""

    def __init__(self, path: Path, topic: str | None = None, loop: bool = False) -> None:
        kind = footage_kind(path)
        if kind == "photo":
            raise P2uieError(f"{path}: a photo cannot be played; `p2uie enhance --compare` shows it before and after")
        if topic and kind != "bag":
            raise P2uieError(f"{path}: --topic is for bags, and this is a video")
        self.name, self.problem, self.stopped = path.resolve().name, "", threading.Event()
        self._footage = SeekableBag(path, topic, self.stopped) if kind == "bag" else SeekableVideo(path)
        self.rate: Fraction = self._footage.rate
        self.position, self.paused = 0.0, False
        self._loop, self._ended, self._repeat = loop, False, False
        self._target: float | None = 0.0  # the position that was asked for, until its frame is found
        self._changed = threading.Condition()

    @property
    def duration(self) -> float:
        return max(self._footage.duration, self.position)

    @property
    def damage(self) -> str:
        return self._footage.damage

    @property
    def seeking(self) -> bool:
        return self._target is not None

    def pause(self, paused: bool) -> None:
        with self._changed:
            self.paused = paused
            if self._ended and not paused:
                self.seek(0.0)
            self._changed.notify()

    def seek(self, position: float) -> None:
        with self._changed:
            self._target = self.position = min(position, self.duration)
            self._ended = False
            self._changed.notify()

    def repeat(self) -> None:
        """While it is paused, gives the same frame once more, so that a new setting can be seen."""
        with self._changed:
            self._repeat = True
            self._changed.notify()

    def frames(self) -> Iterator[Timed]:
        """Times are seconds on this machine's clock since the start, as a live source's are."""
        started, last = time.monotonic(), -1.0
        for placed, due in self._paced():
            last = max(due - started, last + 0.001)
            yield Timed(self._footage.as_shown(placed.frame), round(last / TICK) * TICK, 1 / self.rate)

    def _paced(self) -> Iterator[tuple[Placed, float]]:
        """Each frame when it is due, with that time."""
        frames: Iterator[Placed] = iter(())
        shown = upcoming = None
        due = time.monotonic()
        while not self.stopped.is_set():
            if (target := self._target) is not None:
                frames = self._from(target)
                upcoming = next(frames, None)
                with self._changed:
                    if self._target == target:
                        self._target = None
                due = time.monotonic()
            elif self.paused or not upcoming:
                if self._wait_in_pause(at_end=not upcoming) and shown:
                    yield shown, time.monotonic()
                due = time.monotonic()
                continue
            elif (wait := due - time.monotonic()) > 0:
                with self._changed:
                    self._changed.wait(min(wait, POLL))
                continue
            if upcoming:
                shown = upcoming
                with self._changed:
                    self.position = self.position if self.seeking else shown.position
                yield shown, due
                upcoming = next(frames, None)
                gap = upcoming.position - shown.position if upcoming else 0
                due = max(due + min(max(gap, 0), LONGEST_GAP), time.monotonic() - MOST_LATE)

    def _wait_in_pause(self, at_end: bool) -> bool:
        """Returns whether the frame is to be repeated."""
        with self._changed:
            if at_end and not self.seeking:
                if self._loop and not self.paused and not self.problem:
                    self.seek(0.0)
                else:
                    self._ended = self.paused = True
            self._changed.wait_for(lambda: self._repeat or self.seeking or not self.paused, POLL)
            repeat, self._repeat = self._repeat, False
            return repeat and self.paused

    def _from(self, position: float) -> Iterator[Placed]:
        """The frames from the one that shows at `position`."""
        position += 0.001  # times are rounded
        try:
            for lead in LEADS:
                start = max(position - lead, 0) if position > 0.001 else 0
                with closing(self._footage.read(start)) as frames:
                    current = next(frames, None)
                    if self.stopped.is_set():
                        return
                    if start and (not current or current.position > position):
                        continue
                    if not current:
                        raise P2uieError(self.damage or "no frame could be decoded")
                    self.problem = ""
                    for placed in frames:
                        if placed.position > position:
                            yield current
                        elif self.stopped.is_set():
                            return
                        current = placed
                    yield current
                    return
        except (P2uieError, OSError, av.FFmpegError) as error:  # the file may be on a drive that was pulled out
            self.problem = reason(error)
