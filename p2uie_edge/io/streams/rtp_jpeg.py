"""Puts back the headers that RTP leaves out of a JPEG (RFC 2435)."""

from __future__ import annotations

import io
import struct
from collections.abc import Sequence
from functools import cache

_DQT, _DHT, _SOF0, _DRI, _SOS = 0xDB, 0xC4, 0xC0, 0xDD, 0xDA
_SOI, _EOI = b"\xff\xd8", b"\xff\xd9"
_HEADER = struct.Struct("!IBBBB")  # offset, type, quality, and width and height in blocks of 8
_HAS_RESTARTS, _HAS_TABLES = 64, 128  # in the type, and in the quality
_LUMA_SAMPLING = 0x21, 0x22  # by type: 4:2:2 and 4:2:0


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack("!BBH", 0xFF, marker, len(body) + 2) + body


@cache
def _standard_tables(marker: int, quality: int = 50) -> bytes:
    """The standard's example tables, which RTP assumes and libjpeg writes."""
    from PIL import Image

    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", quality=quality)
    data, at, tables = file.getvalue(), len(_SOI), b""
    while data[at + 1] != _SOS:
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4], "big")
        if data[at + 1] == marker:
            tables += data[at:end]
        at = end
    return tables


def _quantization_tables(precision: int, tables: bytes) -> bytes:
    size = 128 if precision & 1 else 64
    luma = bytes([(precision & 1) << 4]) + tables[:size]
    chroma = bytes([(precision & 2) << 3 | 1]) + (tables[size:][: 128 if precision & 2 else 64] or tables)
    return _segment(_DQT, luma) + _segment(_DQT, chroma)


class JpegJoiner:
    def __init__(self) -> None:
        self._tables = b""  # a sender may give them only once

    def join(self, payloads: Sequence[bytes | None]) -> bytes:
        """Raises ValueError or struct.error if a piece is missing or malformed."""
        scan = bytearray()
        for payload in payloads:
            if payload is None:
                raise ValueError("a packet is lost")
            offset, kind, quality, width, height = _HEADER.unpack_from(payload)
            if offset & 0xFFFFFF != len(scan):
                raise ValueError("a packet is lost")
            at, restarts = _HEADER.size, b""
            if kind & _HAS_RESTARTS:
                at, restarts = at + 4, _segment(_DRI, payload[at : at + 2])
            if quality < _HAS_TABLES:
                self._tables = _standard_tables(_DQT, quality)
            elif not scan:
                precision, length = struct.unpack_from("!xBH", payload, at)
                at += 4 + length
                if length:
                    self._tables = _quantization_tables(precision, payload[at - length : at])
            scan += payload[at:]
        frame = struct.pack("!BHH", 8, 8 * height, 8 * width)
        frame += bytes([3, 1, _LUMA_SAMPLING[kind & 1], 0, 2, 0x11, 1, 3, 0x11, 1])
        header = [_SOI, self._tables, _segment(_SOF0, frame), _standard_tables(_DHT), restarts]
        start = _segment(_SOS, bytes([3, 1, 0, 2, 0x11, 3, 0x11, 0, 63, 0]))
        return b"".join([*header, start, scan.removesuffix(_EOI), _EOI])
