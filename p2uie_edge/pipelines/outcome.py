"""What enhancing one input reports."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

Progress = Callable[[int, int | None], None]  # how many are done, and of how many if that is known


@dataclass
class Outcome:
    frames: int
    notes: list[str] = field(default_factory=list)  # what the output could not hold
    damage: str = ""  # what was wrong with an input that was nevertheless written as far as it goes
