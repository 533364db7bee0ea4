"""ROS 1 and ROS 2 bags, with no ROS installed.

Each storage file is rewritten in its own format, record by record, so that whatever is not understood is still kept.
Files are read from the front, because a power loss takes the index first. An index says where to go on after damage.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

CUT_OFF, DAMAGED = "the recording is cut off", "the recording is damaged"
QOS = "offered_qos_profiles"
# rosbag2 also stores its metadata inside each file. Players work it out again if it is missing.
STALE_METADATA = "the copy of metadata.yaml inside the recording, whose counts would be wrong"


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    serialization: str  # "cdr", "ros1", "protobuf"...
    qos: str  # ROS 2's offered profiles, as recorded
    key: int  # tells apart topics of one name in one file
    native: Any = field(compare=False)  # the rest of its record, which only its storage format understands


@dataclass(frozen=True)
class Message:
    topic: Topic
    time: int  # nanoseconds, when it was recorded
    data: bytes | memoryview  # never writable
    native: Any = None


class Writer(Protocol):
    def add(self, topic: Topic) -> None: ...
    def write(self, message: Message) -> None: ...
    def close(self) -> None: ...


class Storage(Protocol):
    topics: list[Topic]
    counts: Counter[str] | None  # of messages by topic name, where the file says
    damage: str  # known once `messages` has ended
    left_out: set[str]  # what the file holds and its rewritten copy does not; known once that is written

    def messages(self, since: int = 0) -> Iterator[Message]:
        """Where there is an index, it skips most of those recorded before `since`, but never the file's last."""

    def writer(self, path: Path) -> Writer: ...
    def close(self) -> None: ...
