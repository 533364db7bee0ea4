"""Which photos are held out. Whole dives are, since a frame's neighbours show the same scene."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence

from p2uie_training.data.photos import Item

ONE_IN = 20
LARGEST_SHARE = 0.25  # of a set's photos; a larger dive is too much to leave out of training
_NUMBER = re.compile(r"\d+")


def dive_of(stem: str) -> str:
    """What the names of one dive's photos have in common: all but their numbers."""
    return _NUMBER.sub("#", stem)


def _dives(items: Sequence[Item]) -> dict[tuple[str, str], list[Item]]:
    """By folder and name. A dive is one video's frames, or one folder's photos that are named alike."""
    dives: dict[tuple[str, str], list[Item]] = {}
    for item in items:
        dives.setdefault((str(item.photo.parent), item.dive or dive_of(item.photo.stem)), []).append(item)
    return dives


def _code(item: Item, name: str) -> int:
    """The two nearest folders' names are part of it, as TartanAir names the trajectory in the upper one."""
    return zlib.crc32("/".join([*(() if item.dive else item.photo.parent.parts[-2:]), name]).encode())


def _held_out(items: Sequence[Item]) -> list[Item]:
    dives = _dives(items)
    small = [(name, dive) for (_, name), dive in dives.items() if len(dive) <= LARGEST_SHARE * len(items)]
    if small:
        chosen = [item for name, dive in small if _code(dive[0], name) < 2**32 // ONE_IN for item in dive]
        return chosen or min((dive for _, dive in small), key=len)
    # With so few dives, each gives its last frames, which meet the others at one place only.
    ends = []
    for dive in dives.values():
        dive.sort(key=lambda item: [int(number) for number in _NUMBER.findall(item.photo.stem)])
        ends += dive[-max(1, len(dive) // ONE_IN) :] if len(dive) > 1 else []
    return ends or list(items[-1:])


def split(items: Sequence[Item], held_out: bool) -> list[Item]:
    """One dive in twenty is held out, chosen by its name. A single photo has to serve on both sides."""
    chosen = set(_held_out(items))
    return [item for item in items if (item in chosen) == held_out] or list(items)
