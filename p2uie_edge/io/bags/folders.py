"""Which files and folders are bags."""

from __future__ import annotations

import os
import re
from pathlib import Path

from p2uie_edge.io.photo import PHOTOS
from p2uie_edge.io.video import VIDEOS

BAGS = {".mcap", ".db3", ".bag", ".active"}
BAG_METADATA = "metadata.yaml"


def bag_files(folder: Path) -> list[Path]:
    """The storage files of a ROS 2 bag, in the order that they were recorded."""
    files = [path for path in folder.iterdir() if re.fullmatch(r"[^.].*\.(mcap|db3)(\.zstd)?", path.name)]
    # If both are there, recording stopped while the file was being compressed.
    files = [path for path in files if path.suffix != ".zstd" or not path.with_suffix("").exists()]
    return sorted(files, key=lambda path: [part.zfill(12) for part in re.split(r"(\d+)", path.name)])


def series_of(name: str) -> str:
    """What the names of one recording's splits share. It ends in _ if they are numbered."""
    return re.sub(r"((?<=_)\d+)?\.(mcap|db3)(\.zstd)?$", "", name)


def is_bag_folder(path: Path) -> bool:
    """One that rosbag2 made: its files are listed in metadata.yaml or, if that was never written, numbered."""
    if not path.is_dir() or not os.access(path, os.R_OK) or not (files := bag_files(path)):
        return False
    series = {series_of(file.name) for file in files}
    others = any(file.suffix.lower() in {*PHOTOS, *VIDEOS} or file.is_dir() for file in path.iterdir())
    return (path / BAG_METADATA).exists() or (len(series) == 1 and series.pop().endswith("_") and not others)
