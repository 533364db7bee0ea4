"""Depth and disparity files, read as distance maps: uint8, with 255 the farthest."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.files import suffix

BACKGROUND = 0.7  # of a distance map's range; past this is background


def _read(path: Path, flags: int) -> np.ndarray:
    """Not through the photo reader, which takes no floats."""
    values = np.load(path, allow_pickle=False) if suffix(path) == ".npy" else cv2.imread(str(path), flags)
    if values is None:
        raise P2uieError(f"{path}: not a readable image")
    return values


def read_metres(path: Path) -> np.ndarray:
    """TartanAir V1's .npy, V2's float32 packed into a 4-channel PNG, or a 16-bit PNG of millimetres."""
    image = _read(path, cv2.IMREAD_UNCHANGED)
    if suffix(path) == ".npy":
        return image.squeeze().astype(np.float32)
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
    disparity = np.nan_to_num(_read(path, cv2.IMREAD_ANYDEPTH).astype(np.float32), posinf=0)
    return (255 - 255 * (disparity - disparity.min()) / max(np.ptp(disparity), 1e-6)).astype(np.uint8)
