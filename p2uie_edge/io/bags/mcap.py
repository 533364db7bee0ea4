"""MCAP storage."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.stream_reader import breakup_chunk
from mcap.writer import CompressionType
from mcap.writer import Writer as FileWriter

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.bags import Message, Topic

MAGIC = b"\x89MCAP0\r\n"
QOS = "offered_qos_profiles"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _ATTACHMENT, _METADATA, _DATA_END = 3, 4, 5, 6, 9, 12, 15
_RECORDS: dict[int, Any] = {
    1: records.Header, _SCHEMA: records.Schema, _CHANNEL: records.Channel, _ATTACHMENT: records.Attachment,
    _METADATA: records.Metadata,
}  # fmt: skip


class McapStorage:
    def __init__(self, path: Path) -> None:
        self._file, self._size = path.open("rb"), path.stat().st_size
        self.damage, self._profile, self._compression = "", "ros2", CompressionType.NONE
        self._extras: list[Any] = []
        if self._file.read(len(MAGIC)) != MAGIC:
            self.close()
            raise P2uieError(f"{path}: not an MCAP file")
        summary = None
        with suppress(McapError, struct.error, OSError, ValueError):
            self._file.seek(0)
            summary = SeekingReader(self._file).get_summary()
        self.count = summary.statistics.message_count if summary and summary.statistics else None
        found = (
            [*summary.schemas.values(), *summary.channels.values()] if summary and summary.channels else self._records()
        )
        schemas, topics = {}, {}
        for record in found:
            if isinstance(record, records.Schema):
                schemas[record.id] = record
            elif isinstance(record, records.Channel):
                schema = schemas.get(record.schema_id)
                qos = record.metadata.get(QOS, "")
                topics[record.id] = Topic(record.topic, schema.name if schema else "", qos, record.id, (record, schema))
        self.topics = list(topics.values())

    def _records(self) -> Iterator[Any]:
        """Our own framing, since the library's drops all of a cut-off chunk, which can hold many seconds."""
        self._file.seek(len(MAGIC))
        self.damage = "the recording is cut off"
        try:
            while True:
                kind, length = struct.unpack("<BQ", self._file.read(9))
                if kind in (0, _DATA_END):
                    self.damage = self.damage * (not kind)
                    return
                whole = length <= self._size - self._file.tell()
                if kind == _CHUNK:
                    *_, name_length = struct.unpack("<QQQII", start := self._file.read(32))
                    rest = self._file.read(name_length + 8)
                    self._compression = CompressionType[rest[:-8].decode().upper() or "NONE"]
                    if whole and self._compression != CompressionType.NONE:
                        body = io.BytesIO(start + rest + self._file.read(length - 40 - name_length))
                        yield from breakup_chunk(records.Chunk.read(ReadDataStream(body)), validate_crc=True)
                    elif self._compression != CompressionType.NONE:
                        return
                    continue  # an uncompressed chunk is just more records
                if not whole:
                    return
                stream = ReadDataStream(io.BytesIO(self._file.read(length)))
                if kind == _MESSAGE:
                    yield records.Message.read(stream, length)
                elif kind in _RECORDS:
                    yield _RECORDS[kind].read(stream)
        except struct.error:
            return
        except Exception as error:  # each decompressor has its own
            self.damage = f"the recording is damaged ({reason(error)})"

    def messages(self) -> Iterator[Message]:
        topics = {topic.key: topic for topic in self.topics}
        for record in self._records():
            if isinstance(record, records.Message) and record.channel_id in topics:
                yield Message(topics[record.channel_id], record.log_time, record.data, record)
            elif isinstance(record, records.Attachment | records.Metadata):
                self._extras.append(record)

    def writer(self, path: Path) -> McapWriter:
        for record in self._records():  # as far as the first chunk, to learn how it is compressed
            if isinstance(record, records.Header):
                self._profile = record.profile
            elif isinstance(record, records.Message):
                break
        return McapWriter(path, self._profile, self._compression, self._extras)

    def close(self) -> None:
        self._file.close()


class McapWriter:
    def __init__(self, path: Path, profile: str, compression: CompressionType, extras: list[Any]) -> None:
        self._file, self._extras = path.open("wb"), extras
        self._writer = FileWriter(self._file, compression=compression)
        self._writer.start(profile, "p2uie-edge")
        self._schemas: dict[int, int] = {0: 0}
        self._channels: dict[Topic, int] = {}

    def add(self, topic: Topic) -> None:
        channel, schema = topic.native
        if schema and schema.id not in self._schemas:
            self._schemas[schema.id] = self._writer.register_schema(schema.name, schema.encoding, schema.data)
        metadata = channel.metadata | ({QOS: topic.qos} if topic.qos else {})
        schema_id = self._schemas[schema.id if schema else 0]
        self._channels[topic] = self._writer.register_channel(topic.name, channel.message_encoding, schema_id, metadata)

    def write(self, message: Message) -> None:
        old = message.native
        self._writer.add_message(
            self._channels[message.topic], message.time, bytes(message.data), old.publish_time, old.sequence
        )

    def close(self) -> None:
        with self._file:
            for extra in self._extras:
                if isinstance(extra, records.Attachment):
                    self._writer.add_attachment(
                        extra.create_time, extra.log_time, extra.name, extra.media_type, extra.data
                    )
                elif extra.name != "rosbag2":  # its copy of metadata.yaml would now be wrong
                    self._writer.add_metadata(extra.name, extra.metadata)
            self._writer.finish()
