"""Reads every readable frame and packet of a recording, and notices when some are missing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.files import check_readable
from p2uie_edge.io.video.pixels import planar
from p2uie_edge.io.video.truncation import ends_early

MAX_VIDEO_PIXELS = 8192 * 8192
CLOCK_RESET = 1  # seconds; a longer step back is a new clock, as where recordings were joined
UNDECODABLE = "some frames could not be decoded"
# Before 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


def fraction(ratio: Any) -> Fraction:
    """One of PyAV's ratios, whose type depends on its release. It is 0 if unknown."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


@dataclass
class Timed:
    frame: av.VideoFrame
    time: Fraction
    duration: Fraction


class Timeline:
    """One track's times, in seconds, with gaps filled in and clock resets joined up."""

    def __init__(self) -> None:
        self._shift = Fraction(0)
        self._end: Fraction | None = None

    def place(self, time: Fraction | None, duration: Fraction) -> Fraction:
        if time is None:
            time = (self._end or 0) - self._shift
        if self._end is not None and time + self._shift < self._end - duration - CLOCK_RESET:
            self._shift = self._end - time
        self._end = time + self._shift + duration
        return time + self._shift


class VideoReader:
    def __init__(self, path: Path) -> None:
        check_readable(path)
        self.path = path
        self.damage = ""  # known once the last frame has been read
        try:
            # An absolute path cannot be taken for a URL.
            options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
            self.container = av.open(str(path.absolute()), options=options, **_ANY_TAGS)
        except av.FFmpegError as error:
            cause = "it was cut off before its index was written" if ends_early(path) else reason(error)
            raise P2uieError(f"{path}: not a readable video ({cause})") from error
        streams = [s for s in self.container.streams.video if not s.disposition & s.disposition.attached_pic]
        if not streams or not streams[0].codec_context:
            self.container.close()
            raise P2uieError(f"{path}: it has no video track that can be decoded")
        self.stream = streams[0]
        codec = self.stream.codec_context
        if codec.width * codec.height > MAX_VIDEO_PIXELS:
            self.container.close()
            raise P2uieError(f"{path}: its frames are past the limit of {MAX_VIDEO_PIXELS // 10**6} megapixels")
        codec.thread_type = "AUTO"
        self.rate = fraction(self.stream.guessed_rate or self.stream.average_rate or 25)
        self.tick = fraction(self.stream.time_base or 1)

    @property
    def expected_frames(self) -> int | None:
        return self.stream.frames or round((self.container.duration or 0) / av.time_base * self.rate) or None

    def close(self) -> None:
        self.container.close()

    def frames(self) -> Iterator[Timed]:
        return (item for item in self.read() if isinstance(item, Timed))

    def read(self) -> Iterator[Timed | av.Packet[Any]]:
        """Planar frames of the video track, in among the packets of the other tracks."""
        timeline, first = Timeline(), None
        for item in self._decoded():
            if isinstance(item, av.Packet):
                yield item
                continue
            try:
                frame = planar(item, first)
            except P2uieError as error:
                raise P2uieError(f"{self.path}: {error}") from error
            first = first or frame
            duration = item.duration * self.tick or 1 / self.rate
            stamp = item.dts if self.container.format.name == "avi" else item.pts  # AVI stores no display times
            yield Timed(frame, timeline.place(None if stamp is None else stamp * self.tick, duration), duration)
        if not first:
            raise P2uieError(f"{self.path}: not a readable video ({self.damage or 'it has no frames'})")

    def _decoded(self) -> Iterator[av.VideoFrame | av.Packet[Any]]:
        owed: dict[int | None, int] = {}  # time of a frame that has not come out: the packet to decode it from
        keys, shown = (0, 0), None
        for index, packet in enumerate(self._packets()):
            if packet is not None and packet.stream is not self.stream:
                yield packet
                continue
            if packet is not None:
                keys = (keys[1], index) if packet.is_keyframe else keys  # a frame may refer back past one key frame
                if not packet.is_discard:
                    owed[packet.pts] = keys[0]
            for frame in self._decode(packet):
                shown = frame.pts
                owed.pop(shown, None)
                yield frame
        if last := {time: key for time, key in owed.items() if time is not None and shown is not None and time > shown}:
            yield from self._recovered(last)
        if ends_early(self.path):
            self.damage = "the recording is cut off"

    def _packets(self) -> Iterator[av.Packet[Any] | None]:
        """Every track's, and then None, which drains the decoder."""
        try:
            # An empty one would tell the decoder that the video is over.
            yield from (packet for packet in self.container.demux() if packet.size)
        except av.FFmpegError as error:
            self.damage = f"reading stopped early ({reason(error)})"
        yield None

    def _recovered(self, owed: dict[int, int]) -> Iterator[av.VideoFrame]:
        """Draining stops at a bad frame, and drops the good ones that other threads hold. One thread gets them."""
        with closing(VideoReader(self.path)) as again:
            again.stream.codec_context.thread_type = "SLICE"
            for packet in islice(again._packets(), min(owed.values()), None):
                if packet is not None and packet.stream is not again.stream:
                    continue
                if packet is not None and packet.pts == next(iter(owed)):
                    again.damage = ""  # starting midway has errors of its own
                for frame in again._decode(packet):
                    if frame.pts in owed:
                        self.damage = UNDECODABLE
                        yield frame
            self.damage = self.damage or again.damage

    def _decode(self, packet: av.Packet[Any] | None) -> Iterator[av.VideoFrame]:
        try:
            for frame in self.stream.codec_context.decode(packet):
                if frame.is_corrupt:
                    self.damage = "some frames are damaged"
                yield frame
        except av.FFmpegError:
            self.damage = UNDECODABLE
