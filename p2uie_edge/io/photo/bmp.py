"""BMP files."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile  # `Image.open` would apply Pillow's size limit, which is below ours

from p2uie_edge.io.photo.header import Block, Header
from p2uie_edge.io.photo.picture import Photo


def read_header(data: bytes) -> Header:
    has_profile = data[14] >= 124 and data[70:74] == b"DEBM"
    blocks = [Block("BMP's colour profile")] if has_profile else []
    return Header("BMP", BmpImageFile(io.BytesIO(data[:4096])).size, blocks=blocks)


def decode(data: bytes, header: Header) -> Photo:
    image = BmpImageFile(io.BytesIO(data))
    mode = "L" if image.mode in ("1", "L") else "RGBA" if image.has_transparency_data else "RGB"
    samples = np.asarray(image.convert(mode))
    if mode == "RGBA" and not samples[..., 3].any():  # padding to four bytes
        samples = samples[..., :3]
    return Photo.of(samples, header)


def encode(photo: Photo) -> bytes:
    Image.fromarray(photo.colour(np.uint8)).save(file := io.BytesIO(), "BMP")
    return file.getvalue()
