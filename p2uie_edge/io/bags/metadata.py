"""The metadata.yaml of a rewritten ROS 2 bag, in the version that the source had."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import yaml

from p2uie_edge.io.bags import Message, Topic
from p2uie_edge.io.bags.bag import ROOT

HUMBLE = 5  # for a bag that lost its own; every later release reads it too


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
    first, last = min(tally.first for tally in tallies), max(tally.last for tally in tallies)
    return {
        "starting_time": {"nanoseconds_since_epoch": first},
        "duration": {"nanoseconds": max(0, last - first)},
        "message_count": sum(tally.counts.total() for tally in tallies),
    }


def rewritten(old: dict[str, Any], tallies: dict[str, Tally]) -> str:
    topics = {(topic.name, topic.type): topic for tally in tallies.values() for topic in tally.topics}
    # Version 9 spells out its policies, where the versions before it number them.
    version = old.get("version") or (
        9 if any("history: k" in t.qos or "history: u" in t.qos for t in topics.values()) else HUMBLE
    )
    listed = [entry["topic_metadata"] for entry in old.get("topics_with_message_count") or []]
    hashes = {entry["type"]: entry.get("type_description_hash", "") for entry in listed}
    counts = sum((tally.counts for tally in tallies.values()), Counter[tuple[str, str]]())
    entries = []
    for key, topic in topics.items():
        qos = (yaml.safe_load(topic.qos) or []) if version >= 9 else topic.qos
        about = {"name": topic.name, "type": topic.type, "serialization_format": "cdr", "offered_qos_profiles": qos}
        about |= {"type_description_hash": hashes.get(topic.type, "")} if version >= 7 else {}
        entries.append({"topic_metadata": about, "message_count": counts[key]})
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
