"""Writing so that a crash, a kill or a full disk never leaves a partial result under its final name."""

from __future__ import annotations

import errno
import logging
import os
import shutil
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from p2uie_edge.errors import P2uieError

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

LONGEST_NAME = 200  # bytes; disks allow 255, and writers add endings of their own, such as _0.db3-journal
RETRY = 0.02  # seconds between tries for a lock
log = logging.getLogger(__name__)
_claims: dict[Path, int] = {}  # each name that `exclusive` holds, and for which thread


def real_path(path: Path) -> Path:
    """Absolute, with no `..` and no links. Unlike `Path.resolve`, it does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def version_of(path: Path) -> str | None:
    """Changes whenever the file does, and is None if there is none. It has no inode number: those of FAT drift."""
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


def _beside(path: Path, state: str) -> Path:
    # Hidden, so that no folder walk picks it up; the same on every run, so that a rerun clears it.
    stem, ending = path.stem, path.suffix
    if len(os.fsencode(path.name)) > LONGEST_NAME:
        stem, ending = f"{stem[:30]}{zlib.crc32(os.fsencode(path.name)):08x}", ending[:10]
    return path.with_name(f".{stem}.{state}{ending}")


def _try_lock(file: BinaryIO) -> bool:
    """False if another holds the file. Closing it releases the lock."""
    try:
        if sys.platform == "win32":
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # Windows and SMB shares give the second
        return False
    except OSError as error:  # a share that is mounted without locks must still be usable
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
    return True


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[None]:
    # The lock is a file beside the output, so other machines on a share see it. It needs no hard links or
    # permissions, which FAT and exFAT lack. It is in lower case, since FUSE locks each spelling of a name separately.
    lock = _beside(path.with_name(path.name.lower()), "lock")
    while True:
        with lock.open("ab") as file:
            if not _try_lock(file):
                if not wait:
                    raise P2uieError(f"{path}: another run is writing it")
                log.info("%s: waiting for another run that is writing it", path)
                while not _try_lock(file):
                    time.sleep(RETRY)
            try:
                if not os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                    continue
            except FileNotFoundError:  # the last holder removed the file between our opening and locking it
                continue
            try:
                yield
            finally:
                if sys.platform == "win32":  # it removes no open file, so none that the next holder has
                    file.close()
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
        _claims[path] = threading.get_ident()
        try:
            yield path
        finally:
            del _claims[path]


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _remove(path: Path) -> None:
    if _is_real_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())


def _move_missing(old: Path, new: Path) -> None:
    """Moves into `new` whatever `old` holds and `new` has no later version of."""
    for entry in list(old.iterdir()):
        successor = new / entry.name
        if not os.path.lexists(successor):
            entry.rename(successor)
        elif _is_real_folder(entry) and _is_real_folder(successor):
            _move_missing(entry, successor)
        elif _is_real_folder(entry):
            raise P2uieError(f"{entry}: this folder's name is now a file's; move it to a safe place")


def _finish_replacing(old: Path, path: Path, own_files: Callable[[Path], Iterable[Path]]) -> None:
    if not old.is_dir():
        return
    if not path.exists():  # a kill came between the two renames
        old.rename(path)
        return
    for file in list(own_files(old)):
        file.unlink(missing_ok=True)
    _move_missing(old, path)
    _remove(old)


@contextmanager
def atomic(path: Path, own_files: Callable[[Path], Iterable[Path]] = lambda folder: ()) -> Iterator[Path]:
    """Yields a name to write a file or folder under. It becomes `path` only if the block succeeds.

    The name is claimed meanwhile, as by `exclusive`, unless this thread holds it already.
    Where a folder replaces a folder, the only files lost are those with a new version and those that
    `own_files` lists in the old folder. Everything else moves into the new one.
    """
    if path.is_dir():
        path = real_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, old = _beside(path, "partial"), _beside(path, "replaced")
    claimed = _claims.get(real_path(path)) == threading.get_ident()
    with nullcontext() if claimed else _locked(path, wait=False):
        _finish_replacing(old, path, own_files)  # for a run that was killed
        _remove(partial)
        try:
            yield partial
            _flush(partial)
            if partial.is_dir() and path.is_dir():  # a rename cannot replace a folder that holds files
                path.rename(old)
            partial.replace(path)
        finally:
            _finish_replacing(old, path, own_files)
            _remove(partial)
