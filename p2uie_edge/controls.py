"""The settings that can change between one frame and the next. Every interface takes their limits from here."""

from __future__ import annotations

from typing import Any

from p2uie_edge.errors import P2uieError

PURPOSES = ("viewing", "tracking")
LIMITS = {"strength": (0.0, 1.0), "brightness": (0.25, 4.0), "saturation": (0.0, 2.0)}
CONTROLS = (*LIMITS, "desnow")  # each is an attribute of Enhancer


class Limited:
    """An attribute that refuses a number outside its LIMITS."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> float:
        return self if instance is None else vars(instance)[self._name]  # type: ignore[return-value]

    def __set__(self, instance: Any, value: float) -> None:
        low, high = LIMITS[self._name]
        if not low <= value <= high:
            raise P2uieError(f"{self._name} is between {low:g} and {high:g}, not {value}")
        vars(instance)[self._name] = float(value)
