"""Video that is carried in messages, as Foxglove's CompressedVideo defines it."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.frame import PictureType

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.video.pixels import blank, fill
from p2uie_edge.io.video.reader import MAX_VIDEO_PIXELS
from p2uie_edge.io.video.writer import CRF

KEY_FRAME_INTERVAL = 30
MAX_REORDERING = 16  # frames, in H.264 and H.265
_DECODERS = {"h264": "h264", "h265": "hevc", "hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}
_LOST = "the video stream is damaged or lacks a frame"


@dataclass
class Decoded:
    stamp: float
    source: Any  # what the caller passed with the data
    frame: Any = None  # an av.VideoFrame, once it has come out


class VideoDecoder:
    """Treats the messages as one byte stream, since some writers put several frames in one, or one frame in several."""

    def __init__(self, format: str, failures: Counter[str]) -> None:
        if format.lower() not in _DECODERS:
            raise P2uieError(f"the video format {format!r} is none of {', '.join(_DECODERS)}")
        self._codec: Any = av.CodecContext.create(_DECODERS[format.lower()], "r")
        self._codec.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
        self._failures, self.before_key_frame = failures, 0
        self._unparsed: deque[tuple[int, Decoded]] = deque()  # each message with the offset in the stream of its end
        self._bytes_in = self._bytes_parsed = 0
        self._packets, self._started, self._reordered = 0, False, False
        self._pending: dict[int, Decoded] = {}  # by packet number

    def decode(self, data: bytes, stamp: float, source: Any) -> Iterator[Decoded]:
        if not data:  # which would tell the parser that the stream has ended
            return
        self._bytes_in += len(data)
        self._unparsed.append((self._bytes_in, Decoded(stamp, source)))
        for packet in self._codec.parse(data):
            yield from self._decode(packet)

    def flush(self) -> Iterator[Decoded]:
        for packet in [*self._codec.parse(), None]:
            yield from self._decode(packet)
        self._give_up(self._packets)

    def _decode(self, packet: av.Packet[Any] | None) -> Iterator[Decoded]:
        if packet is not None:
            self._bytes_parsed += packet.size
            while len(self._unparsed) > 1 and self._unparsed[0][0] < self._bytes_parsed:
                self._unparsed.popleft()
            packet.pts, self._pending[self._packets] = self._packets, self._unparsed[0][1]
            self._packets += 1
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            return  # it is counted when later frames come out without it
        for frame in frames:
            self._reordered = self._reordered or frame.pict_type == PictureType.B
            self._give_up((frame.pts or 0) - (MAX_REORDERING if self._reordered else 0))
            if not self._pending:
                continue
            # Frames come out in the order of showing, whether the stamps follow that or the order of arrival.
            source = self._pending.pop(min(self._pending, key=lambda number: self._pending[number].stamp))
            self._started = True
            if frame.is_corrupt:
                self._failures[_LOST] += 1
            else:
                yield replace(source, frame=frame)

    def _give_up(self, before: int) -> None:
        for number in [number for number in self._pending if number < before]:
            del self._pending[number]
            if self._started:
                self._failures[_LOST] += 1
            else:
                self.before_key_frame += 1


class VideoEncoder:
    """Annex B, one frame a message, no B-frames, and parameter sets at every key frame."""

    def __init__(self, format: str) -> None:
        self._hevc = format.lower() in ("h265", "hevc")
        self.format = format if self._hevc else "h264"  # also for VP9 and AV1
        self._codec: Any = None
        self._frames = 0

    def encode(self, planes: list[np.ndarray], like: av.VideoFrame) -> np.ndarray:
        frame = fill(blank(like.width, like.height, like), planes)
        codec = self._codec
        if not codec or (codec.width, codec.height, codec.pix_fmt) != (frame.width, frame.height, frame.format.name):
            self._codec = self._open(frame)
        frame.pts, self._frames = self._frames, self._frames + 1
        (packet,) = self._codec.encode(frame)
        return np.frombuffer(bytes(packet), np.uint8)

    def _open(self, frame: av.VideoFrame) -> Any:
        codec: Any = av.CodecContext.create("libx265" if self._hevc else "libx264", "w")
        # zerolatency has no B-frames, and answers each frame at once.
        codec.options = {"preset": "veryfast", "tune": "zerolatency", "crf": str(CRF)}
        if self._hevc:
            codec.options |= {"x265-params": "log-level=none:open-gop=0:repeat-headers=1"}
        codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, frame.format.name
        codec.framerate, codec.time_base, codec.gop_size = Fraction(30), Fraction(1, 30), KEY_FRAME_INTERVAL
        codec.colorspace, codec.color_range = frame.colorspace, frame.color_range
        codec.color_primaries, codec.color_trc = frame.color_primaries, frame.color_trc
        codec.thread_type = "SLICE"
        return codec
