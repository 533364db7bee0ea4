"""What is evaluated: a folder of photos, perhaps with references, or a video or bag."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import as_picture
from p2uie_edge.io.files import find_photos, kind_of
from p2uie_edge.io.sampling import footage_in, frames_of

LONGEST = 1024  # pixels a side; larger pictures are shrunk before any method sees them
# The folders of inputs and references: LSUI, UIEB, EUVP's three, and the plain names.
LAYOUTS = [
    ("input", "GT"),
    ("raw-890", "reference-890"),
    ("trainA", "trainB"),
    ("Inp", "GTr"),
    ("raw", "ref"),
    ("raw", "reference"),
]


def read(path: Path, topic: str | None = None) -> Iterator[tuple[float, np.ndarray]]:
    for _, time, frame in frames_of(path, None, topic):
        yield time, cv2.cvtColor(as_picture(frame, LONGEST), cv2.COLOR_RGB2BGR)


def partners(photos: list[Path], home: Path, folder: Path, what: str) -> dict[Path, Path]:
    """For each photo, the file of the same name in `folder`, whatever its extension."""
    by_name: dict[Path, list[Path]] = {}
    for path in find_photos(folder):
        by_name.setdefault(path.relative_to(folder).with_suffix(""), []).append(path)
    found = {}
    for photo in photos:
        candidates = by_name.get(photo.relative_to(home).with_suffix(""), [])
        candidates = [path for path in candidates if path.name == photo.name] or candidates
        if len(candidates) != 1:
            raise P2uieError(f"{photo}: {folder} has {'more than one' if candidates else 'no'} {what} of this name")
        found[photo] = candidates[0]
    return found


@dataclass
class Set:
    path: Path
    home: Path
    photos: list[Path] = field(default_factory=list)  # empty for a video or bag
    references: dict[Path, Path] = field(default_factory=dict)

    def clip(self, count: int, topic: str | None, other: Path | None = None) -> list[tuple[float, np.ndarray]]:
        return list(islice(read(other or self.path, topic), count))


def find_sets(path: Path, references: Path | None) -> list[Set]:
    footage = footage_in([path])
    home = path if path.is_dir() and not kind_of(path) else path.parent
    for raw, truth in LAYOUTS if not references and home == path else ():
        if (path / raw).is_dir() and (path / truth).is_dir():
            home, references, footage = path / raw, path / truth, footage_in([path / raw])
    photos = [file for file in footage if kind_of(file) == "photo"]
    if references and not photos:
        raise P2uieError(f"{path}: references are for photos, and it has none")
    matched = partners(photos, home, references, "reference") if references else {}
    if references and home.parent == references.parent and len(photos) > 1:
        partners(find_photos(references), references, home, "photo")
    return [Set(path, home, photos, matched)] * bool(photos) + [
        Set(file, home) for file in footage if kind_of(file) != "photo"
    ]
