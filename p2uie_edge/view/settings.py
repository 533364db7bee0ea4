"""The settings that every viewer shares, and the command line that starts with them."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

from p2uie_edge.controls import LIMITS
from p2uie_edge.errors import P2uieError


def checked_number(name: str, value: Any, low: float, high: float) -> float:
    if type(value) not in (int, float) or not low <= value <= high:  # NaN fails too
        raise P2uieError(f"{name} is a number between {low:g} and {high:g}")
    return float(value)


def checked_switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise P2uieError(f"{name} is true or false")
    return value


@dataclass(frozen=True)
class Settings:
    strength: float = 1.0
    brightness: float = 1.0
    saturation: float = 1.0
    desnow: bool = False
    enabled: bool = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in LIMITS:
                checked_number(name, value, *LIMITS[name])
            else:
                checked_switch(name, value)

    def changed(self, changes: Any) -> Settings:
        """`changes` comes from outside. If any of it is wrong, all of it is refused."""
        names = [field.name for field in fields(self)]
        if not isinstance(changes, dict) or not changes.keys() <= set(names):
            raise P2uieError(f"the settings are {', '.join(names)}")
        return replace(self, **changes)

    def options(self) -> list[str]:
        """Those that differ from the defaults. Strength 0 gives the same picture as enhancement off."""
        settings = self if self.enabled else replace(self, strength=0)
        numbers = {name: getattr(settings, name) for name in LIMITS}
        words = [word for name, value in numbers.items() if value != 1 for word in (f"--{name}", f"{value:g}")]
        return [*words, "--desnow"] if self.desnow else words
