"""Decodes a JPEG's pixels and finds damage in them, from libjpeg's warnings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import simplejpeg

from p2uie_edge.errors import reason

START, END = b"\xff\xd8", b"\xff\xd9"
APP0, APP15, COMMENT, START_OF_SCAN, END_OF_IMAGE = 0xE0, 0xEF, 0xFE, 0xDA, 0xD9
CUT_OFF = "the file is cut off"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # but for restart markers, which lie within a scan
_SEQUENTIAL = (0xC0, 0xC1)
_ALIGNMENT = 8  # encoders round a scan up to a whole word, with any bytes


class Segment(NamedTuple):
    marker: int
    body: bytes
    end: int  # the offset of the byte after it

    @property
    def is_metadata(self) -> bool:
        return APP0 <= self.marker <= APP15 or self.marker == COMMENT


def pack(marker: int, body: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2, "big") + body


def segments(data: bytes) -> Iterator[Segment]:
    """Up to the first picture's end marker, stepping over compressed pixels and stray bytes."""
    at = 0
    while found := _MARKER.search(data, at):
        marker, at = found[0][1], found.end()
        if marker == END_OF_IMAGE:
            yield Segment(marker, b"", at)
            return
        end = at + int.from_bytes(data[at : at + 2], "big")
        yield Segment(marker, data[at + 2 : end], end)
        at = end


def _normalised(data: bytes) -> bytes:
    """The same picture without the header quirks of real cameras, since libjpeg reports only its first warning."""
    parts, sequential = [START], False
    for segment in segments(data):
        marker, body = segment.marker, segment.body
        sequential = sequential or marker in _SEQUENTIAL
        if marker == START_OF_SCAN:
            following = _MARKER.search(data, segment.end)
            parts.append(pack(marker, body[:-3] + b"\0\x3f\0" if sequential else body))
            parts.append(data[segment.end : following.start() if following else None])
        elif not segment.is_metadata and marker != END_OF_IMAGE:
            parts.append(pack(marker, body))
    return b"".join([*parts, END])


def _is_padding(data: bytes, warning: str) -> bool:
    """Unused bytes after a scan are an encoder's padding, or pixels that were left over because of damage."""
    unused = re.search(r"(\d+) extraneous bytes before marker 0x(\w\w)", warning)
    if not unused:
        return False
    count, marker = int(unused[1]), bytes.fromhex("ff" + unused[2])
    # libjpeg has said nothing of what follows, but damage there would have taken restart markers with it.
    scans = data[next(segment.end for segment in segments(data) if segment.marker == START_OF_SCAN) :]
    for scan in _MARKER.split(scans):
        if any(code[0] % 8 != index % 8 for index, code in enumerate(re.findall(rb"\xff([\xd0-\xd7])", scan))):
            return False
    return count <= _ALIGNMENT or (marker == END and len(set(data[:-2].rstrip(b"\xff")[-count:])) == 1)


def _diagnose(data: bytes) -> str:
    """For a JPEG that libjpeg has complained of."""
    markers = {segment.marker for segment in segments(data)}
    if START_OF_SCAN not in markers:
        return "it holds no picture"
    clean = _normalised(data)
    try:
        simplejpeg.decode_jpeg(clean, "GRAY", min_height=1, min_width=1)
    except ValueError as error:
        warning = reason(error)
        if "subsampling" in warning or _is_padding(clean, warning):  # the first is a rare layout that it cannot check
            return ""
        if END_OF_IMAGE not in markers:
            return CUT_OFF
        return f"part of the picture is damaged ({warning.removeprefix('Corrupt JPEG data: ')})"
    return ""


def jpeg_damage(data: bytes) -> str:
    """What is wrong with a JPEG's pixels, or "". JPEG has no checksum, so a few changed bits can go unnoticed."""
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1)  # at an eighth of the size
    except ValueError:
        return _diagnose(data)
    return ""


def decode_jpeg(data: bytes, grey: bool) -> tuple[np.ndarray, str]:
    """RGB or grey pixels, and the damage in them. A clean JPEG is decoded once."""
    try:
        return simplejpeg.decode_jpeg(data, "GRAY" if grey else "RGB"), ""
    except ValueError:
        damage = _diagnose(data)
    from imagecodecs import jpeg8_decode

    return jpeg8_decode(data + END, outcolorspace=None if grey else "RGB"), damage
