"""Where a live picture goes: relays and recordings."""

from __future__ import annotations

import io
import socket
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import av
from av.container import OutputContainer

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.addresses import endpoint, is_rtp, redact_url
from p2uie_edge.io.streams.child import Child
from p2uie_edge.io.streams.packets import TICK, Format, Packet
from p2uie_edge.io.streams.publisher import TIMEOUT, publish
from p2uie_edge.io.streams.recording_files import RecordingFiles
from p2uie_edge.io.streams.remuxer import Layout, Remuxer, Template
from p2uie_edge.io.video import CONTAINERS
from p2uie_edge.io.video.pixels import planar
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.io.video.writer import VideoWriter

RELAY_BITRATE = 6_000_000
_CODECS = {"mpegts": ("h264", "hevc"), "mp4": ("h264", "hevc", "mjpeg"), "mov": ("h264", "hevc", "mjpeg")}


class Output(ABC):
    """It opens at the first `write`. After a `write` that raised, the next one opens it anew."""

    kind: str  # "relay", "recording" or "raw"
    backlog: int  # how many frames may wait for it

    def __init__(self, name: str) -> None:
        self.name = name  # safe to show
        self.paths: list[Path] = []  # the files that it has written
        self._attempt = ExitStack()  # what a failure closes

    @abstractmethod
    def _write(self, item: Any) -> bool: ...

    def write(self, item: Any) -> bool:
        """False if it cannot start with this item."""
        try:
            return self._write(item)
        except Exception:
            with suppress(Exception):  # closing fails for the same reason
                self._attempt.close()
            raise

    def close(self) -> None:
        self._attempt.close()


class _Encoding(Output):
    """Takes a Timed. Frames are scaled to the size of the first."""

    def __init__(self, name: str, bitrate: int | None, options: dict[str, str]) -> None:
        super().__init__(name)
        self._options = {"tune": "zerolatency"} | options
        if bitrate:
            self._options |= {"b": str(bitrate), "maxrate": str(bitrate), "bufsize": str(bitrate // 4)}
        self._writer: VideoWriter | None = None

    @abstractmethod
    def _open(self) -> AbstractContextManager[OutputContainer]: ...

    def _encodable(self, first: av.VideoFrame) -> av.VideoFrame:
        return planar(first)

    def _send(self, container: OutputContainer, packets: list[av.Packet[Any]]) -> None:
        container.mux(packets)

    def _write(self, timed: Timed) -> bool:
        if not self._writer:
            self._first, self._rate = self._encodable(timed.frame), 1 / timed.duration
            self._start = timed.time if self.kind == "recording" else 0  # a viewer's clock must go on
            self._container = self._attempt.enter_context(self._open())
            options = self._options | {"g": str(round(self._rate))}
            self._writer = VideoWriter(self._container, self._first, self._rate, TICK, options)
            self._attempt.callback(setattr, self, "_writer", None)
        frame = planar(timed.frame, self._first)
        # With zerolatency every frame comes out at once, so there is never anything to flush.
        self._send(self._container, self._writer.encode(Timed(frame, timed.time - self._start, timed.duration)))
        return True


class _Relay(_Encoding):
    kind, backlog = "relay", 1

    def __init__(self, address: str, bitrate: int | None) -> None:
        super().__init__(redact_url(address), bitrate or RELAY_BITRATE, {"preset": "ultrafast"})

    def _encodable(self, first: av.VideoFrame) -> av.VideoFrame:
        """8-bit 4:2:0, the only H.264 that every viewer plays."""
        return planar(first, av.VideoFrame(max(2, first.width & ~1), max(2, first.height & ~1), "yuv420p"))

    def _write(self, timed: Timed) -> bool:
        # The encoder shares the bitrate out by the frame rate, which some cameras show only after a few frames.
        if self._writer and not Fraction(2, 3) < self._rate * timed.duration < Fraction(3, 2):
            self._attempt.close()
        return super()._write(timed)


class Relay(_Relay):
    """H.264 in RTP, as payload type 96."""

    def __init__(self, address: str, bitrate: int | None = None) -> None:
        super().__init__(address, bitrate)
        self.host, self.port = endpoint(address)
        if not self.host:
            raise P2uieError(f"{self.name}: say which host to send to, as in rtp://192.168.2.1:5600")
        if address.startswith("udp265:"):
            raise P2uieError(f"{self.name}: a relay sends H.264, so its address starts with rtp:// or udp://")

    def _open(self) -> OutputContainer:
        # FFmpeg would look the name up with Python's lock held. IPv4 comes first, since viewers listen on that.
        family, *_, (host, *_) = min(socket.getaddrinfo(self.host, self.port, type=socket.SOCK_DGRAM))
        host = f"[{host}]" if family == socket.AF_INET6 else host
        url = f"rtp://{host}:{self.port}?pkt_size=1200&buffer_size={1 << 22}"
        return av.open(url, "w", "rtp", container_options={"payload_type": "96", "rtpflags": "skip_rtcp"})


class Publisher(_Relay):
    """H.264 to an RTSP server, over TCP."""

    def __init__(self, address: str, bitrate: int | None = None) -> None:
        super().__init__(address, bitrate)
        self._address = address
        self._child: Child | None = None
        with suppress(ValueError):
            if urlsplit(address).hostname:
                return
        raise P2uieError(f"{self.name}: say which server to publish to, as in rtsp://192.168.2.1:8554/enhanced")

    def _open(self) -> OutputContainer:
        return av.open(io.BytesIO(), "w", "h264")  # only to make the encoder: the child has the real one

    def _send(self, container: OutputContainer, packets: list[av.Packet[Any]]) -> None:
        for packet in packets:
            seconds = float((packet.pts or 0) * packet.time_base)
            if problem := self._ask(Packet(bytes(packet), Format("h264"), packet.is_keyframe, seconds, 0)):
                raise P2uieError(problem)

    def _ask(self, packet: Packet) -> str:
        self._child = self._child or Child(publish, self._address)
        with suppress(EOFError, OSError):
            self._child.connection.send(packet)
            if self._child.connection.poll(3 * TIMEOUT):
                return self._child.connection.recv()
        self._disconnect()
        return "the server does not answer"

    def _disconnect(self) -> None:
        if self._child:
            self._child.close()
        self._child = None

    def close(self) -> None:
        self._disconnect()
        super().close()


class Recording(_Encoding):
    kind, backlog = "recording", 15

    def __init__(self, path: str | Path, bitrate: int | None = None, overwrite: bool = False) -> None:
        super().__init__(str(path), bitrate, {})
        self._files = RecordingFiles(str(path), overwrite)
        self.paths = self._files.paths

    def _open(self) -> AbstractContextManager[OutputContainer]:
        return self._files.next_file()

    def close(self) -> None:
        with closing(self._files):
            super().close()


class RawRecording(Output):
    """Takes the camera's own Packets, from a key frame on. A new codec or size starts a new file."""

    kind, backlog = "raw", 90

    def __init__(self, path: str | Path, overwrite: bool = False) -> None:
        super().__init__(str(path))
        self._files = RecordingFiles(str(path), overwrite)
        self.paths = self._files.paths
        self._remuxer: Remuxer | None = None
        self._layout: Layout | None = None
        self._stream: tuple[int, Format] | None = None

    def _write(self, packet: Packet) -> bool:
        if not self._remuxer or (packet.connection, packet.format) != self._stream:
            if template := Template.of(packet):
                if not self._remuxer or template.layout != self._layout:
                    self._start(template)
                self._stream = packet.connection, packet.format
            elif not self._stream or packet.connection != self._stream[0]:
                return False
        if self._remuxer:
            self._remuxer.write(packet)
        return bool(self._remuxer)

    def _start(self, template: Template) -> None:
        self._attempt.close()
        codec = template.layout.codec
        fits = codec in _CODECS.get(CONTAINERS[self._files.suffix], [codec])  # Matroska holds them all
        container = self._attempt.enter_context(self._files.next_file(None if fits else ".mkv"))
        self._remuxer, self._layout = Remuxer(container, template), template.layout
        self._attempt.callback(setattr, self, "_remuxer", None)

    def close(self) -> None:
        with closing(self._files):
            super().close()


def open_output(address: str, bitrate: int | None = None, overwrite: bool = False) -> Output:
    if is_rtp(address):
        return Relay(address, bitrate)
    if address.startswith(("rtsp://", "rtsps://")):
        return Publisher(address, bitrate)
    return Recording(address, bitrate, overwrite)
