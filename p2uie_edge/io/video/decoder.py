"""Decodes one camera's track, and notices frames that are missing or damaged."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import av
from av.codec.context import Flags

from p2uie_edge.io.video.damage import is_damaged

UNDECODABLE, DAMAGED = "some frames could not be decoded", "some frames are damaged"
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own ignore WebM's alpha


class Decoder:
    def __init__(self, stream: av.VideoStream, threads: str = "AUTO") -> None:
        self.stream, self.codec = stream, stream.codec_context
        self.damage = ""
        self.corrupt_packets = 0  # by the container's account
        self.packets = 0
        if self.codec.name in _ALPHA_DECODERS and "alpha_mode" in map(str.lower, stream.metadata):
            self.codec = av.CodecContext.create(_ALPHA_DECODERS[self.codec.name], "r")  # type: ignore[assignment]
        if not self.codec.is_open:
            self.codec.thread_type = threads  # type: ignore[assignment]
        self._joining = False  # it began between key frames, as a captured stream does, and has given no frame yet
        self._previous_key = self._latest_key = 0  # packet numbers
        self._owed: dict[int, int] = {}  # time of a frame that has not come out: the packet to decode it from
        self._last_time: int | None = None

    def decode(self, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        """None drains the decoder."""
        if packet is not None:
            self._note(packet)
        try:
            frames = self.codec.decode(packet)
        except av.FFmpegError:
            if not self._joining:
                self.damage = UNDECODABLE
            return []
        for frame in frames:
            self._joining = False
            if frame.is_corrupt:
                self.damage = DAMAGED
            if frame.pts is not None:
                self._last_time = frame.pts
                self._owed.pop(frame.pts, None)
        return frames

    def _note(self, packet: av.Packet[Any]) -> None:
        if not self.packets:
            self._joining = not packet.is_keyframe
            if self.codec.name == "hevc" and packet.is_keyframe:
                self.codec.flags |= Flags.output_corrupt  # or it drops every frame up to the next key frame, unasked
        if packet.is_keyframe:
            self._previous_key, self._latest_key = self._latest_key, self.packets
        if packet.pts is not None and not packet.is_discard:
            self._owed[packet.pts] = self._previous_key  # a frame may refer back past one key frame
        self.packets += 1
        self.corrupt_packets += packet.is_corrupt
        if not self.damage and not self._joining and is_damaged(packet):
            self.damage = DAMAGED

    def lost_at_end(self) -> dict[int, int]:
        """Draining stops at a bad frame, and drops the good ones that other threads hold."""
        last = self._last_time
        return {time: key for time, key in self._owed.items() if last is not None and time > last}

    def recover(self, packets: Iterator[av.Packet[Any]], stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        """Gets those frames with one thread, from `packets` of the same track opened again as `stream`."""
        lost, again = self.lost_at_end(), Decoder(stream, "SLICE")
        for packet in chain(islice(packets, min(lost.values()), None), [None]):
            if packet is not None and packet.pts == next(iter(lost)):
                again.damage = ""  # starting midway has errors of its own
            for frame in again.decode(packet):
                if frame.pts in lost:
                    self.damage = UNDECODABLE
                    yield frame
        self.damage = self.damage or again.damage
