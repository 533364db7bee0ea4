"""Whether a recording stops in the middle of its container's structure, which FFmpeg reads as a normal end."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO


def _mp4(file: BinaryIO, size: int) -> bool:
    at, indexed = 0, False
    while at + 8 <= size:
        file.seek(at)
        box = file.read(16)
        if not box[4:8].isalnum():  # a maker's trailer
            break
        length = int.from_bytes(box[:4], "big")
        length = int.from_bytes(box[8:], "big") if length == 1 else length or size - at
        if at + length > size:
            return box[4:8] in (b"mdat", b"moov", b"moof") or not indexed
        at, indexed = at + max(length, 8), indexed or box[4:8] == b"moov"
    return not indexed


def _matroska(file: BinaryIO, size: int) -> bool:
    def number() -> tuple[int, int]:
        first = file.read(1) or b"\x80"
        width = 9 - first[0].bit_length()
        return int.from_bytes(first + file.read(width - 1), "big") & (2 ** (7 * width) - 1), width

    at = 0
    while at < size:
        file.seek(at)
        (name, name_width), (length, width) = number(), number()
        if max(name_width, width) > 8:  # zeros, as a file system leaves after a power loss
            return True
        unknown = length == 2 ** (7 * width) - 1  # written live: look at what it holds instead
        at += name_width + width + (0 if unknown else length)
        if name == 0x8538067 and not unknown:  # the segment, which holds everything
            break
    return at > size


def _avi(file: BinaryIO, size: int) -> bool:
    at = 0
    while at + 8 <= size and file.seek(at) == at and (header := file.read(8)).startswith(b"RIFF"):
        length = int.from_bytes(header[4:], "little")
        if not length:
            return True
        at += 8 + length
    return at > size


def ends_early(path: Path) -> bool:
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(512)
        if head[4:8] == b"ftyp":
            return _mp4(file, size)
        if head.startswith(b"\x1a\x45\xdf\xa3"):
            return _matroska(file, size)
        if head.startswith(b"RIFF"):
            return _avi(file, size)
    for packet, sync in (188, 0), (192, 4):  # MPEG-TS, and its form in camcorders
        if head[sync::packet] == b"GGG":
            return size % packet != 0
    return False
