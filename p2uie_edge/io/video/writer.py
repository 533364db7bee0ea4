"""Encodes frames with their times and colour tags."""

from __future__ import annotations

import math
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType

from p2uie_edge.io.video.reader import Timed

CRF = 18


class VideoWriter:
    """One video track: H.264 for 8 bits, H.265 for more."""

    def __init__(
        self,
        container: OutputContainer,
        first: av.VideoFrame,
        rate: Fraction,
        tick: Fraction,
        options: dict[str, str] | None = None,
    ) -> None:
        deep = first.format.name.endswith("10le")
        options = {"preset": "veryfast"} | ({} if options and "b" in options else {"crf": str(CRF)}) | (options or {})
        if container.format.name == "avi":  # it counts frames, and has no times to reorder them by
            self._tick, options["bf"] = 1 / rate, "0"
        else:  # fine enough that parting two equal timestamps moves nothing visibly
            self._tick = tick / math.ceil(tick * 10_000)
        if deep:
            options["x265-params"] = "log-level=none"
        elif first.interlaced_frame:
            options["flags"] = "+ildct+ilme"
        self.stream: av.VideoStream = container.add_stream("libx265" if deep else "libx264", rate, options)  # type: ignore[assignment]
        self.stream.time_base = self._tick
        codec = self.stream.codec_context
        codec.width, codec.height, codec.pix_fmt = first.width, first.height, first.format.name
        codec.time_base = self._tick
        codec.thread_type = "SLICE" if "tune" in options else "FRAME"
        codec.colorspace, codec.color_range = first.colorspace, first.color_range
        codec.color_primaries, codec.color_trc = first.color_primaries, first.color_trc
        if deep and container.format.name in ("mp4", "mov"):
            codec.codec_tag = "hvc1"  # the only form that Apple's players open
        self._container = container
        self._last: int | None = None

    def turn_like(self, frame: av.VideoFrame) -> bool:
        """Copies the rotation tag, and says whether there was one."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix:
            self.stream.set_display_matrix(np.frombuffer(matrix, np.int32).tolist())
        return bool(matrix)

    def write(self, timed: Timed) -> None:
        frame, pts = timed.frame, round(timed.time / self._tick)
        self._last = pts if self._last is None else max(pts, self._last + 1)
        frame.pts, frame.time_base = self._last, self._tick
        frame.duration = max(1, round(timed.duration / self._tick))
        frame.pict_type = PictureType.NONE  # or the encoder copies the source's choices
        self._container.mux(self.stream.encode(frame))

    def flush(self) -> None:
        self._container.mux(self.stream.encode(None))
