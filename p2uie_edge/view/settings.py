"""The settings that every viewer shares, and the command line that starts with them."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

from p2uie_edge.controls import LIMITS, Controls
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
class SharedControls(Controls):
    enabled: bool = True

    def changed(self, changes: Any) -> SharedControls:
        """`changes` comes from outside. If any of it is wrong, all of it is refused."""
        names = [field.name for field in fields(self)]
        if not isinstance(changes, dict) or not changes.keys() <= set(names):
            raise P2uieError(f"the settings are {', '.join(names)}")
        for name, value in changes.items():
            if name in LIMITS:
                checked_number(name, value, *LIMITS[name])
            else:
                checked_switch(name, value)
        return replace(self, **changes)

    def options(self) -> list[str]:
        """Those that differ from the defaults. Strength 0 gives the same picture as enhancement off."""
        controls = self if self.enabled else replace(self, strength=0)
        numbers = {name: value for name in LIMITS if (value := getattr(controls, name)) != getattr(Controls, name)}
        words = [word for name, value in numbers.items() for word in (f"--{name}", f"{value:g}")]
        return [*words, "--desnow"] if self.desnow else words
