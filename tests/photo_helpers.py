import json

import cv2
import numpy as np
import tifffile
from helpers import dive, tool
from PIL import ImageCms

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def rgb():
    return np.ascontiguousarray(dive()[..., ::-1])


def deep(channels):
    fine = np.random.default_rng(0).integers(0, 256, (90, 160, 4))
    return np.uint16(np.dstack([rgb(), rgb()[..., 0]]).astype(int) * 256 + fine)[..., :channels].squeeze()


def stored(path):
    if path.suffix == ".tif":
        return tifffile.imread(path)
    pixels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]] if pixels.ndim == 3 else pixels


def read_tags(path, *names):
    found = json.loads(tool("exiftool", "-j", "-n", *(f"-{name}" for name in names), path))[0]
    return {name: value for name, value in found.items() if name != "SourceFile"}


def write_tags(path, *assignments):
    tool("exiftool", "-overwrite_original", *assignments, path)
