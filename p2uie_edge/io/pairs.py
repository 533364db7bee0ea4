"""Pairing files by name, whatever their extensions: a photo with its reference, depth map or mask."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.files import find_photos


def _nearest(file: Path, namesakes: list[Path], what: str) -> Path:
    """The namesake whose path shares the most folder names with `file`; then the one with the same extension."""
    scores = [(len({*file.parent.parts} & {*path.parent.parts}), path.suffix == file.suffix) for path in namesakes]
    best = [path for path, score in zip(namesakes, scores, strict=True) if score == max(scores)]
    if len(best) > 1:
        raise P2uieError(f"{file}: it has more than one {what} of this name: {best[0]} and {best[1]}")
    return best[0]


def match(files: Sequence[Path], candidates: Sequence[Path], what: str, ending: str = "") -> dict[Path, Path]:
    """The candidate of the same name, in any folder, for each file that has one.

    `ending` is a regular expression for the end of a name that is ignored, such as `_(hazy|gt)`.
    """
    pattern = re.compile(f"(?:{ending})$", re.IGNORECASE)
    by_name: dict[str, list[Path]] = {}
    for path in candidates:
        by_name.setdefault(pattern.sub("", path.stem), []).append(path)
    namesakes = {file: by_name.get(pattern.sub("", file.stem)) for file in files}
    return {file: _nearest(file, paths, what) for file, paths in namesakes.items() if paths}


def one_to_one(
    firsts: Sequence[Path], seconds: Sequence[Path], names: tuple[str, str], ending: str = ""
) -> dict[Path, Path]:
    """As `match`, but every file on each side must have a partner of its own. `names` says what each side holds."""
    forward, backward = match(firsts, seconds, names[1], ending), match(seconds, firsts, names[0], ending)
    for files, there, back, what in (firsts, forward, backward, names[1]), (seconds, backward, forward, names[0]):
        if unpaired := [file for file in files if file not in there or back[there[file]] != file]:
            others = f" (nor have {len(unpaired) - 1} more)" if len(unpaired) > 1 else ""
            raise P2uieError(f"{unpaired[0]}: it has no {what}{others}")
    return forward


def partners(photos: Sequence[Path], home: Path, folder: Path, what: str) -> dict[Path, Path]:
    """For each photo below `home`, the photo of the same name in the same subfolder of `folder`."""
    by_name: dict[Path, list[Path]] = {}
    for path in find_photos(folder):
        by_name.setdefault(path.relative_to(folder).with_suffix(""), []).append(path)
    found = {}
    for photo in photos:
        if not (namesakes := by_name.get(photo.relative_to(home).with_suffix(""))):
            raise P2uieError(f"{photo}: {folder} has no {what} of this name")
        found[photo] = _nearest(photo, namesakes, what)
    return found
