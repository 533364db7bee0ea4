"""rosbag2's sqlite3 storage."""

from __future__ import annotations

import errno
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.io.bags import Message, Topic

QOS = "offered_qos_profiles"


class SqliteStorage:
    def __init__(self, path: Path) -> None:
        self.damage, self._open = "", ExitStack()
        self.count: int | None = None
        journals = [j for end in ("-wal", "-journal") if (j := Path(f"{path}{end}")).exists() and j.stat().st_size]
        uri = f"{path.absolute().as_uri()}?immutable=1"
        if journals:  # replaying one writes to the database, and an input is never written to
            scratch = self._open.enter_context(tempfile.TemporaryDirectory())
            for file in path, *journals:
                shutil.copyfile(file, Path(scratch, file.name))
            uri = Path(scratch, path.name).as_uri()
        try:
            self._db = sqlite3.connect(uri, uri=True, check_same_thread=False)
            self._open.callback(self._db.close)
            self._db.execute("PRAGMA writable_schema = ON")  # which lets a file that is too short be read
            cursor = self._db.execute("SELECT * FROM topics")
            rows = [dict(zip([column[0] for column in cursor.description], row, strict=True)) for row in cursor]
        except sqlite3.DatabaseError as error:
            self.close()
            raise P2uieError(f"{path}: not a readable bag ({reason(error)})") from error
        self.topics = [Topic(row["name"], row["type"], row.get(QOS, ""), row["id"], row) for row in rows]
        page, pages = (self._db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_size", "page_count"))
        self._short = not journals and page * pages > path.stat().st_size

    def messages(self) -> Iterator[Message]:
        topics, last = {topic.key: topic for topic in self.topics}, -1
        # Row by row: a cursor reads ahead, and would lose the last good row to the first bad one.
        query = "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? ORDER BY id LIMIT 1"
        try:
            while row := self._db.execute(query, (last,)).fetchone():
                last, topic, time, data = row
                if topic in topics:
                    yield Message(topics[topic], time, data)
        except sqlite3.DatabaseError:
            self.damage = "the recording is cut off or damaged"
        self.damage = self.damage or "the recording is cut off" * self._short

    def writer(self, path: Path) -> SqliteWriter:
        return SqliteWriter(path, self._db)

    def close(self) -> None:
        self._open.close()


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(errno.ENOSPC if "full" in str(error) else errno.EIO, str(error)) from error


class SqliteWriter:
    """The source's own tables, so that the ROS release that recorded a bag can play the result."""

    def __init__(self, path: Path, source: sqlite3.Connection) -> None:
        self._db = sqlite3.connect(path)
        self._ids: dict[Topic, int | None] = {}
        with _disk_errors():
            self._db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            definitions = "SELECT name, sql FROM sqlite_master WHERE sql NOT NULL AND name NOT LIKE 'sqlite_%'"
            for name, sql in source.execute(definitions).fetchall():
                if sql.upper().startswith(("CREATE TABLE", "CREATE INDEX")):
                    self._db.execute(sql)
                if name in ("schema", "message_definitions"):  # `metadata` would now be wrong
                    for row in source.execute(f"SELECT * FROM {name}"):
                        self._db.execute(f"INSERT INTO {name} VALUES ({', '.join('?' * len(row))})", row)

    def add(self, topic: Topic) -> None:
        row = topic.native | {"id": None, "name": topic.name} | ({QOS: topic.qos} if QOS in topic.native else {})
        insert = f"INSERT INTO topics VALUES ({', '.join('?' * len(row))})"
        self._ids[topic] = self._db.execute(insert, list(row.values())).lastrowid

    def write(self, message: Message) -> None:
        with _disk_errors():
            row = self._ids[message.topic], message.time, message.data
            self._db.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (?, ?, ?)", row)

    def close(self) -> None:
        with _disk_errors():
            self._db.commit()
            self._db.close()
