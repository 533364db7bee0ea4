"""Which of a bag's topics to take frames from."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.bags import COMPRESSED, IMAGE
from p2uie_edge.io.bags.bag import Bag


def choose_cameras(bag: Bag, topics: Sequence[str]) -> list[str]:
    images = {topic.name for topic in bag.topics if topic.type in (IMAGE, COMPRESSED)}
    names = [name if name in images else "/" + name for name in dict.fromkeys(topics)] or bag.cameras()
    if not images:
        raise P2uieError(f"{bag.path}: it has no Image or CompressedImage topic")
    if not set(names) <= images or (len(names) != 1 and not topics):
        problem = f"no image topic {min(set(names) - images)}" if topics else "no single camera topic"
        choices = ", ".join(f"--topic {shlex.quote(name)}" for name in sorted(images))
        raise P2uieError(f"{bag.path}: it has {problem}; choose from {choices}")
    return names
