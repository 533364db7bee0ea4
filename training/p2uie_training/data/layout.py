"""What a data folder holds. Every problem with it is named here, before training starts."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.files import find_photos, kind_of, suffix, walk
from p2uie_edge.io.pairs import match, one_to_one
from p2uie_edge.io.photo import PHOTOS
from p2uie_edge.io.photo.reader import read_photo
from p2uie_training.data.depth import read_depth, read_disparity
from p2uie_training.data.photos import ImageLayer, Item, read_grey, read_rgb

KNOWN_FOLDERS = {"clean", "haze", "underwater", "water_masks", "taught", "labels"}  # at the top of a data folder
NOT_CLEAN = {"underwater", "water_masks", "hazy", "taught", "labels"}  # at any depth
_CAMERA, _DEPTH = re.compile(r"images?(_.*)?"), re.compile(r"(depth|disparity)(_.*)?")
_MAPS = re.compile(r"(depth|disparity|seg|flow)(_.*)?")  # TartanAir's folders that hold no photos


def require_readable(items: list[Item], folder: Path, what: str) -> list[Item]:
    if not items:
        raise P2uieError(f"{folder}: no {what} found")
    for path in (path for item in items for path in (item.photo, *(layer.path for layer in item.layers))):
        with suppress(OSError, Image.DecompressionBombError), Image.open(path) as header:
            if header.mode != "CMYK":
                continue
        if suffix(path) != ".npy":
            read_photo(path)  # decoding is slow, so it is only asked about files whose header looks wrong
    return items


def _items(pairs: dict[Path, Path], read: Callable[[Path], np.ndarray]) -> list[Item]:
    return [Item(photo, (ImageLayer(partner, read),)) for photo, partner in pairs.items()]


def check_folders(data: Path, masks: Path | None) -> None:
    """Refuses footage whose place does not say whether it is in air, where it is ground truth, or under water."""
    for folder in dict.fromkeys(path.parent for path in walk(data, masks) if kind_of(path)):
        top = folder.relative_to(data).parts[:1]
        with_depth = _CAMERA.fullmatch(folder.name) and any(map(_DEPTH.fullmatch, os.listdir(folder.parent)))
        if not (with_depth or (top and (top[0].lower() in KNOWN_FOLDERS or _MAPS.fullmatch(folder.name)))):
            raise P2uieError(
                f"{folder}: the footage here could be in air or under water. Move it into {data / 'underwater'}, "
                f"{data / 'clean'} (in-air photos) or {data / 'haze'} (hazy and clear pairs), or out of {data}"
            )


def clean_photos(data: Path, background_beyond: float, masks: Path | None = None) -> list[Item]:
    """Every in-air photo. `images` or `image_X` beside `depth`, `depth_X` or `disparity` are paired."""
    folders: dict[Path, list[Path]] = {}
    for path in walk(data, masks):
        inside = {part.lower() for part in path.relative_to(data).parts[:-1]}
        if suffix(path) in (*PHOTOS, ".npy") and not inside & NOT_CLEAN and not path.stem.lower().endswith("_hazy"):
            folders.setdefault(path.parent, []).append(path)
    items = []
    for folder, paths in folders.items():
        if folder != data and _MAPS.fullmatch(folder.name):
            continue
        photos = [path for path in paths if suffix(path) in PHOTOS]
        camera = _CAMERA.fullmatch(folder.name)
        maps = [folder.with_name(kind + (camera[1] or "")) for kind in ("depth", "disparity")] if camera else []
        if not (map_folder := next((m for m in maps if m in folders), None)):
            items += [Item(photo) for photo in photos]
            continue
        read = partial(read_depth, background_beyond) if map_folder.name.startswith("depth") else read_disparity
        pairs = one_to_one(photos, folders[map_folder], ("image", f"map in {map_folder}"), "_(depth|disp|disparity)")
        read(folders[map_folder][0])  # so that a wrong format is found before training
        items += _items(pairs, read)
    return require_readable(items, data, "in-air photos")


def _subfolder(data: Path, name: str) -> Path:
    return next((path for path in sorted(data.iterdir(), reverse=True) if path.name.lower() == name), data / name)


def haze_pairs(data: Path) -> list[Item]:
    """NAME_hazy and NAME_GT, in any folders."""
    folder = haze if (haze := _subfolder(data, "haze")).is_dir() else data
    hazy, clear = ([p for p in find_photos(folder) if p.stem.lower().endswith(end)] for end in ("_hazy", "_gt"))
    pairs = one_to_one(hazy, clear, ("hazy twin (NAME_hazy)", "clear twin (NAME_GT)"), "_(hazy|gt)")
    return require_readable(_items(pairs, read_rgb), folder, "pairs named NAME_hazy and NAME_GT")


def underwater_folder(data: Path) -> Path:
    if not (folder := _subfolder(data, "underwater")).is_dir():
        raise P2uieError(f"{folder}: no such folder; this config trains on underwater footage, which goes there")
    return folder


def taught_pairs(data: Path, targets: str = "taught") -> list[Item]:
    """Each photo in `underwater`, with the picture of the same name in the folder `targets`."""
    folder = _subfolder(data, targets)
    pairs = one_to_one(find_photos(underwater_folder(data)), find_photos(folder), ("photo", f"twin in {targets}"))
    return require_readable(_items(pairs, read_rgb), folder, "pictures")


def real_photos(data: Path) -> list[Item]:
    """Underwater photos, with a mask of open water where `water_masks` has one of the same name."""
    photos = find_photos(underwater_folder(data))
    masks = match(photos, find_photos(_subfolder(data, "water_masks")), "mask")
    items = [Item(path, (ImageLayer(masks[path], read_grey),) if path in masks else ()) for path in photos]
    return require_readable(items, underwater_folder(data), "underwater photos (videos and bags are for `adapt`)")
