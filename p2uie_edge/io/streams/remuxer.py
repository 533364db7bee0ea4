"""Writing coded frames to a container as they are."""

from __future__ import annotations

import heapq
import io
from contextlib import suppress
from typing import Any, NamedTuple

import av
from av.container import OutputContainer

from p2uie_edge.io.streams.packets import TICK, Format, Packet

_REORDER_STEP = 3000  # ticks between the decoding times that come before the first frame's own time
_MILLISECOND = 90  # ticks; Matroska tells no closer times apart


class Layout(NamedTuple):
    """What one track cannot change."""

    codec: str
    width: int
    height: int


class Template:
    """What a container's header says, read from a key frame."""

    def __init__(self, key: Packet) -> None:
        format = key.format
        options = {"video_size": f"{format.width}x{format.height}", "pixel_format": format.pixels}
        self._input = av.open(io.BytesIO(key.standalone()), "r", format.codec, options if format.pixels else {})
        self.stream = self._input.streams.video[0]
        self.layout = Layout(format.codec, self.stream.codec_context.width, self.stream.codec_context.height)

    @classmethod
    def of(cls, packet: Packet) -> Template | None:
        """None if a file cannot start with this packet."""
        with suppress(av.InvalidDataError, av.EOFError):
            if packet.key and (template := cls(packet)).layout.width:
                return template
        return None


class Remuxer:
    """One video track, which starts with the key frame that `template` was read from."""

    def __init__(self, container: OutputContainer, template: Template) -> None:
        self._container, codec = container, template.stream.codec_context
        self._stream: Any
        if codec.name == "rawvideo":  # only its encoder gives it the tag that names the pixel format
            self._stream = container.add_stream("rawvideo", width=codec.width, height=codec.height)
            self._stream.pix_fmt = codec.pix_fmt
        else:
            self._stream = container.add_stream_from_template(template.stream, opaque=True)
        self._stream.time_base = TICK
        # RTP has no decoding times. They are the frames' own times in order, delayed by the depth of reordering.
        self._times = [_REORDER_STEP * step for step in range(-codec.reorder_depth, 0)]
        self._start: float | None = None
        self._format: Format | None = None
        self._dts = -(2**31)

    def write(self, packet: Packet) -> None:
        coded = av.Packet(packet.standalone() if packet.format != self._format else packet.data)
        self._format = packet.format
        if self._start is None:
            self._start = packet.time or 0
        pts = round(((packet.time or 0) - self._start) / TICK)
        last, self._dts = self._dts, max(heapq.heappushpop(self._times, pts), self._dts + _MILLISECOND)
        coded.pts, coded.dts, coded.time_base = max(pts, self._dts), self._dts, TICK
        coded.duration = min(self._dts - last, _REORDER_STEP)  # a guess, which counts only for the last frame
        coded.stream, coded.is_keyframe = self._stream, packet.key
        self._container.mux(coded)
