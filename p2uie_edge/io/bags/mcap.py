"""MCAP storage.

The library parses and writes the records, but they are found here: its StreamReader drops all of a cut-off chunk,
and ends at the first damaged one.
"""

from __future__ import annotations

import io
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.writer import CompressionType
from mcap.writer import Writer as FileWriter

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.bags import CUT_OFF, DAMAGED, QOS, STALE_METADATA, Message, Topic
from p2uie_edge.io.bags.chunks import ChunkedFile, Span, decompress

MAGIC = b"\x89MCAP0\r\n"
_FIRST_PRIVATE_OPCODE = 0x80
_RECORDS: dict[int, Any] = {
    Opcode.HEADER: records.Header, Opcode.SCHEMA: records.Schema, Opcode.CHANNEL: records.Channel,
    Opcode.ATTACHMENT: records.Attachment, Opcode.METADATA: records.Metadata, Opcode.DATA_END: records.DataEnd,
}  # fmt: skip


def _topics(found: Iterable[Any]) -> dict[int, Topic]:
    schemas, topics = {}, {}
    for record in found:
        if isinstance(record, records.Schema):
            schemas[record.id] = record
        elif isinstance(record, records.Channel):
            schema, qos = schemas.get(record.schema_id), record.metadata.get(QOS, "")
            kind = schema.name if schema else ""
            topics[record.id] = Topic(record.topic, kind, record.message_encoding, qos, record.id, (record, schema))
    return topics


def schema_of(topic: Topic) -> bytes:
    _, schema = topic.native
    return bytes(schema.data)


class McapStorage(ChunkedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if self._read(0, len(MAGIC)) != MAGIC:
            self.close()
            raise P2uieError(f"{path}: not an MCAP file")
        self._compression = ""
        self._extras: list[Any] = []
        self.counts: Counter[str] | None = None
        summary = None
        with suppress(Exception):  # a summary is optional, and a damaged one can raise anything
            self._file.seek(0)
            summary = SeekingReader(self._file, record_size_limit=self.size).get_summary()
        self._topics: dict[int, Topic] = {}
        if summary:
            self._chunk_offsets = {chunk.chunk_start_offset: chunk.message_end_time for chunk in summary.chunk_indexes}
            if all(channel.schema_id in (0, *summary.schemas) for channel in summary.channels.values()):
                self._topics = _topics([*summary.schemas.values(), *summary.channels.values()])
        self._topics = self._topics or _topics(self._records(len(MAGIC)))
        self.topics = list(self._topics.values())
        if summary and summary.statistics and summary.statistics.channel_message_counts:
            self.counts = Counter()
            for topic in self.topics:
                self.counts[topic.name] += summary.statistics.channel_message_counts.get(topic.key, 0)

    def _parse(self, span: Span) -> Iterator[Any]:
        while span.remaining:
            opcode, length = span.numbers("<BQ")
            if opcode == Opcode.CHUNK:  # its length may never have been filled in
                body = Span.of(span.take(min(length, span.remaining)))
                yield from self._until_damage(self._chunk(body), at_end=not span.remaining)
            elif opcode == Opcode.MESSAGE:
                body = Span.of(span.take(length))
                channel, sequence, logged, published = body.numbers("<HIQQ")
                yield records.Message(channel, logged, body.take(body.remaining), published, sequence)  # type: ignore[arg-type]
            elif opcode in _RECORDS:
                yield self._record(opcode, span.take(length))
                if opcode == Opcode.DATA_END:
                    return
            elif opcode == 0:
                raise ValueError("zeros in place of a record")
            else:  # an index, which is written anew, or a program's private record
                span.take(length)
                if opcode >= _FIRST_PRIVATE_OPCODE:
                    self.left_out.add(f"private MCAP records of type {opcode:#x}")

    def _record(self, opcode: int, data: bytes | memoryview) -> Any:
        try:
            record = _RECORDS[opcode].read(ReadDataStream(io.BytesIO(data)))
        except (EndOfFile, OverflowError) as error:
            raise ValueError("a record is shorter than its fields") from error
        if opcode == Opcode.ATTACHMENT and int.from_bytes(data[-4:], "little") not in (0, zlib.crc32(data[:-4])):
            self.damage = self.damage or DAMAGED
            self.left_out.add(f"the attachment {record.name}, which fails its checksum")
            return None
        return record

    def _chunk(self, body: Span) -> Iterator[Any]:
        *_times, size, checksum = body.numbers("<QQQI")
        compression, (length,) = str(body.block(), "ascii"), body.numbers("<Q")
        whole = length <= body.remaining
        data = decompress(compression, body.take(min(length, body.remaining)))
        if whole and (len(data) != size or (checksum and checksum != zlib.crc32(data))):
            raise ValueError("a chunk fails its checksum")
        self._compression = compression
        yield from self._parse(Span.of(data))

    def messages(self, since: int = 0) -> Iterator[Message]:
        self._extras.clear()
        finished = False
        for record in self._records(self._offset_of(since, len(MAGIC))):
            if isinstance(record, records.Message):
                if topic := self._topics.get(record.channel_id):
                    yield Message(topic, record.log_time, record.data, record)
                else:
                    self.damage = self.damage or DAMAGED
            elif isinstance(record, records.Metadata) and record.name == "rosbag2":
                self.left_out.add(STALE_METADATA)
            elif isinstance(record, records.Attachment | records.Metadata):
                self._extras.append(record)
            elif isinstance(record, records.DataEnd):
                finished = True
        if not finished:
            self.damage = self.damage or CUT_OFF

    def writer(self, path: Path) -> McapWriter:
        profile = "ros2"
        for record in self._records(len(MAGIC)):  # as far as the first chunk, to learn how it is compressed
            if isinstance(record, records.Header):
                profile = record.profile
            elif isinstance(record, records.Message):
                break
        return McapWriter(path, profile, CompressionType[self._compression.upper() or "NONE"], self._extras)


class McapWriter:
    def __init__(self, path: Path, profile: str, compression: CompressionType, extras: list[Any]) -> None:
        self._file, self._extras = path.open("wb"), extras
        self._writer = FileWriter(self._file, compression=compression)
        self._writer.start(profile, "p2uie-edge")
        self._schemas: dict[tuple[str, str, bytes], int] = {}
        self._channels: dict[Topic, int] = {}

    def add(self, topic: Topic) -> None:
        channel, schema = topic.native
        schema_id = 0
        if schema:
            definition = schema.name, schema.encoding, schema.data
            if definition not in self._schemas:
                self._schemas[definition] = self._writer.register_schema(*definition)
            schema_id = self._schemas[definition]
        metadata = channel.metadata | ({QOS: topic.qos} if topic.qos else {})
        self._channels[topic] = self._writer.register_channel(topic.name, topic.serialization, schema_id, metadata)

    def write(self, message: Message) -> None:
        old, channel = message.native, self._channels[message.topic]
        self._writer.add_message(channel, message.time, message.data, old.publish_time, old.sequence)  # type: ignore[arg-type]

    def close(self) -> None:
        with self._file:
            for extra in self._extras:
                if isinstance(extra, records.Attachment):
                    self._writer.add_attachment(
                        extra.create_time, extra.log_time, extra.name, extra.media_type, extra.data
                    )
                else:
                    self._writer.add_metadata(extra.name, extra.metadata)
            self._writer.finish()
