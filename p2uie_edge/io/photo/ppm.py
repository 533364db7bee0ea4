"""PGM and PPM files, which state their samples' largest value."""

from __future__ import annotations

import re

import numpy as np

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.photo.header import Block, Header
from p2uie_edge.io.photo.picture import SPLIT, Photo, Unsupported, rescale, stated_bits

_COMMENT = rb"#[^\r\n]*[\r\n]"
_HEADER = re.compile(rb"P([2356])" + (rb"(?:\s|%b)+(\d+)" % _COMMENT) * 3 + rb"\s")


def _match(data: bytes) -> re.Match[bytes]:
    found = _HEADER.match(data)
    if not found or not 0 < int(found[4]) < 2**16:
        raise P2uieError("damaged photo (its header is not a PGM's or a PPM's)")
    return found


def read_header(data: bytes) -> Header:
    found = _match(data)
    comments = [Block("the comment", comment) for comment in re.findall(_COMMENT, found[0])]
    return Header("PPM", (int(found[2]), int(found[3])), blocks=comments)


def decode(data: bytes, header: Header) -> Photo:
    found = _match(data)
    kind, width, height, white = map(int, found.groups())
    dtype = np.dtype(np.uint8 if white < 256 else np.uint16)
    count, start = height * width * (3 if kind in (3, 6) else 1), found.end()
    if kind < 5:
        samples = np.fromstring(re.sub(_COMMENT, b" ", data[start:]), dtype, sep=" ")[:count]
    else:
        end = start + count * dtype.itemsize
        if data[start - 1 : start + 1] == b"\r\n" and len(data) == end + 1:  # a header with Windows line ends
            start += 1
        elif _HEADER.match(data, end):
            raise Unsupported("it holds several pictures", SPLIT)
        available = (len(data) - start) // dtype.itemsize
        samples = np.frombuffer(data, dtype.newbyteorder(">"), min(count, available), start).astype(dtype)
    if len(samples) < count:
        raise P2uieError("the file is cut off")
    samples = samples.reshape(height, width, -1)
    if bits := stated_bits(white):
        return Photo.of(samples, header, bits)
    return Photo.of(rescale(samples, white, dtype), header, 16 if 255 < white < 65535 else None)


def encode(photo: Photo) -> bytes:
    pixels = photo.frame.pixels
    comments = b"".join(block.data for block in photo.header.blocks)
    start = b"P%d\n%b%d %d\n%d\n" % (5 if pixels.ndim == 2 else 6, comments, *photo.frame.size, photo.white)
    return start + pixels.astype(pixels.dtype.newbyteorder(">"), copy=False).tobytes()
