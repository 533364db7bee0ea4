"""Finds damage inside one compressed frame that FFmpeg's decoders hide without a sign."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import av

_HOLE = bytes(16)  # H.264 and H.265 escape every third zero, so no picture holds this
_START_CODE = b"\0\0\1"


def _nal_units(data: bytes, extradata: bytes | None) -> Iterator[bytes]:
    if not extradata or not extradata.startswith(b"\1"):
        yield from data.split(_START_CODE)
        return
    at = 0  # in MP4 and Matroska each unit follows its length
    while at < len(data):
        start = at + 4
        at = start + int.from_bytes(data[at:start], "big")
        yield data[start:at]


def is_damaged(packet: av.Packet[Any]) -> bool:
    codec = packet.stream.codec_context  # type: ignore[union-attr]
    if codec.name == "mjpeg":
        from p2uie_edge.io.photo.jpeg import jpeg_damage

        return bool(jpeg_damage(bytes(packet)))
    if codec.name not in ("h264", "hevc") or _HOLE not in (data := bytes(packet)):
        return False
    # Only slices count: makers put unescaped data in other units. Zeros after a unit are padding.
    units = (unit for unit in _nal_units(data, codec.extradata) if _HOLE in unit.rstrip(b"\0"))
    return any(1 <= unit[0] & 31 <= 5 if codec.name == "h264" else unit[0] >> 1 < 32 for unit in units)
