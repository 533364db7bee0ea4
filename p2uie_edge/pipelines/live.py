"""From a live source, through the enhancer, to any number of outputs and listeners. None waits for another."""

from __future__ import annotations

import logging
import statistics
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import av

from p2uie_edge.atomic import real_path
from p2uie_edge.errors import reason
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.io.streams.outputs import Output
from p2uie_edge.io.streams.packets import TICK, LiveClock, Packet
from p2uie_edge.io.streams.sharing import FrameSharer
from p2uie_edge.io.streams.source import Source
from p2uie_edge.io.video.pixels import planar
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.pipelines.video import enhanced
from p2uie_edge.threads import Mailbox

RETRY = 0.5  # seconds between tries of an output that fails
WINDOW = 2.0  # seconds over which the rate and the delay are measured
SHARED_BACKLOG = 3  # frames that may wait for the enhancer when a recording wants them all and a pilot the newest
log = logging.getLogger(__name__)


class FrameSource(Protocol):
    name: str
    rate: Fraction
    problem: str  # empty while frames arrive
    stopped: threading.Event  # `frames` ends soon after this is set

    def frames(self) -> Iterator[Timed]: ...


@dataclass(frozen=True)
class Pictures:
    """One frame, before and after, in planar YUV. Others hold the same frames, so change neither."""

    raw: av.VideoFrame
    enhanced: av.VideoFrame
    time: Fraction  # the source's own
    arrived: float  # by time.monotonic()


@dataclass(frozen=True)
class OutputStatus:
    name: str
    kind: str  # "relay", "recording" or "raw"
    state: str  # "waiting" for its first frame, "writing" or "failing"
    problem: str
    written: int
    dropped: int  # frames that it was too slow for, or that came while it failed
    paths: tuple[Path, ...] = ()  # a recording's files: there is a new one after each failure


@dataclass(frozen=True)
class Status:
    rate: float  # frames a second
    delay: float | None  # median seconds from a frame's arrival until it is enhanced
    frames: int
    dropped: int  # frames that the camera sent and that were not enhanced
    problem: str  # the source's; empty while frames arrive
    since_frame: float | None  # seconds since the last frame; None before the first
    outputs: tuple[OutputStatus, ...]


class _Arrival(NamedTuple):
    timed: Timed
    time: float


class _Timing(NamedTuple):
    finished: float
    delay: float


class _OutputThread:
    def __init__(self, output: Output) -> None:
        self.output, self.mailbox = output, Mailbox[Any](output.backlog)
        self._problem, self._written, self._failed = "", 0, 0
        self._thread = threading.Thread(target=self._run, name="p2uie-output", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        retry_at = 0.0
        while item := self.mailbox.get():
            if time.monotonic() < retry_at:
                self._failed += 1
                continue
            try:
                self._write(item)
            except Exception as error:  # whatever it is, the other outputs go on
                retry_at = time.monotonic() + RETRY if self._problem else 0.0
                self._report(reason(error), "; trying again")
                self._failed += 1
        try:
            self.output.close()
        except Exception as error:
            self._report(reason(error))

    def _write(self, item: Any) -> None:
        output, last_file = self.output, self.output.paths[-1:]
        if not output.write(item):  # it waits for a key frame
            self._failed += 1 if self._written else 0
            return
        if output.paths[-1:] != last_file and output.paths[-1] != real_path(Path(output.name)):
            log.warning("%s: the recording goes on in %s", output.name, output.paths[-1].name)
        elif self._problem:
            log.info("%s: writing again", output.name)
        self._problem, self._written = "", self._written + 1

    def _report(self, problem: str, ending: str = "") -> None:
        if problem != self._problem:
            log.warning("%s: %s%s", self.output.name, problem, ending)
        self._problem = problem

    def status(self) -> OutputStatus:
        state = "failing" if self._problem else "writing" if self._written else "waiting"
        dropped = self.mailbox.dropped + self._failed
        return OutputStatus(
            self.output.name, self.output.kind, state, self._problem, self._written, dropped, tuple(self.output.paths)
        )

    def finish(self) -> None:
        self.mailbox.close()
        self._thread.join()


class LiveSession:
    """Runs from `start` to `close`, and closes its outputs. Any thread may call any method.

    `enhancer` may be replaced while it runs.
    """

    def __init__(
        self, source: FrameSource, enhancer: FailsafeEnhancer, outputs: Iterable[Output] = (), compare: bool = False
    ) -> None:
        self.source, self.enhancer, self._compare = source, enhancer, compare
        self._mailbox = Mailbox[_Arrival]()
        self._lock = threading.Lock()  # for changing the two tuples, which the threads read without it
        self._outputs = tuple(map(_OutputThread, outputs))
        self._listeners: tuple[Mailbox[Pictures], ...] = ()
        self._timings: deque[_Timing] = deque(maxlen=512)
        self._frames, self._bad, self._problem = 0, 0, ""
        self._threads: list[threading.Thread] = []
        self._clock = LiveClock()  # the outputs' times go on, even when a file is paused or wound back
        if isinstance(source, Source):
            source.on_packet = self._record_raw

    def start(self) -> None:
        for work in self._receive, self._enhance_all:
            thread = threading.Thread(target=work, name="p2uie-live", daemon=True)
            thread.start()
            self._threads.append(thread)

    def close(self) -> None:
        self.source.stopped.set()
        for thread in self._threads:
            thread.join()
        self._mailbox.close()
        with self._lock:
            for listener in self._listeners:
                listener.close()
            for worker in self._outputs:
                worker.finish()

    def add(self, output: Output) -> None:
        with self._lock:
            worker = _OutputThread(output)
            self._outputs += (worker,)
            if self._mailbox.closed:
                worker.finish()

    def remove(self, output: Output) -> OutputStatus:
        """Waits until it has written its backlog and closed."""
        with self._lock:
            (worker,) = (worker for worker in self._outputs if worker.output is output)
            self._outputs = tuple(other for other in self._outputs if other is not worker)
        worker.finish()
        return worker.status()

    @contextmanager
    def listen(self) -> Iterator[Mailbox[Pictures]]:
        """A mailbox that holds the newest frame. Its `get` returns None once it or the session is closed."""
        listener = Mailbox[Pictures]()
        with self._lock:
            self._listeners += (listener,)
            if self._mailbox.closed:
                listener.close()
        try:
            yield listener
        finally:
            listener.close()
            with self._lock:
                self._listeners = tuple(other for other in self._listeners if other is not listener)

    def status(self) -> Status:
        now, timings = time.monotonic(), self._timings.copy()
        recent = [timing for timing in timings if now - timing.finished < WINDOW]
        return Status(
            rate=(len(recent) - 0.5) / (now - recent[0].finished) if len(recent) > 1 else 0.0,
            delay=statistics.median(timing.delay for timing in recent) if recent else None,
            frames=self._frames,
            dropped=self._mailbox.dropped + self._bad + getattr(self.source, "lost", 0),
            problem=self._problem or self.source.problem,
            since_frame=now - timings[-1].finished if timings else None,
            outputs=tuple(worker.status() for worker in self._outputs),
        )

    def _report(self, error: Exception) -> None:
        if reason(error) != self._problem:
            log.warning("%s: %s", self.source.name, reason(error))
        self._problem = reason(error)

    def _backlog(self) -> int:
        """A recording can afford some delay, where a pilot cannot."""
        outputs = [worker.output for worker in self._outputs]
        backlog = max((output.backlog for output in outputs if output.kind == "recording"), default=1)
        watched = self._listeners or any(output.kind == "relay" for output in outputs)
        return min(backlog, SHARED_BACKLOG) if watched else backlog

    def _receive(self) -> None:
        with closing(self._mailbox):
            try:
                for timed in self.source.frames():
                    self._mailbox.size = self._backlog()
                    if isinstance(self.source, Source):
                        self.source.queue.backlog = self._mailbox.size
                    self._mailbox.put(_Arrival(timed, getattr(timed, "arrived", None) or time.monotonic()))
            except Exception as error:
                self._report(error)

    def _record_raw(self, packet: Packet) -> None:
        for worker in self._outputs:
            if worker.output.kind == "raw":
                worker.mailbox.put(packet)

    def _enhance_all(self) -> None:
        share = FrameSharer()
        while arrival := self._mailbox.get():
            try:
                self._enhance(arrival.timed, arrival.time, share)
            except Exception as error:  # one bad frame must not stop the session
                self._bad += 1
                self._report(error)

    def _enhance(self, timed: Timed, arrived: float, share: FrameSharer) -> None:
        raw = planar(timed.frame)
        # Enhancing overwrites its frame, unless that is shared. Only a listener needs the camera's own pixels too.
        listeners = list(self._listeners)
        own = Timed(share(raw) if listeners else raw, timed.time, timed.duration)
        result = enhanced(own, lambda frame, seconds: self.enhancer([frame], seconds)[0], self._compare).frame
        now = time.monotonic()
        self._timings.append(_Timing(now, now - arrived))
        self._frames, self._problem = self._frames + 1, ""
        output_time = round(self._clock.place(float(timed.time), arrived) / TICK) * TICK
        for worker in self._outputs:
            if worker.output.kind != "raw":
                worker.mailbox.put(Timed(share(result), output_time, 1 / Fraction(self.source.rate)))
        for listener in listeners:
            listener.put(Pictures(raw, result, timed.time, arrived))
