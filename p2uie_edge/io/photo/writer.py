"""Writes one photo, and finds what was lost by reading the result's header back."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from p2uie_edge.io.photo.header import Header, losses
from p2uie_edge.io.photo.jpeg_file import APPENDED_PICTURES, APPENDED_VIDEO
from p2uie_edge.io.photo.picture import Photo
from p2uie_edge.io.photo.reader import codec, read_header


def _pixel_notes(photo: Photo, format: str) -> list[str]:
    notes = []
    if photo.alpha is not None and format not in ("PNG", "TIFF", "WEBP"):
        notes.append(f"{format} cannot hold the alpha channel; PNG and TIFF can")
    if photo.frame.pixels.dtype == np.uint16 and format not in ("PNG", "TIFF", "PPM"):
        notes.append(f"{format} holds 8 bits, not 16; PNG and TIFF hold both")
    if photo.bands is not None and format != "TIFF":
        notes.append(f"{format} cannot hold the extra bands; TIFF can")
    return notes


def write_photo(path: Path, photo: Photo, format: str, source: Header) -> list[str]:
    """Returns a note for each thing in `source` or in the pixels that the file does not hold."""
    if format != photo.header.format:
        photo = replace(photo, header=photo.header.portable())
    data = codec(format).encode(photo)
    path.write_bytes(data)
    written, notes = read_header(bytes(data)), _pixel_notes(photo, format)
    if lost := losses(source, written):
        notes.append(f"not kept in the {format}: {'; '.join(lost)}")
    if copied := [block.name for block in written.blocks if block.name in (APPENDED_VIDEO, APPENDED_PICTURES)]:
        notes.append(f"copied without enhancement: {'; '.join(copied)}")
    return notes
