"""A camera's frames, over RTSP, RTP or V4L2."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction

import av

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.addresses import endpoint, is_rtp, redact_url
from p2uie_edge.io.files import is_live
from p2uie_edge.io.streams.child import Child
from p2uie_edge.io.streams.decoder import LiveDecoder, PacketQueue
from p2uie_edge.io.streams.packets import NO_DATA, SILENCE, TICK, FramePeriod, LiveClock, Packet
from p2uie_edge.io.streams.receiver import receive
from p2uie_edge.io.video.reader import Timed

POLL = 0.1  # seconds between looks at `stopped`
STALLED, CONNECT = 3.0, 10.0  # seconds that the receiver may hang for, after a frame and otherwise
STALE = 0.5  # seconds; a frame that has waited longer is decoded for the sake of the next, and not shown
log = logging.getLogger(__name__)


@dataclass
class LiveFrame(Timed):
    arrived: float = 0.0  # by time.monotonic()


class Source:
    """Frames for as long as it is not stopped, through any number of drops and errors."""

    def __init__(self, address: str) -> None:
        if not is_live(address):
            raise P2uieError(f"{redact_url(address)}: a live source is rtsp://..., rtp://HOST:PORT or /dev/videoN")
        self.listens_on = endpoint(address) if is_rtp(address) else None
        self._address, self.name = address, redact_url(address)  # only the name may be shown
        self.stopped = threading.Event()
        self.problem = "waiting for the first frame"  # empty while frames arrive
        self.rate = Fraction(30)
        self.on_packet: Callable[[Packet], None] = lambda packet: None  # gets every one, even those not decoded
        self.queue = PacketQueue()
        self._clock, self._period, self._connection = LiveClock(reordered=True), FramePeriod(), 0
        self._decoder = LiveDecoder()
        self.missing = 0  # frames that were lost on the way
        self._stale = 0

    @property
    def lost(self) -> int:
        """Frames that went missing on the way, could not be decoded, or were skipped to keep up."""
        return self.missing + self._decoder.failed + self.queue.dropped + self._stale

    def frames(self) -> Iterator[LiveFrame]:
        """Times are seconds since the first packet, spaced as the camera spaced them."""
        receiver = threading.Thread(target=self._receive_all, name="p2uie-receive", daemon=True)
        receiver.start()
        try:
            while not self.stopped.is_set():
                if packet := self.queue.get(POLL):
                    try:
                        frames = self._decode(packet)
                    except Exception as error:  # such as a codec that FFmpeg lacks
                        self._report(reason(error))
                        continue
                    yield from frames
        finally:
            self.stopped.set()
            receiver.join()

    def _report(self, problem: str) -> None:
        if problem != self.problem and not self.stopped.is_set():
            log.warning("%s: %s; trying again", self.name, problem)
            self.problem = problem

    def _receive_all(self) -> None:
        while not self.stopped.is_set():
            try:
                with closing(Child(receive, self._address)) as child:
                    self._receive(child)
            except Exception as error:
                self._report("the receiver has ended" if isinstance(error, EOFError) else reason(error))
                self.stopped.wait(SILENCE)

    def _receive(self, child: Child) -> None:
        """Returns if the child hangs."""
        heard, patience = time.monotonic(), CONNECT
        while not self.stopped.is_set():
            if child.connection.poll(POLL):
                message = child.connection.recv()
                if isinstance(message, Packet):
                    self._accept(message)
                else:
                    self._report(message)
                heard, patience = time.monotonic(), STALLED if isinstance(message, Packet) else CONNECT
            elif time.monotonic() - heard > patience:
                return self._report(NO_DATA)
            elif time.monotonic() - heard > SILENCE and not self.problem:
                self._report(NO_DATA)

    def _accept(self, packet: Packet) -> None:
        if packet.connection != self._connection:
            self._connection = packet.connection
            self._clock.restart()
        seconds = self._clock.place(packet.time, packet.arrived)
        if self._clock.jumped:
            self._period.restart()
        self.missing += self._period.missing_before(seconds, packet.after_loss)
        if not packet.data:
            self.missing += 1
            return
        packet = replace(packet, time=seconds)
        self.on_packet(packet)
        self.queue.put(packet)

    def _decode(self, packet: Packet) -> list[LiveFrame]:
        stale = time.monotonic() - packet.arrived > STALE
        decoded = self._decoder.decode(packet)
        if stale:
            self._stale += len(decoded)
            return []
        if self._decoder.fruitless > SILENCE:
            self._report("video arrives, but it cannot be decoded; waiting for a key frame")
        return [self._show(frame, origin) for frame, origin in decoded]

    def _show(self, frame: av.VideoFrame, packet: Packet) -> LiveFrame:
        measured = 1 / self._period.seconds if self._period.seconds else packet.format.rate
        rate = self._decoder.stated_rate or Fraction(round(measured))
        self.rate = rate if 1 <= rate <= 240 else self.rate
        if self.problem:
            log.info("%s: receiving %dx%d %s", self.name, frame.width, frame.height, packet.format.codec)
        self.problem = ""
        return LiveFrame(frame, round((packet.time or 0) / TICK) * TICK, 1 / self.rate, arrived=packet.arrived)
