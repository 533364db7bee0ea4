"""A mask folder: one line for each frame in manifest.yaml, and its pictures in four subfolders."""

from __future__ import annotations

import re
from pathlib import Path

import yaml

from p2uie_edge.atomic import atomic
from p2uie_edge.errors import P2uieError
from p2uie_training.data.footage import dives_of
from p2uie_training.data.layout import require_readable
from p2uie_training.data.photos import ImageLayer, Item, read_grey, read_rgb

FORMAT = 1
MANIFEST = "manifest.yaml"
USES = ("foreground", "background", "both", "discard")
PICTURES = {"frames": ".jpg", "color": ".jpg", "haze": ".jpg", "masks": ".png"}
NAME = re.compile(r"[\w-]+", re.ASCII)
_HEADER = f"""\
# Which region of each frame is trained on: {", ".join(USES)}.
# Change a word here, or paint masks/NAME.png (white is open water). A rerun keeps both.
format: {FORMAT}
"""


def picture(folder: Path, kind: str, name: str) -> Path:
    return folder / kind / (name + PICTURES[kind])


def read(folder: Path) -> dict[str, str]:
    """Each frame's use, by name."""
    path = folder / MANIFEST
    if not path.exists():
        return {}
    try:
        root = yaml.compose(path.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise P2uieError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from error
    if not isinstance(root, yaml.MappingNode):
        raise P2uieError(f"{path}: each line should read NAME: USE")
    uses: dict[str, str] = {}
    for key, value in root.value:
        name, use, where = str(key.value), str(value.value).strip().lower(), f"{path}, line {key.start_mark.line + 1}"
        if name == "format":
            if use != str(FORMAT):
                raise P2uieError(f"{where}: format {use} is not one that this release reads; upgrade p2uie-edge")
        elif use not in USES or not NAME.fullmatch(name):
            raise P2uieError(f"{where}: it should be a frame's name and one of {', '.join(USES)}, not {name}: {use}")
        elif uses.setdefault(name, use) != use:
            raise P2uieError(f"{where}: {name} is listed before, as {uses[name]}")
    return uses


def start(folder: Path) -> None:
    if not (folder / MANIFEST).exists():
        with atomic(folder / MANIFEST) as partial:
            partial.write_text(_HEADER, encoding="utf-8")


def add(folder: Path, name: str, use: str, remark: str) -> None:
    """Adds a line, and leaves every other line as a person may have edited it."""
    path = folder / MANIFEST
    data = path.read_bytes()
    text = data.decode(yaml.reader.Reader(data).encoding or "utf-8").rstrip() + "\n"
    with atomic(path) as partial:
        partial.write_text(f"{text}{name}: {use}  # {remark}\n", encoding="utf-8")


def training_items(folder: Path, triaged: bool = True) -> list[Item]:
    if not (folder / MANIFEST).exists():
        raise P2uieError(f"{folder}: no {MANIFEST} here; make one with `p2uie masks`")
    items, uses = [], read(folder)
    dives = dives_of(list(uses))
    for name, use in sorted(uses.items()):
        frame, color, haze, mask = (picture(folder, kind, name) for kind in PICTURES)
        if use != "discard" or not triaged:
            layers = ImageLayer(color, read_rgb), ImageLayer(haze, read_rgb), ImageLayer(mask, read_grey)
            items.append(Item(frame, layers, use, dives[name]))
    return require_readable(items, folder, "frames that are not discarded")
