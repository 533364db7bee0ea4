"""From the RTP payloads of one frame to that frame: H.264 (RFC 6184), H.265 (RFC 7798) or JPEG (RFC 2435)."""

from __future__ import annotations

import struct
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from p2uie_edge.io.streams.packets import Format
from p2uie_edge.io.streams.rtp_jpeg import JpegJoiner

_START_CODE = b"\0\0\0\1"
_RECOVERY_POINT = b"\6"  # the message that stands for a key frame where a camera refreshes its picture gradually


class CodedFrame(NamedTuple):
    data: bytes  # empty if too much of it was lost
    format: Format
    key: bool


@dataclass(frozen=True)
class _NalSyntax:
    """Where H.264 and H.265 differ. The first three say where a unit's type is; the rest are types."""

    header_size: int
    shift: int
    mask: int
    aggregate: int
    fragment: int
    sei: int
    slices: Container[int]
    key_slices: Container[int]
    parameter_sets: Container[int]

    def type_of(self, unit: bytes) -> int:
        return unit[0] >> self.shift & self.mask

    def is_key(self, unit: bytes) -> bool:
        kind = self.type_of(unit)
        return kind in self.key_slices or (kind == self.sei and unit.startswith(_RECOVERY_POINT, self.header_size))

    def units(self, payloads: Sequence[bytes | None]) -> Iterator[bytes]:
        """The NAL units that came whole."""
        size, pieces = self.header_size, list[bytes]()
        for payload in payloads:
            if payload is None:
                pieces = []
            elif self.type_of(payload) == self.aggregate:
                at = size
                while unit := payload[at + 2 : at + 2 + int.from_bytes(payload[at : at + 2], "big")]:
                    yield unit
                    at += 2 + len(unit)
            elif self.type_of(payload) != self.fragment:
                yield payload
            elif len(payload) > size:
                starts, ends, kind = payload[size] & 0x80, payload[size] & 0x40, payload[size] & self.mask
                if starts:
                    pieces = [bytes([payload[0] & ~(self.mask << self.shift) | kind << self.shift]), payload[1:size]]
                if pieces:
                    pieces.append(payload[size + 1 :])
                if pieces and ends:
                    yield b"".join(pieces)
                    pieces = []


_SYNTAX = {
    "h264": _NalSyntax(1, 0, 31, 24, 28, 6, slices=range(1, 6), key_slices=[5], parameter_sets=[7, 8]),
    "hevc": _NalSyntax(2, 1, 63, 48, 49, 39, slices=range(32), key_slices=range(16, 22), parameter_sets=[32, 33, 34]),
}
# First bytes that are common in one codec, and reserved or unused in the other two.
_H264_STARTS = {priority << 5 | kind for priority in range(4) for kind in (1, 5, 24, 28)}
_HEVC_STARTS = {bytes([kind << 1, 1]) for kind in (1, 19, 21, 32, 48, 49)}
_JPEG_START = bytes(4)


def codec_of(payloads: Sequence[bytes | None]) -> str | None:
    """BlueOS sends all three as payload type 96, so only the contents tell."""
    for payload in filter(None, payloads):
        if payload.startswith(_JPEG_START):
            return "mjpeg"
        if payload[0] in _H264_STARTS:
            return "h264"
        if payload[:2] in _HEVC_STARTS:
            return "hevc"
    return None


def _annex_b(units: Sequence[bytes]) -> bytes:
    return _START_CODE.join([b"", *units])


class Depayloader:
    """For one sender."""

    def __init__(self) -> None:
        self._codec: str | None = None
        self._jpeg = JpegJoiner()
        self._parameter_sets = {codec: dict[int, bytes]() for codec in _SYNTAX}  # the latest of each type
        self._held: list[bytes] = []  # units that were sent ahead of their frame

    def join(self, payloads: Sequence[bytes | None]) -> CodedFrame | None:
        """None stands for lost packets among `payloads`, and as a result for no frame."""
        codec = codec_of(payloads) or self._codec
        if not codec:
            return None
        self._codec = codec
        if codec == "mjpeg":
            try:
                return CodedFrame(self._jpeg.join(payloads), Format(codec), key=True)
            except (ValueError, struct.error):
                return CodedFrame(b"", Format(codec), key=False)
        syntax, sets = _SYNTAX[codec], self._parameter_sets[codec]
        new = list(syntax.units(payloads))
        sets |= {kind: unit for unit in new if (kind := syntax.type_of(unit)) in syntax.parameter_sets}
        format = Format(codec, _annex_b([unit for _, unit in sorted(sets.items())]))
        if not any(syntax.type_of(unit) in syntax.slices for unit in new):
            self._held = (self._held + new)[-16:]
            return None if new and None not in payloads else CodedFrame(b"", format, key=False)
        units, self._held = self._held + new, []
        return CodedFrame(_annex_b(units), format, any(map(syntax.is_key, units)))
