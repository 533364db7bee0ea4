"""Decoding a live camera's packets, and skipping some when that is too slow."""

from __future__ import annotations

import threading
from collections import deque
from fractions import Fraction
from itertools import count
from typing import Any

import av

from p2uie_edge.io.streams.packets import Packet
from p2uie_edge.io.video.reader import MAX_VIDEO_PIXELS, fraction

MAX_WAIT = 3.0  # seconds; when decoding is this far behind with no key frame to skip to, it skips anyway
MAX_HELD = 32  # packets; no decoder holds a frame back for longer


class PacketQueue:
    """Packets that wait for the decoder. A frame needs those before it, so the place to skip to is a key frame."""

    def __init__(self) -> None:
        self.backlog = 1  # how many may wait before any is skipped
        self.dropped = 0
        self._packets: deque[Packet] = deque()
        self._changed = threading.Condition()

    def __len__(self) -> int:
        return len(self._packets)

    def put(self, packet: Packet) -> None:
        with self._changed:
            waiting = self._packets
            too_late = waiting and packet.arrived - waiting[0].arrived > MAX_WAIT
            if too_late or (packet.key and len(waiting) >= self.backlog):
                self.dropped += len(waiting)
                waiting.clear()
            waiting.append(packet)
            self._changed.notify()

    def get(self, timeout: float) -> Packet | None:
        with self._changed:
            return self._packets.popleft() if self._changed.wait_for(lambda: self._packets, timeout) else None


class LiveDecoder:
    """Starts anew with each connection and each codec."""

    def __init__(self) -> None:
        self.failed = 0  # packets that gave no frame, not counting those before a connection's first
        self.fruitless = 0.0  # seconds for which packets have given none
        self._codec: Any = None
        self._stream: tuple[int, str] | None = None
        self._numbers, self._held = count(), dict[int, Packet]()
        self._started, self._last_frame = False, 0.0

    @property
    def stated_rate(self) -> Fraction:
        """0 if the stream states none."""
        return fraction(self._codec.framerate)

    def _open(self, first: Packet) -> None:
        self._give_up(list(self._held))
        format = first.format
        self._codec = codec = av.CodecContext.create(format.codec, "r")
        codec.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
        codec.thread_type = "SLICE"  # frame threads would each add a frame of delay
        codec.extradata = format.parameter_sets or None
        if format.pixels:
            self._codec.width, self._codec.height, self._codec.pix_fmt = format.width, format.height, format.pixels
        self._stream, self._started, self._last_frame = (first.connection, format.codec), False, first.arrived

    def decode(self, packet: Packet) -> list[tuple[av.VideoFrame, Packet]]:
        """Any frames that come out, each with the packet that held it."""
        if (packet.connection, packet.format.codec) != self._stream:
            self._open(packet)
        data = packet.standalone() if packet.key else packet.data  # its parameter sets may have been skipped
        coded = av.Packet(len(data))  # FFmpeg's own memory, with the padding that its decoders read into
        coded.update(data)
        coded.pts = number = next(self._numbers)
        self._held[number] = packet
        try:
            frames = self._codec.decode(coded)
        except av.FFmpegError:  # packets were lost, or the first key frame has not come yet
            frames = []
        decoded = []
        for frame in frames:
            if origin := self._held.pop(frame.pts, None):
                # Frames come out in the order of their times, so an earlier one never will.
                self._give_up([other for other, held in self._held.items() if (held.time or 0) < (origin.time or 0)])
                self._started, self._last_frame = True, packet.arrived
                decoded.append((frame, origin))
        self._give_up([other for other in self._held if other < number - MAX_HELD])
        self.fruitless = packet.arrived - self._last_frame
        return decoded

    def _give_up(self, numbers: list[int]) -> None:
        for number in numbers:
            del self._held[number]
        if self._started:
            self.failed += len(numbers)
