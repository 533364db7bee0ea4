"""The settings that can change between one frame and the next. Every interface takes their limits from here."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from p2uie_edge.errors import P2uieError

T = TypeVar("T")
PURPOSES = ("viewing", "tracking")
LIMITS = {"strength": (0.0, 1.0), "brightness": (0.25, 4.0), "saturation": (0.0, 2.0), "denoise": (0.0, 1.0)}


@dataclass(frozen=True)
class Controls:
    strength: float = 1.0
    brightness: float = 1.0
    saturation: float = 1.0
    denoise: float = 1.0
    desnow: bool = False

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            value = getattr(self, name)
            if not low <= value <= high:  # NaN fails too
                raise P2uieError(f"{name} is between {low:g} and {high:g}, not {value}")
            object.__setattr__(self, name, float(value))


class Control(Generic[T]):
    """An attribute that stands for the field of the same name in its owner's `controls`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        return self if instance is None else getattr(instance.controls, self._name)  # type: ignore[return-value]

    def __set__(self, instance: Any, value: T) -> None:
        instance.controls = replace(instance.controls, **{self._name: value})
