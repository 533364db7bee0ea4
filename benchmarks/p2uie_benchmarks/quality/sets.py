"""What is evaluated: a folder of photos, perhaps with references, or a video or bag."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import as_picture
from p2uie_edge.io.files import find_photos, kind_of
from p2uie_edge.io.pairs import partners
from p2uie_edge.io.sampling import all_frames, footage_in

LONGEST = 1024  # pixels a side; larger photos are shrunk before any method sees them
# The folders of inputs and references: LSUI, UIEB, EUVP's three, and the plain names.
LAYOUTS = [
    ("input", "GT"),
    ("raw-890", "reference-890"),
    ("trainA", "trainB"),
    ("Inp", "GTr"),
    ("raw", "ref"),
    ("raw", "reference"),
]


def read_picture(photo: Path) -> np.ndarray:
    return cv2.cvtColor(as_picture(next(all_frames([photo])).frame, LONGEST), cv2.COLOR_RGB2BGR)


@dataclass
class Dataset:
    path: Path
    root: Path  # the folder that names are relative to
    photos: list[Path] = field(default_factory=list)  # empty for a video or bag
    references: dict[Path, Path] = field(default_factory=dict)


def find_sets(path: Path, references: Path | None) -> list[Dataset]:
    footage = footage_in([path])
    root = path if path.is_dir() and not kind_of(path) else path.parent
    for raw, truth in LAYOUTS if not references and root == path else ():
        if (path / raw).is_dir() and (path / truth).is_dir():
            root, references, footage = path / raw, path / truth, footage_in([path / raw])
    photos = [file for file in footage if kind_of(file) == "photo"]
    if references and not photos:
        raise P2uieError(f"{path}: references are for photos, and it has none")
    matched = partners(photos, root, references, "reference") if references else {}
    if references and root.parent == references.parent and len(photos) > 1:
        partners(find_photos(references), references, root, "photo")
    clips = [Dataset(file, root) for file in footage if kind_of(file) != "photo"]
    return [Dataset(path, root, photos, matched), *clips] if photos else clips
