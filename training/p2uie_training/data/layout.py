"""What a data folder holds. Every problem with it is named here, before training starts."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.files import find_photos, suffix, walk
from p2uie_edge.io.pairs import match, one_to_one
from p2uie_edge.io.photo import PHOTOS
from p2uie_training.data.photos import Item, Layer, decode, read_grey, read_rgb

BACKGROUND = 0.7  # a distance map runs from 0 to 1, and is background past this
NOT_CLEAN = {"underwater", "water_masks", "hazy", "taught"}


def read_metres(path: Path) -> np.ndarray:
    """TartanAir V1's .npy, V2's float32 packed into a 4-channel PNG, or a 16-bit PNG of millimetres."""
    if suffix(path) == ".npy":
        return np.load(path, allow_pickle=False).squeeze().astype(np.float32)
    image = decode(path, cv2.IMREAD_UNCHANGED)
    if image.dtype == np.uint8 and image.shape[2:] == (4,):
        return image.view("<f4")[..., 0]
    if image.dtype == np.uint8 or image.ndim != 2:
        raise P2uieError(f"{path}: depth is a .npy or float image in metres, or a 16-bit image in millimetres")
    return image.astype(np.float32) / (1000 if image.dtype == np.uint16 else 1)


def read_depth(beyond: float, path: Path) -> np.ndarray:
    """A distance map that passes BACKGROUND at `beyond` metres."""
    metres = read_metres(path)
    metres = np.where(metres > 0, metres.clip(None, 1e6), 1e6)  # no reading: out of the sensor's range
    return (255 * metres / (metres + beyond * (1 / BACKGROUND - 1))).round().astype(np.uint8)


def read_disparity(path: Path) -> np.ndarray:
    """Bright is near. There is no scale, so each map is stretched over the whole range."""
    disparity = np.load(path, allow_pickle=False) if suffix(path) == ".npy" else decode(path, cv2.IMREAD_ANYDEPTH)
    disparity = np.nan_to_num(disparity.astype(np.float32), posinf=0)
    return (255 - 255 * (disparity - disparity.min()) / max(np.ptp(disparity), 1e-6)).astype(np.uint8)


def require_readable(items: list[Item], folder: Path, what: str) -> list[Item]:
    if not items:
        raise P2uieError(f"{folder}: no {what} found")
    for path in (path for item in items for path in (item.photo, *(layer.path for layer in item.layers))):
        try:
            with Image.open(path) if suffix(path) in PHOTOS else path.open("rb"):
                pass
        except OSError as error:
            raise P2uieError(f"{path}: {'not a readable image' if path.exists() else 'no such file'}") from error
    return items


def _items(pairs: dict[Path, Path], read: Callable[[Path], np.ndarray]) -> list[Item]:
    return [Item(photo, (Layer(partner, read),)) for photo, partner in pairs.items()]


def clean_photos(data: Path, background_beyond: float) -> list[Item]:
    """Every in-air photo. `images` or `image_X` beside `depth`, `depth_X` or `disparity` are paired."""
    folders: dict[Path, list[Path]] = {}
    for path in walk(data) if data.is_dir() else ():
        inside = {part.lower() for part in path.relative_to(data).parts[:-1]}
        if suffix(path) in (*PHOTOS, ".npy") and not inside & NOT_CLEAN and not path.stem.lower().endswith("_hazy"):
            folders.setdefault(path.parent, []).append(path)
    items = []
    for folder, paths in folders.items():
        if folder != data and re.fullmatch(r"(depth|disparity|seg|flow)(_.*)?", folder.name):
            continue
        photos = [path for path in paths if suffix(path) in PHOTOS]
        camera = re.fullmatch(r"images?(_.*)?", folder.name)
        maps = [folder.with_name(kind + (camera[1] or "")) for kind in ("depth", "disparity")] if camera else []
        if not (home := next((m for m in maps if m in folders), None)):
            items += [Item(photo) for photo in photos]
            continue
        read = partial(read_depth, background_beyond) if home.name.startswith("depth") else read_disparity
        pairs = one_to_one(photos, folders[home], ("image", f"map in {home}"), "_(depth|disp|disparity)")
        read(folders[home][0])  # so that a wrong format is found before training
        items += _items(pairs, read)
    return require_readable(items, data, "in-air photos")


def _subfolder(data: Path, name: str) -> Path:
    return data / name if (data / name).is_dir() else data


def haze_pairs(data: Path) -> list[Item]:
    """NAME_hazy and NAME_GT, in any folders."""
    folder = _subfolder(data, "haze")
    hazy, clear = ([p for p in find_photos(folder) if p.stem.lower().endswith(end)] for end in ("_hazy", "_gt"))
    pairs = one_to_one(hazy, clear, ("hazy twin (NAME_hazy)", "clear twin (NAME_GT)"), "_(hazy|gt)")
    return require_readable(_items(pairs, read_rgb), folder, "pairs named NAME_hazy and NAME_GT")


def underwater_folder(data: Path) -> Path:
    return _subfolder(data, "underwater")


def taught_pairs(data: Path) -> list[Item]:
    """Each photo in `underwater`, with the picture of the same name in `taught`."""
    pairs = one_to_one(find_photos(data / "underwater"), find_photos(data / "taught"), ("photo", "twin in taught"))
    return require_readable(_items(pairs, read_rgb), data / "taught", "pictures")


def real_photos(data: Path) -> list[Item]:
    """Underwater photos, with a mask of open water where `water_masks` has one of the same name."""
    photos = [path for path in find_photos(underwater_folder(data)) if data / "water_masks" not in path.parents]
    masks = match(photos, find_photos(data / "water_masks"), "mask")
    items = [Item(path, (Layer(masks[path], read_grey),) if path in masks else ()) for path in photos]
    return require_readable(items, underwater_folder(data), "underwater photos")
