"""Tells a recording's cameras from its other picture tracks."""

from __future__ import annotations

import re

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from p2uie_edge.io.video.pixels import bit_depth, is_grey

_STILLS = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image
# The whole name must say so: "Bow camera with depth overlay" is a camera.
_NOT_A_CAMERA = re.compile(
    r"((core media|left|right|stereo|aligned)[\W_]*)?(depth|disparity|confidence|alpha|matte|mask|thumb(nail)?s?)"
    r"([\W_]*(map|channel|track|stream|image|video|data|handler|\d))*",
    re.IGNORECASE,
)


def is_cover_art(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


def track_names(stream: Stream) -> list[str]:
    tags = {key.lower(): value.strip() for key, value in stream.metadata.items()}
    return [tags[key] for key in ("title", "name", "filename", "handler_name") if tags.get(key)]


def _is_grey16(stream: av.VideoStream) -> bool:
    layout = stream.codec_context.format
    return layout is not None and is_grey(layout) and bit_depth(layout) >= 16


def find_cameras(container: InputContainer) -> list[av.VideoStream]:
    videos = [stream for stream in container.streams.video if stream.codec_context and not is_cover_art(stream)]
    moving = [stream for stream in videos if not stream.disposition & _STILLS and stream.frames != 1] or videos
    cameras = [stream for stream in moving if not any(map(_NOT_A_CAMERA.fullmatch, track_names(stream)))]
    # Beside an ordinary picture, 16-bit grey is a depth map.
    return [stream for stream in cameras if not _is_grey16(stream)] or cameras or moving[:1]
