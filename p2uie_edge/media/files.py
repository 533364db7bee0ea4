"""Which files are footage, and finding them in folders."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from p2uie_edge.errors import P2uieError

DEMO_CLIP = Path(__file__).with_name("synthetic_dive.mp4")
# Suffix: the name that Pillow or FFmpeg gives the format.
PHOTOS = {
    ".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP", ".webp": "WEBP",
    ".pgm": "PPM", ".ppm": "PPM",
}  # fmt: skip
CONTAINERS = {
    ".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi", ".ts": "mpegts",
    ".mts": "mpegts", ".m2ts": "mpegts",
}  # fmt: skip
VIDEOS = {
    *CONTAINERS, ".webm", ".mpg", ".mpeg", ".vob", ".wmv", ".asf", ".flv", ".mxf", ".dv", ".3gp", ".h264", ".h265",
    ".264", ".hevc", ".mjpeg", ".mjpg",
}  # fmt: skip
BAGS = {".mcap", ".db3", ".bag", ".active"}
BAG_METADATA = "metadata.yaml"
_RAW = ".dng .cr2 .cr3 .crw .nef .nrw .arw .sr2 .orf .rw2 .raf .pef .srw .gpr .raw .iiq .3fr .x3f"
REFUSED = {
    **dict.fromkeys(_RAW.split(), "camera RAW is not supported: develop it to 16-bit TIFF first"),
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIC is not supported: convert it to JPEG or TIFF first"),
}


def suffix(path: Path) -> str:
    return path.suffix.lower()


def is_live(address: str) -> bool:
    return bool(re.match(r"(rtsps?|rtp|udp)://|/dev/(video|v4l/)", address))


def bag_files(folder: Path) -> list[Path]:
    """The storage files of a ROS 2 bag, in the order that they were recorded."""
    files = [path for path in folder.iterdir() if re.fullmatch(r"[^.].*\.(mcap|db3)(\.zstd)?", path.name)]
    return sorted(files, key=lambda path: [part.zfill(12) for part in re.split(r"(\d+)", path.name)])


def is_bag_folder(path: Path) -> bool:
    """One that rosbag2 made: its files are listed in metadata.yaml or, if that was never written, numbered."""
    if not path.is_dir() or not os.access(path, os.R_OK) or not (files := bag_files(path)):
        return False
    series = {re.sub(r"_\d+\.(mcap|db3)(\.zstd)?$", "_", file.name) for file in files}
    others = any(suffix(file) in PHOTOS or suffix(file) in VIDEOS or file.is_dir() for file in path.iterdir())
    return (path / BAG_METADATA).exists() or (len(series) == 1 and series.pop().endswith("_") and not others)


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
