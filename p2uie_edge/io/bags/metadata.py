"""A ROS 2 bag's metadata.yaml. It is rewritten in the version that the source had."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.bags import QOS, Message, Topic

ROOT = "rosbag2_bagfile_information"
HUMBLE = 5  # for a bag that lost its own; every later release reads it too


@dataclass(frozen=True)
class ListedTopic:
    name: str
    type: str
    messages: int
    details: dict[str, Any]  # as the file has them


def listed_topics(metadata: dict[str, Any]) -> list[ListedTopic]:
    return [
        ListedTopic(
            entry["topic_metadata"]["name"],
            entry["topic_metadata"]["type"],
            int(entry["message_count"]),
            entry["topic_metadata"],
        )
        for entry in metadata.get("topics_with_message_count") or []
    ]


def read_metadata(path: Path) -> dict[str, Any]:
    """Empty where recording stopped before it was written."""
    if not path.exists() or not path.stat().st_size:
        return {}
    try:
        metadata = dict(yaml.safe_load(path.read_bytes())[ROOT])
        listed_topics(metadata)
    except (yaml.YAMLError, TypeError, KeyError, ValueError) as error:
        raise P2uieError(f"{path}: not a bag's metadata; without this file the bag is still readable") from error
    return metadata


@dataclass
class Tally:
    """What went into one storage file."""

    topics: list[Topic] = field(default_factory=list)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    first: int = 2**63 - 1
    last: int = 0

    def add(self, message: Message) -> None:
        self.counts[message.topic.name, message.topic.type] += 1
        self.first, self.last = min(self.first, message.time), max(self.last, message.time)


def _span(tallies: list[Tally]) -> dict[str, Any]:
    last = max(tally.last for tally in tallies)
    first = min(last, *(tally.first for tally in tallies))
    return {
        "starting_time": {"nanoseconds_since_epoch": first},
        "duration": {"nanoseconds": last - first},
        "message_count": sum(tally.counts.total() for tally in tallies),
    }


def rewritten(old: dict[str, Any], tallies: dict[str, Tally], keep_topics: bool) -> str:
    """`keep_topics` keeps the entries of `old`, which may list topics that have no message and so are in no file."""
    topics = {(topic.name, topic.type): topic for tally in tallies.values() for topic in tally.topics}
    # Version 9 spells out its policies, where the versions before it number them.
    version = old.get("version") or (
        9 if any("history: k" in t.qos or "history: u" in t.qos for t in topics.values()) else HUMBLE
    )
    listed = listed_topics(old)
    hashes = {topic.type: topic.details.get("type_description_hash", "") for topic in listed}
    counts = sum((tally.counts for tally in tallies.values()), Counter[tuple[str, str]]())
    details = {(topic.name, topic.type): topic.details for topic in listed} if keep_topics else {}
    for key, topic in topics.items():
        qos = (yaml.safe_load(topic.qos) or []) if version >= 9 else topic.qos
        about = {"name": topic.name, "type": topic.type, "serialization_format": topic.serialization, QOS: qos}
        about |= {"type_description_hash": hashes.get(topic.type, "")} if version >= 7 else {}
        details.setdefault(key, about)
    entries = [{"topic_metadata": about, "message_count": counts[key]} for key, about in details.items()]
    defaults = {"custom_data": None, "ros_distro": ""} if version >= 9 else {}
    new = defaults | old | _span(list(tallies.values())) | {
        "version": version,
        "storage_identifier": "mcap" if next(iter(tallies)).endswith(".mcap") else "sqlite3",
        "topics_with_message_count": entries,
        "compression_format": "",
        "compression_mode": "",
        "relative_file_paths": list(tallies),
        "files": [{"path": name} | _span([tally]) for name, tally in tallies.items()],
    }  # fmt: skip
    return yaml.safe_dump({ROOT: new}, sort_keys=False)
