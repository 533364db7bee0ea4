"""Receiving RTP (RFC 3550) on one UDP port.

FFmpeg would also take the next port, must be told the codec, and holds each frame until the next one begins.
Here a frame is passed on at its last packet, which the sender marks.
"""

from __future__ import annotations

import errno
import ipaddress
import socket
import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.addresses import endpoint
from p2uie_edge.io.streams.packets import NO_DATA, SILENCE, TICK, Packet
from p2uie_edge.io.streams.payloads import Depayloader

REORDERING = 0.03  # seconds to wait for a packet that others have overtaken
TAKEOVER = 0.25  # seconds of silence from one sender, after which another is heard
MAX_FRAME_PACKETS = 20_000
RECEIVE_BUFFER = 1 << 23  # bytes; a key frame comes in one burst
NOT_VIDEO = "data arrives, but it is not H.264, H.265 or JPEG in RTP"
_HEADER = struct.Struct("!BBHII")
_JPEG_TYPE, _FIRST_DYNAMIC_TYPE = 26, 96


@dataclass(frozen=True)
class RtpPacket:
    sender: int
    sequence: int
    timestamp: int
    marker: bool
    payload: bytes
    arrived: float


def parse(data: bytes, arrived: float) -> RtpPacket | None:
    """None for anything but RTP that may be video."""
    if len(data) <= _HEADER.size:
        return None
    flags, kind, sequence, timestamp, sender = _HEADER.unpack_from(data)
    if flags >> 6 != 2 or not (kind & 127 == _JPEG_TYPE or kind & 127 >= _FIRST_DYNAMIC_TYPE):
        return None
    start = _HEADER.size + 4 * (flags & 15)  # after the contributing sources
    if flags & 0x10:  # a header extension
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4], "big")
    padding = data[-1] if flags & 0x20 else 0
    return RtpPacket(sender, sequence, timestamp, kind > 127, data[start : max(0, len(data) - padding)], arrived)


class Assembler:
    """Puts one sender's packets in order, and joins them into frames."""

    def __init__(self, first: RtpPacket) -> None:
        self._sender, self._next, self.heard = first.sender, first.sequence, first.arrived
        self._early: dict[int, RtpPacket] = {}  # by sequence number, in the order of arrival
        self._payloads: list[bytes | None] = []  # of the frame under way; None stands for lost packets
        self._timestamp, self._ticks = first.timestamp, 0
        self._depayloader, self._loss = Depayloader(), False

    def _ahead(self, sequence: int) -> int:
        return (sequence - self._next) & 0xFFFF

    def accept(self, packet: RtpPacket) -> bool:
        """False if it is another sender's, a repeat or too late."""
        if packet.sender != self._sender or self._ahead(packet.sequence) >= 0x8000:
            return False
        self._early[packet.sequence], self.heard = packet, packet.arrived
        return True

    def frames(self, now: float) -> Iterator[Packet]:
        while self._early:
            gap = self._next not in self._early
            if gap:
                if now - next(iter(self._early.values())).arrived < REORDERING:
                    return
                self._next = min(self._early, key=self._ahead)
                if self._payloads:
                    self._payloads.append(None)
            packet = self._early.pop(self._next)
            self._next = (self._next + 1) & 0xFFFF
            if packet.timestamp != self._timestamp:  # the marked packet was lost, or the sender marks none
                yield from self._finish(now)
                self._ticks += (packet.timestamp - self._timestamp + 2**31) % 2**32 - 2**31
                self._timestamp = packet.timestamp
            self._loss |= gap
            if packet.payload:
                self._payloads.append(packet.payload)
            if packet.marker or len(self._payloads) > MAX_FRAME_PACKETS:
                yield from self._finish(now)

    def _finish(self, now: float) -> Iterator[Packet]:
        payloads, self._payloads = self._payloads, []
        if payloads and (frame := self._depayloader.join(payloads)):
            yield Packet(frame.data, frame.format, frame.key, float(self._ticks * TICK), now, after_loss=self._loss)
            self._loss = False


def _bind(receiver: socket.socket, host: str, port: int) -> None:
    # Not shared with SO_REUSEADDR: of two programs on a port, only one would get the packets.
    try:
        receiver.bind((host, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            hint = " (QGroundControl listens there until its video port is changed)" if port == 5600 else ""
            raise P2uieError(f"UDP port {port} is in use by another program{hint}") from None
        if error.errno == errno.EADDRNOTAVAIL:
            raise P2uieError(f"{host} is not an address of this machine; rtp://:{port} listens on all") from None
        raise
    bound = ipaddress.ip_address(receiver.getsockname()[0])
    if bound.version == 4 and bound.is_multicast:
        receiver.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, bound.packed + bytes(4))


def read(address: str) -> Iterator[Packet | str | None]:
    """Frames; each second without one, the reason; and None before a new sender's. The port is held throughout."""
    host, port = endpoint(address)
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
        _bind(receiver, host, port)
        receiver.settimeout(REORDERING)
        assembler: Assembler | None = None
        reported, problem = time.monotonic(), NO_DATA
        while True:
            try:
                data = receiver.recv(1 << 16)
            except TimeoutError:
                data = b""
            now = time.monotonic()
            if data:
                problem = NOT_VIDEO
            packet = parse(data, now)
            if packet and not (assembler and (assembler.accept(packet) or now - assembler.heard < TAKEOVER)):
                assembler = Assembler(packet)
                assembler.accept(packet)
                yield None
            for frame in assembler.frames(now) if assembler else ():
                reported, problem = now, NO_DATA
                yield frame
            if now - reported > SILENCE:
                yield problem
                reported, problem = now, NO_DATA
