"""The notes, calibrations and other files that are kept in a bag's folder."""

from __future__ import annotations

import errno
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from p2uie_edge.errors import reason
from p2uie_edge.io.bags.folders import BAG_METADATA


def copy_extras(source: Path, output: Path, storage_files: list[Path]) -> list[str]:
    """Copies all but the recording itself. Returns what could not be copied."""
    recording = {file.name.removesuffix(".zstd") for file in storage_files} | {BAG_METADATA}
    extras = [
        path for path in source.iterdir() if re.sub(r"(\.zstd|-wal|-shm|-journal)$", "", path.name) not in recording
    ]
    return [f"{path.relative_to(source)} ({cause})" for path, cause in _copy(extras, output)]


def _copy(paths: list[Path], folder: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(paths):
        copy = folder / path.name
        try:
            if path.is_file():
                shutil.copyfile(path, copy)
            elif path.is_symlink():  # to a folder, which may be any size or hold the bag itself
                copy.symlink_to(path.resolve(strict=True))
            elif path.is_dir():
                copy.mkdir()
                yield from _copy(list(path.iterdir()), copy)
            else:
                yield path, "not a regular file"
        except (OSError, RuntimeError) as error:  # before Python 3.13, a loop of links is a RuntimeError
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise
            yield path, reason(error)
