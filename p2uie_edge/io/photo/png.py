"""PNG files. From PNG to PNG, the chunks that still hold are copied byte for byte."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

import imagecodecs

from p2uie_edge.io.photo.header import CREDENTIALS, RESOLUTION, Block, Header
from p2uie_edge.io.photo.picture import SPLIT, Photo, Unsupported

# These describe how the old pixels were stored, not what they show.
_STORAGE = {b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"hIST", b"sBIT", b"sPLT", b"iDOT", b"acTL", b"fcTL", b"vpAg"}
_COLOUR_SPACE = {b"gAMA", b"cHRM", b"cICP", b"mDCV"}
_XMP = b"XML:com.adobe.xmp"
_RGB_BACKGROUND = b"\0\0\0\6bKGD"  # not valid in a grey picture
_AFTER_HEADER = 33
_LONGEST_TEXT = 64 * 2**20


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's name and body, but for the bodies of pixels. What follows the last chunk has an empty name."""
    at, name = 8, b""
    while name != b"IEND" and at + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        yield name, b"" if name == b"IDAT" else data[at + 8 : at + 8 + length]
        at += length + 12
    if data[at:].strip(b"\0"):
        yield b"", b""


def _pack(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I4s", len(body), name) + body + struct.pack(">I", zlib.crc32(name + body))


def _content(name: bytes, body: bytes) -> bytes:
    """What follows the keyword of a text or profile chunk, unpacked."""
    rest = body.partition(b"\0")[2]
    if name == b"tEXt":
        return rest
    content = rest[2:].split(b"\0", 2)[-1] if name == b"iTXt" else rest[1:]
    if name == b"iTXt" and rest[:1] == b"\0":
        return content
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(content, _LONGEST_TEXT)
    return b""


def read_header(data: bytes) -> Header:
    exif, xmp, icc, blocks = b"", b"", b"", []
    for name, body in _chunks(data):
        if name == b"acTL" and int.from_bytes(body[:4], "big") > 1:
            raise Unsupported("it holds several pictures", SPLIT.replace("{input}", "apng:{input}"))
        if name in _STORAGE:
            continue
        label, holds, keyword, copied = "", "", body.partition(b"\0")[0], True
        if name in (b"tEXt", b"zTXt", b"iTXt"):
            if keyword == _XMP:
                xmp, holds = _content(name, body), "xmp"
            elif keyword == b"Raw profile type exif" and not exif:  # as ImageMagick writes it: a title, then hex
                with suppress(ValueError):
                    exif, holds = bytes.fromhex(_content(name, body).split(None, 2)[-1].decode()), "exif"
            else:
                label = f"the text {keyword[:79].decode('latin-1')!r}"
        elif name == b"eXIf":
            exif, holds = body, "exif"
        elif name == b"iCCP":
            icc, holds = _content(name, body), "icc"
        elif name == b"pHYs":
            label = RESOLUTION if body[8:] == b"\1" else "the pixels' shape" if body[:4] != body[4:8] else ""
        elif name in _COLOUR_SPACE:
            label = "PNG's gamma and primaries"
        elif name == b"caBX":
            label, copied = CREDENTIALS, False
        elif not name:
            label, copied = "the data appended to the picture", False
        elif name != b"sRGB":
            label = f"the {name.decode('latin-1')!a} chunk"
            # A capital at the end marks a chunk that depends on the pixels.
            copied = name[3:].islower() or name in (b"tIME", b"sCAL", b"sTER")
            if name == b"bKGD" and data[24] >= 8 and data[25] != 3:  # but a palette's index means nothing in RGB
                copied = True
        blocks.append(Block(label, _pack(name, body) if copied else b"", holds))
    size = struct.unpack_from(">II", data, 16)
    return Header("PNG", size, exif.removeprefix(b"Exif\0\0"), xmp, icc, blocks=blocks)


def decode(data: bytes, header: Header) -> Photo:
    return Photo.of(imagecodecs.png_decode(data), header)


def _metadata_chunks(photo: Photo) -> Iterator[bytes]:
    """The source's, and new ones for whatever they do not hold."""
    header = photo.header
    if header.icc and not header.has_block("icc"):
        yield _pack(b"iCCP", b"ICC profile\0\0" + zlib.compress(header.icc))
    if not header.has_block("exif") and (exif := header.exif_block()):
        yield _pack(b"eXIf", exif)
    if header.xmp and not header.has_block("xmp"):
        yield _pack(b"iTXt", _XMP + bytes(5) + header.xmp)
    for block in header.blocks:
        if photo.frame.pixels.ndim == 3 or not block.data.startswith(_RGB_BACKGROUND):
            yield block.data


def encode(photo: Photo) -> bytes:
    coded = imagecodecs.png_encode(photo.colour_and_alpha(), 1, strategy=imagecodecs.PNG.STRATEGY.RLE)
    return b"".join([coded[:_AFTER_HEADER], *_metadata_chunks(photo), memoryview(coded)[_AFTER_HEADER:]])
