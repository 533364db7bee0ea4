"""ROS 1 bags, format 2.0."""

from __future__ import annotations

import shlex
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import lz4.frame

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.bags import CUT_OFF, DAMAGED, Message, Topic
from p2uie_edge.io.bags.chunks import ChunkedFile, Span, decompress

MAGIC = b"#ROSBAG V2.0\n"
CHUNK_BYTES = 1 << 20
_HEADER_BYTES = 4096  # of the first record's fields and padding; ROS's tools overwrite it in place
_MESSAGE, _BAG, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([op]) for op in range(2, 8))
Fields = dict[str, bytes]


class Record(NamedTuple):
    header: Fields
    data: bytes | memoryview

    def number(self, name: str) -> int:
        return int.from_bytes(self.header.get(name, b""), "little")

    def time(self, name: str) -> int:
        nanoseconds, seconds = divmod(self.number(name), 2**32)
        return seconds * 10**9 + nanoseconds


def _parse_fields(data: bytes | memoryview) -> Fields:
    span, fields = Span.of(data), {}
    while span.remaining:
        name, _, value = bytes(span.block()).partition(b"=")
        fields[name.decode()] = value
    return fields


class Ros1Storage(ChunkedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._compression = "none"
        self.counts: Counter[str] | None = None
        start = self._read(0, len(MAGIC))
        first = next(self._records(len(MAGIC)), Record({}, b"")) if start == MAGIC else None
        if first is None or first.header.get("encryptor"):
            self.close()
            quoted = shlex.quote(str(path))
            if first:
                raise P2uieError(f"{path}: it is encrypted; run `rosbag decrypt {quoted}` first")
            if start.startswith(b"#ROS"):
                raise P2uieError(f"{path}: its format is older than 2.0; convert it with `rosbag fix {quoted} new.bag`")
            raise P2uieError(f"{path}: not a ROS 1 bag")
        position = first.number("index_pos")
        index = list(self._records(position)) if 0 < position < self.size else []
        chunks = [record for record in index if record.header["op"] == _CHUNK_INFO]
        self._chunk_offsets = {chunk.number("chunk_pos"): chunk.time("end_time") for chunk in chunks}
        self._topics = self._connections(iter(index))
        self._indexed = bool(index) and len(index) == first.number("conn_count") + first.number("chunk_count")
        if self._indexed:
            self.counts = Counter()
            for chunk in chunks:
                for key, count in struct.iter_unpack("<II", chunk.data):
                    self.counts[self._topics[key].name if key in self._topics else ""] += count
        else:
            self._topics |= self._connections(self._records(len(MAGIC)))
        self.topics = list(self._topics.values())

    def _connections(self, records: Iterator[Record]) -> dict[int, Topic]:
        def topics() -> Iterator[Topic]:
            for record in records:
                if record.header["op"] == _CONNECTION:
                    fields, name = _parse_fields(record.data), record.header["topic"].decode()
                    yield Topic(name, fields["type"].decode(), "ros1", "", record.number("conn"), (name, fields))

        return {topic.key: topic for topic in self._until_damage(topics(), at_end=False)}

    def _parse(self, span: Span) -> Iterator[Record]:
        while span.remaining:
            header = _parse_fields(span.block())
            if header["op"] == _CHUNK:
                (length,) = span.numbers("<I")  # 0 in a chunk that was still being written
                data = span.take(min(length or span.remaining, span.remaining))
                yield from self._until_damage(self._chunk(Record(header, data), length), at_end=not span.remaining)
            else:
                yield Record(header, span.block())

    def _chunk(self, chunk: Record, length: int) -> Iterator[Record]:
        compression = chunk.header["compression"].decode()
        data = decompress(compression, chunk.data)
        if len(chunk.data) == length and len(data) != chunk.number("size"):
            raise ValueError("a chunk is not of its stated size")
        self._compression = compression
        yield from self._parse(Span.of(data))

    def messages(self, since: int = 0) -> Iterator[Message]:
        for record in self._records(self._offset_of(since, len(MAGIC))):
            if record.header["op"] != _MESSAGE:
                continue
            topic, time = self._topics.get(record.number("conn")), record.header.get("time", b"")
            if topic and len(time) == 8:
                yield Message(topic, record.time("time"), record.data)
            else:
                self.damage = self.damage or DAMAGED
        if not self._indexed:
            self.damage = self.damage or CUT_OFF

    def writer(self, path: Path) -> Ros1Writer:
        next(self.messages(), None)  # to learn how it is compressed
        return Ros1Writer(path, self._compression != "none")


def _u32(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)


def _time(nanoseconds: int) -> bytes:
    return _u32(*divmod(nanoseconds, 10**9))


def _fields(fields: Fields) -> bytes:
    pairs = (name.encode() + b"=" + value for name, value in fields.items())
    return b"".join(_u32(len(pair)) + pair for pair in pairs)


def _record(data: bytes | memoryview, **header: bytes) -> bytes:
    fields = _fields(header)
    return b"".join([_u32(len(fields)), fields, _u32(len(data)), data])


class Ros1Writer:
    """Lays a bag out as ROS does. The writer in rosbags drops connection fields, and ROS cannot read its LZ4."""

    def __init__(self, path: Path, compressed: bool) -> None:
        self._file, self._compressed = path.open("wb"), compressed
        self._ids: dict[Topic, int] = {}
        self._connections: list[bytes] = []
        self._chunk_infos: list[bytes] = []
        self._chunk = bytearray()
        self._entries: dict[int, list[tuple[int, int]]] = defaultdict(list)  # by connection: time, offset in the chunk
        self._write_header(0)

    def add(self, topic: Topic) -> None:
        recorded_name, fields = topic.native
        name, self._ids[topic] = topic.name.encode(), len(self._connections)
        if topic.name != recorded_name:
            fields = fields | {"topic": name}
        self._connections.append(_record(_fields(fields), op=_CONNECTION, conn=_u32(self._ids[topic]), topic=name))
        self._chunk += self._connections[-1]

    def write(self, message: Message) -> None:
        connection = self._ids[message.topic]
        self._entries[connection].append((message.time, len(self._chunk)))
        self._chunk += _record(message.data, op=_MESSAGE, conn=_u32(connection), time=_time(message.time))
        if len(self._chunk) > CHUNK_BYTES:
            self._write_chunk()

    def close(self) -> None:
        with self._file:
            if self._entries:
                self._write_chunk()
            index_position = self._file.tell()
            self._file.writelines(self._connections + self._chunk_infos)
            self._write_header(index_position)

    def _write_header(self, index_position: int) -> None:
        header = {
            "op": _BAG, "index_pos": struct.pack("<Q", index_position), "conn_count": _u32(len(self._connections)),
            "chunk_count": _u32(len(self._chunk_infos)),
        }  # fmt: skip
        self._file.seek(0)
        self._file.write(MAGIC + _record(b" " * (_HEADER_BYTES - len(_fields(header))), **header))

    def _write_chunk(self) -> None:
        position, data, compression = self._file.tell(), memoryview(self._chunk), b"none"
        if self._compressed:  # the only form of LZ4 frame that ROS reads
            data = lz4.frame.compress(data, block_linked=False, content_checksum=True, store_size=False)
            compression = b"lz4"
        self._file.write(_record(data, op=_CHUNK, compression=compression, size=_u32(len(self._chunk))))
        for connection, entries in self._entries.items():
            index = b"".join(_time(time) + _u32(offset) for time, offset in sorted(entries))
            self._file.write(_record(index, op=_INDEX, ver=_u32(1), conn=_u32(connection), count=_u32(len(entries))))
        times = [time for entries in self._entries.values() for time, _ in entries]
        counts = b"".join(_u32(connection, len(entries)) for connection, entries in self._entries.items())
        info = _record(
            counts, op=_CHUNK_INFO, ver=_u32(1), chunk_pos=struct.pack("<Q", position), start_time=_time(min(times)),
            end_time=_time(max(times)), count=_u32(len(self._entries)),
        )  # fmt: skip
        self._chunk_infos.append(info)
        self._chunk, self._entries = bytearray(), defaultdict(list)
