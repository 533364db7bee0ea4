"""What MCAP files and ROS 1 bags share: a series of records, most of them inside compressed chunks."""

from __future__ import annotations

import bz2
import struct
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import lz4.frame
import zstandard

from p2uie_edge.io.bags import CUT_OFF, DAMAGED

# These take a stream in pieces, so a chunk that was cut off still gives its beginning.
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "zstd": lambda: zstandard.ZstdDecompressor().decompressobj(),
}
_BAD_DATA = (EOFError, struct.error, KeyError, ValueError, RuntimeError, OSError, zstandard.ZstdError)


def decompress(compression: str, data: bytes | memoryview) -> bytes | memoryview:
    return data if compression in ("", "none") else _DECOMPRESSORS[compression]().decompress(data)


class Span:
    """Part of a file or of a chunk, read from the front. A damaged length cannot lead out of it."""

    def __init__(self, read: Callable[[int, int], bytes | memoryview], start: int, end: int) -> None:
        self._read, self._position, self._end = read, start, end

    @classmethod
    def of(cls, data: bytes | memoryview) -> Span:
        view = memoryview(data)
        return cls(lambda start, length: view[start : start + length], 0, len(view))

    @property
    def remaining(self) -> int:
        return self._end - self._position

    def take(self, length: int) -> bytes | memoryview:
        if length > self.remaining:
            raise EOFError
        self._position += length
        return self._read(self._position - length, length)

    def numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def block(self) -> bytes | memoryview:
        """Bytes that follow their 32-bit length."""
        return self.take(*self.numbers("<I"))


class ChunkedFile:
    """Reads every intact record. Damage costs the rest of its chunk, or with no index at worst the rest of the file."""

    def __init__(self, path: Path) -> None:
        self._file, self.size = path.open("rb"), path.stat().st_size
        self.damage = ""
        self.left_out: set[str] = set()
        self._chunk_offsets: dict[int, int] = {}  # from the index, each with the time of its last message

    def _span(self, start: int, end: int) -> Span:
        return Span(self._read, start, end)

    def _read(self, start: int, length: int) -> bytes:
        self._file.seek(start)
        return self._file.read(length)

    def _parse(self, span: Span) -> Iterator[Any]:
        """The records in `span`. It may raise whatever bad bytes lead to."""
        raise NotImplementedError

    def _offset_of(self, since: int, start: int) -> int:
        """Of the first chunk that reaches the time `since`, or else of the last. `start` is where the records begin."""
        if not since or not self._chunk_offsets:
            return start
        since = min(since, max(self._chunk_offsets.values()))
        offset = min(offset for offset, end in self._chunk_offsets.items() if end >= since)
        return offset if start < offset < self.size else start

    def _records(self, start: int) -> Iterator[Any]:
        resume = sorted(offset for offset in self._chunk_offsets if start < offset < self.size)
        for first, end in pairwise([start, *resume, self.size]):
            yield from self._until_damage(self._parse(self._span(first, end)), at_end=end == self.size)

    def _until_damage(self, records: Iterator[Any], at_end: bool) -> Iterator[Any]:
        try:
            yield from records
        except _BAD_DATA as error:
            cut_off = at_end and isinstance(error, EOFError) and not self._chunk_offsets
            self.damage = self.damage or (CUT_OFF if cut_off else DAMAGED)

    def close(self) -> None:
        self._file.close()
