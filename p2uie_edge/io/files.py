"""Which files are footage, and finding them in folders."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from p2uie_edge.atomic import real_path
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.bags.folders import BAGS, is_bag_folder
from p2uie_edge.io.photo import PHOTOS, READ_ONLY, REFUSED
from p2uie_edge.io.video import VIDEOS

DEMO_CLIP = Path(__file__).with_name("synthetic_dive.mp4")
_KINDS = dict.fromkeys([*PHOTOS, *READ_ONLY], "photo") | dict.fromkeys(VIDEOS, "video") | dict.fromkeys(BAGS, "bag")


def suffix(path: Path) -> str:
    return path.suffix.lower()


def is_live(address: str) -> bool:
    return bool(re.match(r"(rtsps?|rtp|udp|udp265)://|/dev/(video|v4l/)", address))


def kind_of(path: Path) -> str | None:
    if path.is_dir():
        return "bag" if is_bag_folder(path) else None
    return _KINDS.get(suffix(path))


def _argument(path: Path | str) -> str:
    """For a suggested command. The ./ keeps it from being taken for an option or a protocol."""
    return shlex.quote(os.path.join(".", path))


def check_readable(path: Path) -> None:
    if not path.exists():
        raise P2uieError(f"{path}: no such file or folder")
    if suffix(path) in REFUSED:
        raise P2uieError(f"{path}: {REFUSED[suffix(path)].replace('FILE', _argument(path))}")
    if is_bag_folder(path):
        return
    if not path.is_file():
        raise P2uieError(f"{path}: not a regular file")
    if not path.stat().st_size:
        raise P2uieError(f"{path}: the file is empty")


def footage_kind(path: Path) -> str:
    """Like `kind_of`, but it raises P2uieError for what cannot be read."""
    check_readable(path)
    if kind := kind_of(path):
        return kind
    if is_bag_folder(path.parent):
        raise P2uieError(f"{path}: give the bag's folder, {path.parent}")
    convert = f"ffmpeg -i {_argument(path)} {_argument(f'{path}.mp4')}"
    raise P2uieError(
        f"{path}: not a kind of photo, video or bag that is known by its extension. If it is misnamed, rename it; "
        f"otherwise convert it, for a photo to .png and for a video with: {convert}"
    )


def _raise(error: OSError) -> None:
    raise error


def walk(folder: Path, skip: Path | None = None, on_error: Callable[[OSError], None] = _raise) -> Iterator[Path]:
    """Every visible file and bag below `folder`, in order, following links but entering no folder twice.

    A folder that is there both under its own name and through a link is found under its own name.
    """
    root = real_path(folder)
    entered = {real_path(skip)} if skip else set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        here = Path(parent)
        real = real_path(here)
        has_own_name = real.is_relative_to(root) and not any(part[0] == "." for part in real.relative_to(root).parts)
        if real in entered or (has_own_name and real != root / here.relative_to(folder)):
            folders.clear()
            continue
        entered.add(real)
        if is_bag_folder(here):
            folders.clear()
            yield here
            continue
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (here / name for name in sorted(names) if not name.startswith("."))


def find_photos(folder: Path) -> list[Path]:
    return [path for path in walk(folder) if kind_of(path) == "photo"] if folder.is_dir() else []
