"""A bag: one storage file, or a folder of them with metadata.yaml."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml
import zstandard
from rosbags.typesys import Stores, get_typestore

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.bags import COMPRESSED, IMAGE, Message, Storage, Topic
from p2uie_edge.io.bags.folders import BAG_METADATA, bag_files
from p2uie_edge.io.bags.mcap import McapStorage
from p2uie_edge.io.bags.ros1 import Ros1Storage
from p2uie_edge.io.bags.sqlite import SqliteStorage
from p2uie_edge.io.files import suffix

ROOT = "rosbag2_bagfile_information"
_STORAGES: dict[str, Any] = {".mcap": McapStorage, ".db3": SqliteStorage, ".bag": Ros1Storage, ".active": Ros1Storage}


@cache
def _types(ros1: bool) -> Any:
    # The three message types that are opened here have not changed between releases.
    return get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)


class Bag:
    def __init__(self, path: Path) -> None:
        self.path, self._open = path, ExitStack()
        self.files = bag_files(path) if path.is_dir() else [path]
        self.metadata = self._metadata(path / BAG_METADATA) if path.is_dir() else {}
        self.ros1 = suffix(self.files[0]) in (".bag", ".active") if self.files else False
        self.storages: dict[str, Storage] = {}
        self.damage = ""
        try:
            for file in self.files:
                self._add(file)
            if not self.storages:
                raise P2uieError(f"{path}: not a readable bag ({self.damage or 'it has no .mcap or .db3 file'})")
        except BaseException:
            self.close()
            raise
        self.topics = [topic for storage in self.storages.values() for topic in storage.topics]
        counts = [storage.count or 0 for storage in self.storages.values()]
        self.count: int | None = self.metadata.get("message_count") or sum(counts) or None

    def _add(self, file: Path) -> None:
        try:
            if suffix(file) == ".zstd":
                plain = Path(self._open.enter_context(tempfile.TemporaryDirectory()), file.stem)
                with file.open("rb") as packed, plain.open("wb") as unpacked:
                    zstandard.ZstdDecompressor().copy_stream(packed, unpacked)
                file = plain
            self.storages[file.name] = self._open.enter_context(closing(_STORAGES[suffix(file)](file)))
        except (P2uieError, zstandard.ZstdError) as error:
            if file == self.path:
                raise
            self.damage = (
                f"one of its files is unreadable ({reason(error)})"  # often the last, empty after a power loss
            )

    @staticmethod
    def _metadata(path: Path) -> dict[str, Any]:
        """Empty where recording stopped before it was written."""
        try:
            return dict(yaml.safe_load(path.read_bytes())[ROOT]) if path.exists() and path.stat().st_size else {}
        except (yaml.YAMLError, TypeError, KeyError, ValueError) as error:
            raise P2uieError(f"{path}: not a bag's metadata; without this file the bag is still readable") from error

    def messages(self, storage: Storage) -> Iterator[Message]:
        packed = str(self.metadata.get("compression_mode")).lower() == "message"
        for message in storage.messages():
            yield replace(message, data=zstandard.decompress(message.data)) if packed else message
        self.damage = self.damage or storage.damage

    def cameras(self) -> list[str]:
        """The image topics, leaving out depth maps and earlier results."""
        names = {topic.name for topic in self.topics if topic.type in (IMAGE, COMPRESSED)}
        return sorted(name for name in names if not re.search(r"depth|disparity|/enhanced/", name, re.IGNORECASE))

    def unpack(self, message: Message) -> Any:
        types = _types(self.ros1)
        try:
            return (types.deserialize_ros1 if self.ros1 else types.deserialize_cdr)(message.data, message.topic.type)
        except Exception as error:  # the generated readers raise whatever the bad bytes lead to
            raise P2uieError(f"a message is damaged ({reason(error)})") from error

    def pack(self, topic: Topic, **fields: Any) -> memoryview:
        types = _types(self.ros1)
        return (types.serialize_ros1 if self.ros1 else types.serialize_cdr)(
            types.types[topic.type](**fields), topic.type
        )

    def close(self) -> None:
        self._open.close()
