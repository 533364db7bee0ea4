"""WebP files. They are written without loss."""

from __future__ import annotations

import io
import struct

import imagecodecs
import numpy as np
from PIL import Image

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.photo.header import Block, Header
from p2uie_edge.io.photo.picture import SPLIT, Photo, Unsupported

_KNOWN = {b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"EXIF", b"XMP ", b"ICCP"}
_LONGEST_SIDE = 16383


def _size(chunks: dict[bytes, bytes]) -> tuple[int, int]:
    if b"VP8L" in chunks:
        (fields,) = struct.unpack_from("<I", chunks[b"VP8L"], 1)
        return fields % 2**14 + 1, (fields >> 14) % 2**14 + 1
    width, height = struct.unpack_from("<HH", chunks.get(b"VP8 ", b""), 6)
    return width % 2**14, height % 2**14


def read_header(data: bytes) -> Header:
    chunks, at = {}, 12
    while at + 8 <= len(data):
        name, length = struct.unpack_from("<4sI", data, at)
        chunks[name] = data[at + 8 : at + 8 + length]
        at += 8 + length + length % 2
    if b"ANIM" in chunks:
        raise Unsupported("it holds several pictures", SPLIT)
    exif, xmp, icc = (chunks.get(name, b"") for name in (b"EXIF", b"XMP ", b"ICCP"))
    blocks = [Block(f"the {name.decode('latin-1')!a} chunk") for name in chunks if name not in _KNOWN]
    return Header("WEBP", _size(chunks), exif.removeprefix(b"Exif\0\0"), xmp, icc, blocks=blocks)


def decode(data: bytes, header: Header) -> Photo:
    return Photo.of(imagecodecs.webp_decode(data), header)


def encode(photo: Photo) -> bytes:
    if max(photo.frame.size) > _LONGEST_SIDE:
        raise P2uieError(f"a WebP's sides are at most {_LONGEST_SIDE} pixels: name a .tif or .png as the output")
    header, file = photo.header, io.BytesIO()
    icc = header.icc if photo.frame.pixels.ndim == 3 else b""  # grey is stored as RGB, which its profile does not fit
    image = Image.fromarray(photo.colour_and_alpha(np.uint8))
    image.save(file, "WEBP", lossless=True, exact=True, exif=header.exif_block(), xmp=header.xmp, icc_profile=icc)
    return file.getvalue()
