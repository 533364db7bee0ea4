"""Writing so that a crash, a kill or a full disk never leaves a partial result under its final name."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from p2uie_edge.errors import P2uieError

LONGEST_NAME = 200  # bytes; disks allow 255, and writers add endings of their own, such as _0.db3-journal


def real_path(path: Path) -> Path:
    """Absolute, with no `..` and no links. Unlike `Path.resolve`, it does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def _beside(path: Path, state: str) -> Path:
    # Hidden, so that no folder walk picks it up; the same on every run, so that a rerun clears it.
    stem, ending = path.stem, path.suffix
    if len(os.fsencode(path.name)) > LONGEST_NAME:
        stem, ending = f"{stem[:30]}{zlib.crc32(os.fsencode(path.name.lower())):08x}", ending[:10]
    return path.with_name(f".{stem}.{state}{ending}")


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[None]:
    # The lock is a file beside the output, so the disk itself decides which names are the same, and other
    # machines on a share see it. It needs no hard links or permissions, which FAT and exFAT lack.
    lock = _beside(path, "lock")
    while True:
        with lock.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):  # SMB shares give the second
                raise P2uieError(f"{path}: another run is writing it") from None
            except OSError as error:  # a share that is mounted without locks must still be usable
                if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                    raise
            try:
                if not os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                    continue
            except FileNotFoundError:  # the last holder removed the file between our opening and locking it
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    lock.unlink()
            return


@contextmanager
def exclusive(path: Path, wait: bool = False) -> Iterator[Path]:
    """Claims an output's name against other processes and threads, makes its folder, and yields its real path.

    If the name is taken, it raises P2uieError, or waits. Look whether the file exists inside the block.
    A kill releases the claim; the empty hidden file that it leaves is removed by the next claim.
    """
    path = real_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(path, wait):
        yield path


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
