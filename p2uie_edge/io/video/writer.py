"""Encodes frames with their times and colour tags."""

from __future__ import annotations

import math
from fractions import Fraction

import av
import numpy as np
from av.codec.context import Flags
from av.container import OutputContainer
from av.video.frame import PictureType

from p2uie_edge.io.video.pixels import ACCURATE, FULL, LIMITED, bit_depth, has_alpha, planar, side_data
from p2uie_edge.io.video.reader import Timed

CRF = 18
_ALPHA_ENCODERS = {"mov": "prores_ks", "matroska": "ffv1", "avi": "ffv1"}
_ENCODERS = {"h264": "libx264", "hevc": "libx265"}
_ENCODER_UUIDS = bytes.fromhex("dc45e9bd"), bytes.fromhex("2ca2de09")  # how x264's and x265's settings begin


def camera_data(frame: av.VideoFrame) -> list[bytes]:
    """A maker's own messages in the video stream, such as a time or a position."""
    return [data for data in side_data(frame).get("SEI_UNREGISTERED", []) if not data.startswith(_ENCODER_UUIDS)]


def _inherits_side_data(source: av.VideoStream, extras: dict[str, list[bytes]], container_format: str) -> bool:
    """PyAV can give a track side data only by copying all of another's, with its codec. None may have become false."""
    wanted = extras.keys() & {"SPHERICAL", "STEREO3D", "AMBIENT_VIEWING_ENVIRONMENT"}
    dolby_vision = "DOVI_RPU_BUFFER" in extras and container_format != "mov"  # MOV's muxer leaves it out
    stale = dolby_vision or "CONTENT_LIGHT_LEVEL" in extras
    return bool(wanted) and not stale and source.codec_context.name in _ENCODERS and container_format != "avi"


class VideoWriter:
    """One video track: H.264, or H.265 for more than 8 bits, or a codec with `alpha` where the container has one.

    `source` is the track that the frames came from, if its side data may still hold.
    """

    def __init__(
        self,
        container: OutputContainer,
        first: av.VideoFrame,
        rate: Fraction,
        tick: Fraction,
        options: dict[str, str] | None = None,
        source: av.VideoStream | None = None,
        alpha: bool = False,
    ) -> None:
        kind, extras, options = container.format.name, side_data(first), dict(options or {})
        if alpha and kind in _ALPHA_ENCODERS:
            self._encoder, source = _ALPHA_ENCODERS[kind], None
        elif source and not first.interlaced_frame and _inherits_side_data(source, extras, kind):
            self._encoder = _ENCODERS[source.codec_context.name]
        else:  # x265 cannot interlace, and AVI has no place for H.265
            hevc = bit_depth(first.format) > 8 and not first.interlaced_frame and kind != "avi"
            self._encoder, source = "libx265" if hevc else "libx264", None
        first = self._encodable(first)
        if self._encoder in _ENCODERS.values():
            options = {"preset": "veryfast", "a53cc": "1"} | options
            if "b" not in options:
                options.setdefault("crf", str(CRF))
            # It copies all such messages or none, and the old encoder's settings would be false.
            if camera_data(first) == extras.get("SEI_UNREGISTERED"):
                options["udu_sei"] = "1"
        if self._encoder == "libx265":
            options |= {"x265-params": "log-level=none", "dolbyvision": "0"}
        if first.interlaced_frame:
            options["flags"] = "+ildct+ilme"
        if kind == "avi":  # it counts frames, and has no times to reorder them by
            self._tick, options["bf"] = 1 / rate, "0"
        else:  # fine enough that parting two equal timestamps moves nothing visibly
            self._tick = tick / math.ceil(tick * 10_000)

        self.stream: av.VideoStream
        if source:
            self.stream = container.add_stream_from_template(source, opaque=False)
            codec = self.stream.codec_context
            codec.extradata, codec.bit_rate, codec.framerate = None, 0, rate
            codec.flags = Flags.global_header if kind != "mpegts" else 0
            codec.options = options  # type: ignore[assignment]
        else:
            self.stream = container.add_stream(self._encoder, rate, options)  # type: ignore[assignment]
        self.stream.time_base = self._tick
        codec = self.stream.codec_context
        codec.width, codec.height, codec.pix_fmt = first.width, first.height, first.format.name
        codec.time_base = self._tick
        codec.thread_type = "SLICE" if "tune" in options else "AUTO" if has_alpha(first.format) else "FRAME"
        codec.colorspace, codec.color_range = first.colorspace, first.color_range
        codec.color_primaries, codec.color_trc = first.color_primaries, first.color_trc
        if self._encoder == "libx265" and kind in ("mp4", "mov"):
            codec.codec_tag = "hvc1"  # the only form that Apple's players open
        if source:
            codec.open()  # PyAV takes a copied track for one that needs no encoder
        self._container, self._period = container, max(1, round(1 / rate / self._tick))
        self._last: int | None = None

    def copy_rotation(self, frame: av.VideoFrame) -> None:
        if matrix := side_data(frame).get("DISPLAYMATRIX"):
            self.stream.set_display_matrix(np.frombuffer(matrix[0], np.int32).tolist())
        elif frame.rotation:  # where PyAV 17 gives no side data
            self.stream.set_display_rotation(frame.rotation)

    def _encodable(self, frame: av.VideoFrame) -> av.VideoFrame:
        if self._encoder == "prores_ks":  # it has only 10 bits and limited range
            levels = FULL if frame.color_range == FULL else LIMITED
            return frame.reformat(
                format="yuva444p10le", src_color_range=levels, dst_color_range=LIMITED, interpolation=ACCURATE
            )
        return planar(frame) if has_alpha(frame.format) and self._encoder != "ffv1" else frame

    def write(self, timed: Timed) -> None:
        self._container.mux(self.encode(timed))

    def encode(self, timed: Timed) -> list[av.Packet[av.VideoStream]]:
        frame, pts = self._encodable(timed.frame), round(timed.time / self._tick)
        self._last = pts if self._last is None else max(pts, self._last + 1)
        frame.pts, frame.time_base = self._last, self._tick
        frame.duration = max(1, round(timed.duration / self._tick))
        frame.pict_type = PictureType.NONE  # or the encoder copies the source's choices
        return self._encode(frame)

    def flush(self) -> None:
        self._container.mux(self._encode(None))

    def _encode(self, frame: av.VideoFrame | None) -> list[av.Packet[av.VideoStream]]:
        packets = self.stream.encode(frame)
        for packet in packets:
            packet.duration = packet.duration or self._period  # or an MP4 may end before its last frame
        return packets
