"""The directories of tags in a TIFF file or an EXIF block.

Values are copied as bytes. Pillow and tifffile decode them, and write some back with another type or encoding.
"""

from __future__ import annotations

import struct
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from PIL.ExifTags import Base as Tag

BYTE, ASCII, SHORT, LONG, UNDEFINED = 1, 2, 3, 4, 7
GEOTIFF = {33550, 33922, 34264, 34735, 34736, 34737, 50844}
GDAL_METADATA, NO_DATA, PHOTOSHOP_LAYERS = 42112, 42113, 37724
# These describe how the pixels of one TIFF file are stored, not what they show.
STORAGE = {
    *range(254, 267), 273, 277, 278, 279, 280, 281, 284, 288, 289, 292, 293, 317, 320, *range(322, 326), 330, 338, 339,
    340, 341, 347, *range(512, 522), *range(529, 533), 32995, 32996, 32997, 32998, 50674,
}  # fmt: skip
_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8, 129: 1}
_SUBDIRECTORIES = {None: (Tag.ExifOffset, Tag.GPSInfo), Tag.ExifOffset: (Tag.ExifInteroperabilityOffset,)}
_LONGEST_GAP = 32_000  # that is left in a file to keep a maker note at its offset


@dataclass(frozen=True)
class Entry:
    type: int
    value: bytes
    offset: int = 0  # of the value, in the file that it was read from


@dataclass
class Directory:
    order: str = "<"  # as `struct` writes it
    entries: dict[int, Entry] = field(default_factory=dict)
    children: dict[int, Directory] = field(default_factory=dict)
    has_next: bool = False  # in EXIF, the next directory is a preview

    def value(self, tag: int) -> bytes:
        return self.entries[tag].value if tag in self.entries else b""

    def number(self, tag: int, default: int) -> int:
        value = self.value(tag)
        return int.from_bytes(value, "little" if self.order == "<" else "big") if value else default

    def set_numbers(self, tag: int, type: int, *numbers: int) -> None:
        code = "H" if type == SHORT else "I"
        self.entries[tag] = Entry(type, struct.pack(f"{self.order}{len(numbers)}{code}", *numbers))

    def without(self, tags: set[int]) -> Directory:
        entries = {tag: entry for tag, entry in self.entries.items() if tag not in tags}
        return replace(self, entries=entries, children={t: c.without(tags) for t, c in self.children.items()})

    def all_entries(self) -> dict[int, Entry]:
        """With those of the EXIF directory, whose tags share this one's numbering."""
        return self.entries | self.children.get(Tag.ExifOffset, Directory()).entries


def read_directory(data: bytes, at: int | None = None, parent: int | None = None) -> Directory:
    """The directory at offset `at`, or the first one. What is unreadable is left out."""
    directory = Directory(order := "<" if data[:2] == b"II" else ">")
    big = b"+" in data[2:4]  # BigTIFF
    counter, pointer = (struct.Struct(order + code) for code in ("QQ" if big else "HI"))
    record = struct.Struct(order + ("HHQQ" if big else "HHII"))
    with suppress(struct.error, OverflowError):
        at = at or pointer.unpack_from(data, pointer.size)[0]
        start = at + counter.size
        end = start + counter.unpack_from(data, at)[0] * record.size
        room = len(data)  # corrupt entries can each claim the whole file
        for position in islice(range(start, end, record.size), 2**12):
            tag, type, count, offset = record.unpack_from(data, position)
            size = _SIZES.get(type, 0) * count
            if size <= pointer.size:
                offset = position + record.size - pointer.size
            if 0 < size <= min(room, len(data) - offset):
                directory.entries[tag] = Entry(type, data[offset : offset + size], offset)
                room -= size
        directory.has_next = bool(pointer.unpack_from(data, end)[0])
    for tag in _SUBDIRECTORIES.get(parent, ()):  # type: ignore[arg-type]
        if offset := directory.number(tag, 0):
            directory.children[tag] = read_directory(data, offset, tag)
        directory.entries.pop(tag, None)
    return directory


def _append(file: bytearray, value: bytes) -> int:
    file += bytes(len(file) % 2)
    file += value
    return len(file) - len(value)


def _append_directory(file: bytearray, directory: Directory, following: int = 0) -> int:
    directory = replace(directory, entries=dict(directory.entries))
    for tag, child in directory.children.items():
        if child.entries or child.children:
            directory.set_numbers(tag, LONG, _append_directory(file, child))
    order, records = directory.order, []
    for tag, entry in sorted(directory.entries.items()):
        value = entry.value
        if len(value) > 4:
            in_place = tag == Tag.MakerNote and file.startswith(value, entry.offset)
            value = struct.pack(order + "I", entry.offset if in_place else _append(file, value))
        records.append(struct.pack(order + "HHI4s", tag, entry.type, len(entry.value) // _SIZES[entry.type], value))
    count, link = struct.pack(order + "H", len(records)), struct.pack(order + "I", following)
    return _append(file, b"".join([count, *records, link]))


def write_directories(*directories: Directory) -> bytes:
    """An EXIF block, or the start of a TIFF file."""
    order = directories[0].order
    file = bytearray((b"II*\0" if order == "<" else b"MM\0*") + bytes(4))
    note = directories[0].all_entries().get(Tag.MakerNote)
    if note and len(file) <= note.offset <= _LONGEST_GAP:  # many hold offsets that count from the file's start
        file += bytes(note.offset - len(file)) + note.value
    first = 0
    for directory in reversed(directories):
        first = _append_directory(file, directory, first)
    struct.pack_into(order + "I", file, 4, first)
    return bytes(file + bytes(len(file) % 2))


def patch_numbers(exif: bytes, numbers: dict[int, int]) -> bytes:
    """Changes the tags that `exif` has, and moves nothing."""
    directory, patched = read_directory(exif), bytearray(exif)
    for tag, entry in directory.all_entries().items():
        if tag in numbers and numbers[tag] < 256 ** (size := len(entry.value)):
            value = numbers[tag].to_bytes(size, "little" if directory.order == "<" else "big")
            patched[entry.offset : entry.offset + size] = value
    return bytes(patched)
