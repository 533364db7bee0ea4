"""Where snapshots and recordings go. Their names are made here, from the time, and never by a page."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TypeVar

from p2uie_edge.atomic import atomic, exclusive
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.streams.outputs import Recording

T = TypeVar("T")
MOST_TAKEN = 100  # names that other runs may hold at one moment


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        if self.path.exists() and not self.path.is_dir():
            raise P2uieError(f"{path}: it is a file, and snapshots and recordings go to a folder")
        self.path.mkdir(parents=True, exist_ok=True)

    def free_bytes(self) -> int | None:
        try:
            return shutil.disk_usage(self.path).free
        except OSError:
            return None

    def save_snapshot(self, jpeg: bytes) -> Path:
        def save(path: Path) -> Path:
            with exclusive(path):
                if path.exists():
                    raise P2uieError(f"{path}: it exists already")
                with atomic(path) as partial:
                    partial.write_bytes(jpeg)
            return path

        return self._under_new_name(".jpg", save)

    def new_recording(self, bitrate: int | None) -> Recording:
        return self._under_new_name(".mp4", lambda path: Recording(path, bitrate))

    def _under_new_name(self, ending: str, create: Callable[[Path], T]) -> T:
        """`create` raises P2uieError if another run has taken the name."""
        stem = time.strftime("p2uie-%Y%m%d-%H%M%S")
        paths = (self.path / (f"{stem}-{number}{ending}" if number > 1 else stem + ending) for number in count(1))
        unused = (path for path in paths if not os.path.lexists(path))
        for _ in range(MOST_TAKEN):
            try:
                return create(next(unused))
            except P2uieError:
                continue
        return create(next(unused))
