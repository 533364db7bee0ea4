"""A bag: one storage file, or a folder of them with metadata.yaml."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import zstandard

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.bags import DAMAGED, Message, Storage
from p2uie_edge.io.bags.folders import BAG_METADATA, bag_files, series_of
from p2uie_edge.io.bags.mcap import McapStorage
from p2uie_edge.io.bags.metadata import listed_topics, read_metadata
from p2uie_edge.io.bags.ros1 import Ros1Storage
from p2uie_edge.io.bags.sqlite import SqliteStorage, journals
from p2uie_edge.io.files import suffix

_STORAGES: dict[str, Any] = {".mcap": McapStorage, ".db3": SqliteStorage, ".bag": Ros1Storage, ".active": Ros1Storage}


def _disk_scratch() -> str | None:
    """/tmp is often small and in memory, whereas /var/tmp is on disk."""
    return "/var/tmp" if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK) else None


def _own_files(folder: Path, metadata: dict[str, Any]) -> list[Path]:
    """Without other recordings in the folder, such as an enhanced split. If the listed files were renamed, all."""
    listed = {series_of(Path(str(name)).name) for name in metadata.get("relative_file_paths") or ()}
    files = bag_files(folder)
    return [file for file in files if series_of(file.name) in listed] or files


class Bag:
    """Only one of its files is open at a time. One that must first be unpacked or copied goes under `scratch`."""

    def __init__(self, path: Path, scratch: Path | None = None) -> None:
        self.path, self._scratch = path, scratch or _disk_scratch()
        self.metadata = read_metadata(path / BAG_METADATA) if path.is_dir() else {}
        self.files = _own_files(path, self.metadata) if path.is_dir() else [path]
        self._damage: dict[Path, str] = {}
        self._bad_messages: dict[Path, int] = {}
        self._open: dict[Path, Storage] = {}
        self._cleanup = ExitStack()
        listed = listed_topics(self.metadata)
        self.types = {topic.name: topic.type for topic in listed}
        indexed: list[Counter[str] | None] = []
        # Where metadata.yaml lists the topics, no compressed file is unpacked just to find them.
        for _, storage in self.storages([file for file in self.files if not listed or suffix(file) != ".zstd"]):
            self.types |= {topic.name: topic.type for topic in storage.topics}
            indexed.append(storage.counts)
        if len(self._damage) == len(self.files) and not indexed:
            raise P2uieError(f"{path}: not a readable bag ({self.damage or 'it has no .mcap or .db3 file'})")
        self.counts: Counter[str] | None = None  # of messages by topic, where the bag says
        if listed:
            self.counts = sum((Counter({topic.name: topic.messages}) for topic in listed), Counter[str]())
        elif None not in indexed:
            self.counts = sum(filter(None, indexed), Counter[str]())
        self.count: int | None = self.metadata.get("message_count") or (self.counts.total() if self.counts else None)

    @property
    def damage(self) -> str:
        """What was wrong with the files that have been read."""
        problems = [text if file == self.path else f"{file.name}: {text}" for file, text in self._damage.items()]
        if bad := sum(self._bad_messages.values()):
            problems.append(f"{bad} of its compressed messages could not be unpacked")
        return "; ".join(problems)

    def storages(self, files: list[Path] | None = None) -> Iterator[tuple[Path, Storage]]:
        """Each readable file, in order. It stays open until the next is asked for."""
        for file in self.files if files is None else files:
            try:
                if file not in self._open:
                    self.close()
                    plain = self._readable_copy(file)
                    self._open[file] = self._cleanup.enter_context(closing(_STORAGES[suffix(plain)](plain)))
            except P2uieError as error:
                self.close()
                if file == self.path:
                    raise
                self._damage[file] = str(error).removeprefix(f"{plain}: ")  # often the last, empty after a power loss
                continue
            yield file, self._open[file]

    def _readable_copy(self, file: Path) -> Path:
        """`file` itself, unless it is compressed or has a journal to replay: an input is never written to."""
        if suffix(file) != ".zstd" and not journals(file):
            return file
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix=".p2uie-", dir=self._scratch)))
        copy = folder / file.name.removesuffix(".zstd")
        if suffix(file) != ".zstd":
            for part in file, *journals(file):
                shutil.copyfile(part, folder / part.name)
            return copy
        with file.open("rb") as packed, copy.open("wb") as unpacked:
            try:
                zstandard.ZstdDecompressor().copy_stream(packed, unpacked)
            except zstandard.ZstdError:  # what came before the damage is still read
                self._damage[file] = DAMAGED
        return copy

    def messages_in(self, file: Path, since: int = 0) -> Iterator[Message]:
        """Those of the file that is open."""
        storage, self._bad_messages[file] = self._open[file], 0
        all_compressed = str(self.metadata.get("compression_mode")).lower() == "message"
        for message in storage.messages(since):
            # CDR starts with a zero, so its compression can be seen even if metadata.yaml was never written.
            if all_compressed or (message.topic.serialization == "cdr" and message.data[:4] == zstandard.FRAME_HEADER):
                try:
                    message = replace(message, data=zstandard.decompress(message.data))
                except (zstandard.ZstdError, MemoryError):  # a damaged size can be any number
                    self._bad_messages[file] += 1
                    continue
            yield message
        if storage.damage:
            self._damage.setdefault(file, storage.damage)

    def messages(self, topic: str | None, since: int = 0) -> Iterator[Message]:
        """Of one topic, or of all. Where there is an index, it skips most of those recorded before `since`."""
        for file, _ in self.storages():
            yield from (message for message in self.messages_in(file, since) if topic in (None, message.topic.name))

    def close(self) -> None:
        self._open.clear()
        self._cleanup.close()
