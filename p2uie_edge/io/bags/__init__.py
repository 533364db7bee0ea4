"""ROS 1 and ROS 2 bags, with no ROS installed.

Each storage file is rewritten in its own format, record by record, so that whatever is not understood
is still kept. Files are read from the front and never through their index, which a power loss takes first.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

IMAGE, COMPRESSED, INFO = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo"))


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    qos: str  # ROS 2's offered profiles, as recorded
    key: int  # tells apart topics of one name in one file
    native: Any = field(compare=False)  # the rest of its record


@dataclass(frozen=True)
class Message:
    topic: Topic
    time: int  # nanoseconds, when it was recorded
    data: bytes | memoryview
    native: Any = None


class Writer(Protocol):
    def add(self, topic: Topic) -> None: ...
    def write(self, message: Message) -> None: ...
    def close(self) -> None: ...


class Storage(Protocol):
    topics: list[Topic]
    count: int | None  # of messages, where the file says
    damage: str  # known once `messages` has ended

    def messages(self) -> Iterator[Message]: ...
    def writer(self, path: Path) -> Writer: ...
    def close(self) -> None: ...
