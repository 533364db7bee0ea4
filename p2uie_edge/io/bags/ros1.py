"""ROS 1 bags, format 2.0."""

from __future__ import annotations

import bz2
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame
from rosbags.rosbag1 import Writer as FileWriter

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.bags import Message, Topic

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG, _CHUNK, _CONNECTION = b"\2", b"\3", b"\5", b"\7"
Fields = dict[str, bytes]


def _block(file: BinaryIO, end: int) -> bytes:
    (length,) = struct.unpack("<I", file.read(4))
    if length > end - file.tell():
        raise EOFError
    return file.read(length)


def _fields(data: bytes) -> Fields:
    file, fields = io.BytesIO(data), {}
    while file.tell() < len(data):
        name, _, value = _block(file, len(data)).partition(b"=")
        fields[name.decode()] = value
    return fields


class Ros1Storage:
    def __init__(self, path: Path) -> None:
        self._file, self._size = path.open("rb"), path.stat().st_size
        self.damage, self._compression = "", b"none"
        self.count: int | None = None
        if self._file.read(len(MAGIC)) != MAGIC:
            self.close()
            raise P2uieError(f"{path}: not a ROS 1 bag of format 2.0")
        header = next(self._records(len(MAGIC)), ({}, b""))[0]
        if header.get("encryptor"):
            self.close()
            raise P2uieError(f"{path}: it is encrypted; run `rosbag decrypt` first")
        index = int.from_bytes(header.get("index_pos", b""), "little")
        self.topics = self._topics(index) if index else []
        self._indexed = bool(index) and len(self.topics) == int.from_bytes(header["conn_count"], "little")
        if not self._indexed:
            self.topics = self._topics(len(MAGIC))

    def _topics(self, start: int) -> list[Topic]:
        topics = {}
        for header, data in self._records(start):
            if header["op"] == _CONNECTION:
                about = {name: value.decode(errors="replace") for name, value in _fields(data).items()}
                key = int.from_bytes(header["conn"], "little")
                topics[key] = Topic(header["topic"].decode(), about["type"].replace("/", "/msg/", 1), "", key, about)
        return list(topics.values())

    def _walk(self, file: BinaryIO, end: int) -> Iterator[tuple[Fields, bytes]]:
        while file.tell() < end:
            header = _fields(_block(file, end))
            if header["op"] != _CHUNK:
                yield header, _block(file, end)
                continue
            self._compression = header["compression"]
            if self._compression == b"none":  # just more records, whether or not its length was ever filled in
                file.read(4)
            else:
                inside = {b"bz2": bz2.decompress, b"lz4": lz4.frame.decompress}[self._compression](_block(file, end))
                yield from self._walk(io.BytesIO(inside), len(inside))

    def _records(self, start: int) -> Iterator[tuple[Fields, bytes]]:
        self._file.seek(start)
        try:
            yield from self._walk(self._file, self._size)
        except (EOFError, struct.error):
            self.damage = "the recording is cut off"
        except (KeyError, ValueError, RuntimeError, OSError) as error:
            self.damage = f"the recording is damaged ({reason(error)})"

    def messages(self) -> Iterator[Message]:
        topics = {topic.key: topic for topic in self.topics}
        for header, data in self._records(len(MAGIC)):
            if header["op"] == _MESSAGE and (topic := topics.get(int.from_bytes(header["conn"], "little"))):
                seconds, nanoseconds = struct.unpack("<II", header["time"])
                yield Message(topic, seconds * 10**9 + nanoseconds, data)
        self.damage = self.damage or "the recording is cut off" * (not self._indexed)

    def writer(self, path: Path) -> Ros1Writer:
        next(self.messages(), None)  # to learn how it is compressed
        return Ros1Writer(path, self._compression != b"none")

    def close(self) -> None:
        self._file.close()


class Ros1Writer:
    def __init__(self, path: Path, compressed: bool) -> None:
        self._writer = FileWriter(path)
        if compressed:
            self._writer.set_compression(FileWriter.CompressionFormat.LZ4)
        self._writer.open()
        self._connections: dict[Topic, Any] = {}
        self._alike: dict[tuple[Any, ...], Any] = {}  # the library refuses two connections that are alike

    def add(self, topic: Topic) -> None:
        about = topic.native
        latching = int(about["latching"]) if about.get("latching") else None
        details = {"msgdef": about["message_definition"], "md5sum": about["md5sum"], "callerid": about.get("callerid")}
        key = topic.name, topic.type, latching, *details.values()
        if key not in self._alike:
            self._alike[key] = self._writer.add_connection(topic.name, topic.type, latching=latching, **details)
        self._connections[topic] = self._alike[key]

    def write(self, message: Message) -> None:
        self._writer.write(self._connections[message.topic], message.time, message.data)

    def close(self) -> None:
        self._writer.close()
