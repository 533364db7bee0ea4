"""Checks a container's own structure. FFmpeg takes a cut for a normal end, and skips what it cannot read."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

CUT_OFF, BROKEN = "the recording is cut off", "part of the recording is damaged"
_BLOCK = 1 << 20  # bytes read at a time
_MAX_BOXES = 1000  # listed in one parent
# MP4 boxes that FFmpeg reads and writes anew, by parent. Any other is a maker's own.
_STANDARD_BOXES = {
    b"": b"ftyp moov mdat moof mfra sidx ssix styp prft pdin".split(),
    b"moov": b"mvhd iods trak mvex meta udta".split(),
    b"trak": b"tkhd tref tapt edts load mdia meta udta".split(),
    b"udta": b"meta loci chpl kind hnti hinf".split(),
}
_PADDING_BOXES = b"free", b"skip", b"wide"
_UUID_NAMES = {"be7acfcb": b"XMP_", "ffcc8263": b"spherical"}
_SEGMENT, _CLUSTER, _CRC = 0x18538067, 0x1F43B675, b"\xbf\x84"  # Matroska's element IDs


class ExtraBox(NamedTuple):
    name: str
    head: bytes  # the start of its contents


@dataclass
class Structure:
    damage: str = ""
    appended: int = 0  # bytes after the container's end, not counting zero padding
    extra_boxes: list[ExtraBox] = field(default_factory=list)


class _Box(NamedTuple):
    name: bytes
    start: int  # of its contents
    end: int


def _read(file: BinaryIO, at: int, count: int) -> bytes:
    file.seek(at)
    return file.read(count)


def _blocks(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    return (_read(file, at, min(_BLOCK, end - at)) for at in range(start, end, _BLOCK))


def _appended(file: BinaryIO, end: int, size: int) -> int:
    return size - end if any(block.count(0) < len(block) for block in _blocks(file, end, size)) else 0


def _boxes(file: BinaryIO, at: int, end: int) -> Iterator[_Box]:
    """Up to the first bytes that are no box. The last may claim to run past `end`."""
    while at + 8 <= end:
        header = _read(file, at, 16)
        name, length, start = header[4:8], int.from_bytes(header[:4], "big"), at + 8
        if length == 1:
            length, start = int.from_bytes(header[8:], "big"), at + 16
        at = at + length if length else end
        if at < start or not name.decode("latin-1").isprintable():
            return
        yield _Box(name, start, at)


def _extra_boxes(file: BinaryIO, boxes: list[_Box], parent: bytes = b"") -> Iterator[ExtraBox]:
    for box in boxes[:_MAX_BOXES]:
        if box.name not in (*_STANDARD_BOXES[parent], *_PADDING_BOXES):
            head = _read(file, box.start, min(256, box.end - box.start))
            name = _UUID_NAMES.get(head[:4].hex(), box.name) if box.name == b"uuid" else box.name
            if name != b"spherical":  # FFmpeg reads that one as side data
                yield ExtraBox(name.decode("latin-1").strip(" _"), head)
        elif box.name in _STANDARD_BOXES:
            yield from _extra_boxes(file, list(_boxes(file, box.start, box.end)), box.name)


def _mp4(file: BinaryIO, size: int) -> Structure:
    boxes: list[_Box] = []
    for box in _boxes(file, 0, size):
        if box.end > size and box.name in (b"mdat", b"moov", b"moof"):
            return Structure(CUT_OFF)
        if box.end > size or (boxes and box.name == b"ftyp"):  # a maker's trailer, or a second file
            break
        boxes.append(box)
    names = {box.name for box in boxes}
    if b"moov" not in names:
        return Structure(CUT_OFF)
    end = boxes[-1].end
    if b"moof" in names and any(b"mfhd" in block for block in _blocks(file, end, size)):
        return Structure(BROKEN)  # more fragments follow the place where FFmpeg stops
    return Structure("", _appended(file, end, size), list(_extra_boxes(file, boxes)))


class _Element(NamedTuple):
    id: int
    start: int  # of its contents
    end: int | None  # None if it was written live, with no size


def _element(file: BinaryIO, at: int) -> _Element | None:
    header = _read(file, at, 12).ljust(12, b"\x80")
    id_width = 9 - header[0].bit_length()
    width = 9 - header[id_width].bit_length()
    if id_width > 4 or width > 8:
        return None
    unknown = 2 ** (7 * width) - 1
    length = int.from_bytes(header[id_width : id_width + width], "big") & unknown
    start = at + id_width + width
    return _Element(int.from_bytes(header[:id_width], "big"), start, None if length == unknown else start + length)


def _cluster_is_intact(file: BinaryIO, at: int, end: int) -> bool:
    if (head := _read(file, at, 6)).startswith(_CRC):
        crc = 0
        for block in _blocks(file, at + 6, end):
            crc = zlib.crc32(block, crc)
        return crc == int.from_bytes(head[2:], "little")
    while at < end and (element := _element(file, at)) and element.end:
        at = element.end
    return at == end


def _matroska(file: BinaryIO, size: int) -> Structure:
    at, end = 0, size
    while at < end:
        element = _element(file, at)
        if not element:  # zeros up to the end are what a file system leaves after a power loss
            return Structure(BROKEN if _appended(file, at, size) else CUT_OFF)
        if (element.end or 0) > size:
            return Structure(CUT_OFF)
        if element.id == _CLUSTER and element.end and not _cluster_is_intact(file, element.start, element.end):
            return Structure(BROKEN)
        if element.id == _SEGMENT:
            at, end = element.start, element.end or size
        else:
            at = element.end or element.start
    return Structure("", _appended(file, end, size))


def _avi(file: BinaryIO, size: int) -> Structure:
    at = 0
    while (header := _read(file, at, 8)).startswith(b"RIFF"):
        length = int.from_bytes(header[4:], "little")
        at += 8 + length
        if not length or at > size:
            return Structure(CUT_OFF)
    return Structure("", _appended(file, at, size))


def read_structure(path: Path) -> Structure:
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(512)
        if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
            return _mp4(file, size)
        if head.startswith(b"\x1a\x45\xdf\xa3"):
            return _matroska(file, size)
        if head.startswith(b"RIFF"):
            return _avi(file, size)
    for packet, sync in (188, 0), (192, 4):  # MPEG-TS, and its form in camcorders
        if head[sync::packet] == b"GGG" and size % packet:
            return Structure(CUT_OFF)
    return Structure()
