"""Writing so that a crash, a kill or a full disk never leaves a partial result under its final name."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _beside(path: Path, state: str) -> Path:
    # Hidden, so that no folder walk picks it up; the same on every run, so that a rerun clears it.
    return path.with_name(f".{path.stem}.{state}{path.suffix}")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a name to write a file or folder under. It becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, replaced = _beside(path, "partial"), _beside(path, "replaced")
    _remove(partial)
    try:
        yield partial
        _flush(partial)
        if partial.is_dir() and path.is_dir():  # a rename cannot replace a folder that holds files
            _remove(replaced)
            path.rename(replaced)
        partial.replace(path)
        _remove(replaced)
    finally:
        _remove(partial)
