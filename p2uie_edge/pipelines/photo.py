"""Enhances one photo."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL.ExifTags import Base as Tag

from p2uie_edge.frames import Packed
from p2uie_edge.io.files import suffix
from p2uie_edge.io.photo import PHOTOS
from p2uie_edge.io.photo.reader import read_photo
from p2uie_edge.io.photo.writer import encode
from p2uie_edge.pipelines.compare import side_by_side
from p2uie_edge.pipelines.outcome import Outcome


def enhance_photo(source: Path, output: Path, enhance: Callable[[Packed], Packed], compare: bool = False) -> Outcome:
    photo, notes = read_photo(source), []
    kind = PHOTOS[suffix(output)]
    if suffix(source) == suffix(output):  # a wrongly named file keeps its real format too
        kind = str(photo.header.format).replace("MPO", "JPEG")

    def whole(frame: Packed) -> np.ndarray:
        return frame.pixels if photo.alpha is None else np.dstack([frame.pixels, photo.alpha])

    pixels = whole(enhance(replace(photo.frame, disposable=not compare)))
    if compare:
        pixels = side_by_side(whole(photo.frame), pixels, photo.header.getexif().get(Tag.Orientation, 1))
    if photo.alpha is not None and kind in ("JPEG", "BMP", "PPM"):
        pixels = np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] == 4 else pixels[..., 0])
        notes.append(f"{kind} cannot hold the alpha channel; PNG and TIFF can")
    if pixels.dtype == np.uint16 and kind not in ("PNG", "TIFF") and (kind, pixels.ndim) != ("PPM", 2):
        pixels = (pixels / np.float32(257) + 0.5).astype(np.uint8)
        notes.append(f"{kind} holds 8 bits, not 16; PNG and TIFF hold both")
    if kind in ("BMP", "PPM") and photo.header.getexif():
        notes.append(f"{kind} cannot hold EXIF; JPEG, PNG and TIFF can")
    output.write_bytes(encode(pixels, kind, photo.header, photo.data))
    return Outcome(1, notes)
