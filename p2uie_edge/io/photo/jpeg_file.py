"""JPEG files. From JPEG to JPEG, the metadata and all that is appended to the picture are copied byte for byte."""

from __future__ import annotations

import hashlib
import re
import struct
from dataclasses import dataclass

import numpy as np

from p2uie_edge.errors import P2uieError
from p2uie_edge.io.photo import jpeg, tags
from p2uie_edge.io.photo.header import APPENDED, CREDENTIALS, RESOLUTION, Block, Header, remove_xmp
from p2uie_edge.io.photo.picture import TO_RGB, Photo, Unsupported

QUALITY = 95  # or the source's, where that is higher
APPENDED_VIDEO = "the motion photo's video"
APPENDED_PICTURES = "the appended pictures (a preview, a second view or a gain map)"
_APPENDED_DATA = "the data appended to the picture"
_APP1, _APP2, _APP11, _APP13, _QUANTISATION = 0xE1, 0xE2, 0xEB, 0xED, 0xDB
_START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LONGEST_SEGMENT, _LONGEST_SIDE = 65533, 65500
_EXIF, _ICC, _PHOTOSHOP, _MPF = b"Exif\0\0", b"ICC_PROFILE\0", b"Photoshop 3.0\0", b"MPF\0"
_XMP, _EXTENDED_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
_IPTC = b"8BIM\4\4\0\0"
_HOLDS = {_EXIF: "exif", _XMP: "xmp", _EXTENDED_XMP: "xmp", _ICC: "icc", _MPF: APPENDED}
_MP_ENTRIES = 0xB002
_XMP_STUB = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="" xmlns:xmpNote="http://ns.adobe.com/xmp/note/" xmpNote:HasExtendedXMP="%b"/>'
    b"</rdf:RDF></x:xmpmeta>"
)


@dataclass(frozen=True)
class JpegHeader(Header):
    grey: bool = False
    quality: int = 0
    sampling: str = "444"
    trailer: bytes = b""  # what follows the picture's end marker
    trailer_from_index: int = 0  # its offset, as the MPF index of appended pictures counts


def _block(segment: jpeg.Segment) -> Block:
    marker, body = segment.marker, segment.body
    data = jpeg.pack(marker, body)
    if marker == jpeg.COMMENT:
        return Block("the comment", data)
    if body.startswith(b"Adobe"):  # it describes the old coding
        return Block("")
    if marker == _APP11 and body.startswith(b"JP"):
        return Block(CREDENTIALS)
    if body.startswith(b"JFIF\0"):
        return Block(RESOLUTION if body[7:8] != b"\0" else "", data)
    if body.startswith(_PHOTOSHOP):
        others = set(re.findall(rb"(?s)8BIM(..)", body)) - {b"\4\4", b"\4\x25"}  # IPTC and its digest
        return Block("Photoshop's settings" if others else "", data, "iptc")
    holds = next((kind for start, kind in _HOLDS.items() if body.startswith(start)), "")
    return Block("" if holds else f"the APP{marker - jpeg.APP0} segment", data, holds)


def _appended(trailer: bytes) -> list[Block]:
    found = {APPENDED_VIDEO: rb"\0\0\0.ftyp", APPENDED_PICTURES: rb"\xff\xd8\xff[\xdb\xc4\xe0-\xef]"}
    names = [name for name, sign in found.items() if re.search(sign, trailer, re.S)] or [_APPENDED_DATA]
    return [Block(name, holds=APPENDED) for name in names] if trailer else []


def _whole_xmp(main: bytes, extensions: list[bytes]) -> bytes:
    """Each extension starts with a digest of 32 bytes, the whole length and its own offset."""
    extension = b"".join(part[40:] for part in sorted(extensions, key=lambda part: part[:40]))
    if not (found := re.search(rb"(?s)<rdf:RDF[^>]*>(.*</rdf:RDF>)", extension)):
        return main
    return remove_xmp(main, b"xmpNote:HasExtendedXMP").replace(b"</rdf:RDF>", found[1], 1)


def read_header(data: bytes) -> Header:
    segments = list(jpeg.segments(data))

    def bodies(prefix: bytes) -> list[bytes]:
        return [s.body[len(prefix) :] for s in segments if s.is_metadata and s.body.startswith(prefix)]

    frame = next((segment.body for segment in segments if segment.marker in _START_OF_FRAME), b"")
    if len(frame) < 9:
        raise P2uieError("damaged photo (its header is incomplete)")
    precision, height, width, channels = struct.unpack_from(">BHHB", frame)
    if channels not in (1, 3) or precision != 8:
        raise Unsupported(f"{'CMYK' if channels == 4 else f'{precision}-bit'} JPEG is not supported", TO_RGB)
    table = next((segment.body for segment in segments if segment.marker == _QUANTISATION), b"\0\xff")
    # libjpeg's table averages 1.15 for each step below quality 100. Only coarse tables have 16-bit entries.
    quality = 0 if table[0] >> 4 else round(100 - np.mean(list(table[1:65])) / 1.15)
    sampling = {0x21: "422", 0x22: "420"}.get(frame[7], "444") if frame[10:14:3] == b"\x11\x11" else "444"
    iptc = b"".join(bodies(_PHOTOSHOP)).partition(_IPTC)[2]
    end = segments[-1].end if segments[-1].marker == jpeg.END_OF_IMAGE else len(data)
    index = next((s.end - len(s.body) + len(_MPF) for s in segments if s.body.startswith(_MPF)), 0)
    trailer = data[end:] if data[end:].strip(b"\0\xff") else b""  # or it is only padding
    # Editors often drop the appended pictures and leave their index.
    metadata = [s for s in segments if s.is_metadata and (trailer or not s.body.startswith(_MPF))]
    return JpegHeader(
        "JPEG",
        (width, height),
        exif=b"".join(bodies(_EXIF)),
        xmp=_whole_xmp(b"".join(bodies(_XMP)[:1]), bodies(_EXTENDED_XMP)),
        icc=b"".join(part[2:] for part in sorted(bodies(_ICC))),
        iptc=iptc[4 : 4 + int.from_bytes(iptc[:4], "big")],
        blocks=[*map(_block, metadata), *_appended(trailer)],
        grey=channels == 1,
        quality=quality,
        sampling=sampling,
        trailer=trailer,
        trailer_from_index=end - index,
    )


def decode(data: bytes, header: JpegHeader) -> Photo:
    pixels, damage = jpeg.decode_jpeg(data, header.grey)
    if damage == jpeg.CUT_OFF:
        raise P2uieError(damage)
    return Photo.of(pixels, header, damage=damage)


def _pieces(data: bytes, size: int) -> list[bytes]:
    return [data[at : at + size] for at in range(0, len(data), size)]


def _xmp_segments(xmp: bytes) -> list[bytes]:
    if len(_XMP + xmp) > _LONGEST_SEGMENT:
        xmp = re.sub(rb"<\?xpacket[^>]*>", b"", xmp).strip()  # and with that its padding
    if len(_XMP + xmp) <= _LONGEST_SEGMENT:
        return [jpeg.pack(_APP1, _XMP + xmp)] if xmp else []
    digest, size = hashlib.md5(xmp, usedforsecurity=False).hexdigest().upper().encode(), 65400
    extensions = (
        _EXTENDED_XMP + digest + struct.pack(">II", len(xmp), index * size) + piece
        for index, piece in enumerate(_pieces(xmp, size))
    )
    return [jpeg.pack(_APP1, body) for body in (_XMP + _XMP_STUB % digest, *extensions)]


def _metadata_segments(header: Header) -> list[bytes]:
    """The source's, and new ones for whatever they do not hold."""
    new = []
    if not header.has_block("exif") and (exif := header.exif_block(_LONGEST_SEGMENT - len(_EXIF))):
        new.append(jpeg.pack(_APP1, _EXIF + exif))
    elif not header.blocks:
        new.append(jpeg.pack(jpeg.APP0, b"JFIF\0\1\1\0\0\1\0\1\0\0"))
    if not header.has_block("xmp"):
        new += _xmp_segments(header.xmp)
    if not header.has_block("icc") and len(icc := _pieces(header.icc, _LONGEST_SEGMENT - len(_ICC) - 2)) < 256:
        new += [jpeg.pack(_APP2, _ICC + bytes([number, len(icc)]) + piece) for number, piece in enumerate(icc, 1)]
    if not header.has_block("iptc") and (iptc := header.iptc):
        resource = _IPTC + struct.pack(">I", len(iptc)) + iptc + bytes(len(iptc) % 2)
        new += [jpeg.pack(_APP13, _PHOTOSHOP + p) for p in _pieces(resource, _LONGEST_SEGMENT - len(_PHOTOSHOP))]
    copied = [block.data for block in header.blocks]
    return sorted(new + copied, key=lambda segment: segment[:2]) if new else copied  # JFIF and EXIF must lead


def _move_index(picture: bytearray, header: JpegHeader) -> None:
    """Points the MPF index at the appended pictures, which will follow `picture` as they followed the old one."""
    for segment in jpeg.segments(picture):  # type: ignore[arg-type]
        if segment.marker == jpeg.START_OF_SCAN:
            return
        if segment.body.startswith(_MPF):
            index, start = tags.read_directory(segment.body[4:]), segment.end - len(segment.body) + 4
            entries, record = index.entries.get(_MP_ENTRIES, tags.Entry(0, b"")), struct.Struct(index.order + "4xII4x")
            for at in range(0, len(entries.value) - record.size + 1, record.size):
                size, offset = record.unpack_from(entries.value, at)
                if not at:
                    size = len(picture)
                elif offset >= header.trailer_from_index:
                    offset += len(picture) - start - header.trailer_from_index
                struct.pack_into(index.order + "II", picture, start + entries.offset + at + 4, size, offset % 2**32)


def encode(photo: Photo) -> bytes:
    from imagecodecs import jpeg8_encode

    header, pixels = photo.header, photo.colour(np.uint8)
    if max(photo.frame.size) > _LONGEST_SIDE:
        raise P2uieError(f"a JPEG's sides are at most {_LONGEST_SIDE} pixels: name a .tif or .png as the output")
    coding = header if isinstance(header, JpegHeader) else JpegHeader("JPEG", header.size)
    coded = jpeg8_encode(
        pixels, max(QUALITY, coding.quality), subsampling=coding.sampling if pixels.ndim == 3 else None
    )
    metadata = _metadata_segments(header)
    picture = bytearray().join([jpeg.START, *metadata, memoryview(coded)[coded.index(b"\xff\xdb") :]])
    if header.has_block(APPENDED):
        _move_index(picture, coding)
        picture += coding.trailer
    return picture  # type: ignore[return-value]
