"""Which files are footage, and finding them in folders."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.bags.folders import BAGS, is_bag_folder
from p2uie_edge.io.photo import PHOTOS, REFUSED
from p2uie_edge.io.video import VIDEOS

DEMO_CLIP = Path(__file__).with_name("synthetic_dive.mp4")


def suffix(path: Path) -> str:
    return path.suffix.lower()


def is_live(address: str) -> bool:
    return bool(re.match(r"(rtsps?|rtp|udp)://|/dev/(video|v4l/)", address))


def kind_of(path: Path) -> str | None:
    if path.is_dir():
        return "bag" if is_bag_folder(path) else None
    return next(
        (kind for kind, ends in (("photo", PHOTOS), ("video", VIDEOS), ("bag", BAGS)) if suffix(path) in ends), None
    )


def check_readable(path: Path) -> None:
    if not path.exists():
        raise P2uieError(f"{path}: no such file or folder")
    if suffix(path) in REFUSED:
        raise P2uieError(f"{path}: {REFUSED[suffix(path)]}")
    if is_bag_folder(path):
        return
    if not path.is_file():
        raise P2uieError(f"{path}: not a regular file")
    if not path.stat().st_size:
        raise P2uieError(f"{path}: the file is empty")


def _raise(error: OSError) -> None:
    raise error


def walk(folder: Path, skip: Path | None = None, on_error: Callable[[OSError], None] = _raise) -> Iterator[Path]:
    """Every visible file and bag below `folder`, in order, following links but entering no folder twice."""
    entered = {skip.resolve()} if skip else set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        here = Path(parent)
        if here.resolve() in entered:
            folders.clear()
            continue
        entered.add(here.resolve())
        if is_bag_folder(here):
            folders.clear()
            yield here
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (here / name for name in sorted(names) if not name.startswith("."))


def find_photos(folder: Path) -> list[Path]:
    return [path for path in walk(folder) if suffix(path) in PHOTOS] if folder.is_dir() else []
