"""rosbag2's sqlite3 storage."""

from __future__ import annotations

import errno
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.bags import CUT_OFF, DAMAGED, QOS, STALE_METADATA, Message, Topic

LONGEST_GAP = 50_000  # unreadable rows in a row, after which no more are expected
_ROSBAG2_TABLES = {"schema", "metadata", "topics", "messages", "message_definitions"}


def journals(path: Path) -> list[Path]:
    """Changes that have not reached the database yet."""
    return [file for end in ("-wal", "-journal") if (file := Path(f"{path}{end}")).exists() and file.stat().st_size]


class SqliteStorage:
    def __init__(self, path: Path) -> None:
        """Opening replays any journal, which writes to the database: a file that has one must be a copy."""
        self.damage = ""
        self.left_out: set[str] = set()
        self.counts: Counter[str] | None = None
        replay = bool(journals(path))
        uri = path.absolute().as_uri() + ("" if replay else "?immutable=1")
        self._db = sqlite3.connect(uri, uri=True, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        try:
            self._db.execute("PRAGMA writable_schema = ON")  # which lets a file that is too short be read
            rows = [dict(row) for row in self._db.execute("SELECT * FROM topics")]
        except sqlite3.DatabaseError as error:
            self.close()
            raise P2uieError(f"{path}: not a readable bag ({reason(error)})") from error
        self.topics = [
            Topic(row["name"], row["type"], row["serialization_format"], row.get(QOS, ""), row["id"], row)
            for row in rows
        ]
        with path.open("rb") as file:  # SQLite itself reports only the pages that are there
            pages = int.from_bytes(file.read(32)[28:], "big")
        if not replay and pages * self._db.execute("PRAGMA page_size").fetchone()[0] > path.stat().st_size:
            self.damage = CUT_OFF

    def _row_at(self, since: int) -> int:
        first = "SELECT id FROM messages WHERE timestamp >= ? ORDER BY timestamp LIMIT 1"
        with suppress(sqlite3.DatabaseError):
            return self._db.execute(f"SELECT coalesce(({first}), max(id), 0) FROM messages", (since,)).fetchone()[0]
        return 0

    def messages(self, since: int = 0) -> Iterator[Message]:
        topics = {topic.key: topic for topic in self.topics}
        last, gap = self._row_at(since) if since else 0, 0
        while gap < LONGEST_GAP:
            try:  # Row by row: a cursor reads ahead, and cannot go on after a damaged page.
                row = self._db.execute("SELECT * FROM messages WHERE id >= ? ORDER BY id LIMIT 1", (last,)).fetchone()
            except sqlite3.DatabaseError:
                self.damage, last, gap = self.damage or DAMAGED, last + 1, gap + 1
                continue
            if row is None:
                return
            last, gap = max(last, row["id"]) + 1, 0
            if row["topic_id"] in topics and isinstance(row["timestamp"], int) and isinstance(row["data"], bytes):
                yield Message(topics[row["topic_id"]], row["timestamp"], row["data"], dict(row))
            else:
                self.damage = self.damage or DAMAGED

    def writer(self, path: Path) -> SqliteWriter:
        writer = SqliteWriter(path)
        self.left_out = writer.copy_tables(self._db)
        return writer

    def close(self) -> None:
        self._db.close()


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        if "disk" not in str(error):
            raise
        raise OSError(errno.ENOSPC if "full" in str(error) else errno.EIO, str(error)) from error


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class SqliteWriter:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._ids: dict[Topic, int | None] = {}
        with _disk_errors():
            self._db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")

    def copy_tables(self, source: sqlite3.Connection) -> set[str]:
        """Takes the source's own layout, so that the ROS release that recorded it can play the result.

        Returns what could not be copied.
        """
        left_out = set()
        for pragma in "user_version", "application_id":
            self._db.execute(f"PRAGMA {pragma} = {source.execute(f'PRAGMA {pragma}').fetchone()[0]}")
        listing = "SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL AND name NOT GLOB 'sqlite_*'"
        for kind, name, sql in source.execute(listing).fetchall():
            if kind == "trigger" or not sql.upper().startswith("CREATE "):  # a trigger would run for each new message
                left_out.add(f"the {kind} {name}")
                continue
            try:
                self._db.execute(sql)
                if kind == "table" and name not in ("topics", "messages"):
                    for row in source.execute(f"SELECT * FROM {_quoted(name)}"):
                        if name == "metadata":
                            left_out.add(STALE_METADATA)
                        else:
                            self._insert(name, dict(row))
            except sqlite3.DatabaseError as error:
                left_out.add(f"the {kind} {name} ({reason(error)})")
            if kind == "table" and name not in _ROSBAG2_TABLES:
                left_out.add(f"the messages' old row ids, in case the table {name} refers to them")
        return left_out

    def add(self, topic: Topic) -> None:
        row = topic.native | {"name": topic.name} | ({QOS: topic.qos} if QOS in topic.native else {})
        if topic.name != topic.native["name"]:
            row["id"] = None
        self._ids[topic] = self._insert("topics", row)

    def write(self, message: Message) -> None:
        row = {"id": None, "topic_id": self._ids[message.topic], "timestamp": message.time, "data": message.data}
        self._insert("messages", message.native | row)

    def close(self) -> None:
        with _disk_errors():
            self._db.commit()
            self._db.close()

    def _insert(self, table: str, row: dict[str, Any]) -> int | None:
        with _disk_errors():
            statement = f"INSERT INTO {_quoted(table)} VALUES ({', '.join('?' * len(row))})"
            return self._db.execute(statement, list(row.values())).lastrowid
