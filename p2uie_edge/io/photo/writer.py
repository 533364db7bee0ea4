"""Encodes pixels under another photo's metadata. Within one format the tags are copied byte for byte,
because maker notes hold offsets that any rewriting breaks."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

JPEG_QUALITY = 95  # or the source's, where that is higher
Tag = ExifTags.Base
# These describe how the old pixels were stored, not what they show.
_PNG_STORAGE = {b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"bKGD", b"hIST", b"sBIT", b"iDOT"}
_TIFF_STORAGE = {
    *range(254, 267), 273, 277, 278, 279, 280, 281, 284, 292, 293, 317, 320, *range(322, 326), 330, 338, 339, 340,
    341, 347, *range(512, 522), *range(529, 533),
}  # fmt: skip


def _portable(source: Image.Image) -> tuple[Image.Exif, bytes | None, bytes | None]:
    """EXIF, XMP and ICC, in the form that every format takes."""
    exif, old = Image.Exif(), source.getexif()
    exif.endian = old.endian  # maker notes are in the byte order of the file that held them
    for tag in set(old) - _TIFF_STORAGE - {Tag.XMLPacket, Tag.InterColorProfile}:
        exif[tag] = old.get_ifd(tag) if tag in (Tag.ExifOffset, Tag.GPSInfo) else old[tag]
    if ExifTags.IFD.Interop in exif.get(Tag.ExifOffset, ()):
        exif[Tag.ExifOffset] = exif[Tag.ExifOffset] | {ExifTags.IFD.Interop: old.get_ifd(ExifTags.IFD.Interop)}
    return exif, source.info.get("xmp"), source.info.get("icc_profile")


def _save(image: Image.Image, source: Image.Image, kind: str) -> bytes:
    exif, xmp, icc = _portable(source)
    text = PngImagePlugin.PngInfo()
    if xmp:
        text.add_itxt("XML:com.adobe.xmp", xmp)
    options: dict[str, Any] = {"exif": exif.tobytes() if exif else b"", "xmp": xmp, "icc_profile": icc}
    file = io.BytesIO()
    image.save(file, kind, pnginfo=text, lossless=True, **{k: v for k, v in options.items() if v})
    return file.getvalue()


def _jpeg(pixels: np.ndarray, source: Image.Image) -> bytes:
    quality = JPEG_QUALITY
    if not isinstance(source, JpegImagePlugin.JpegImageFile):
        source, sampling = Image.open(io.BytesIO(_save(Image.new("RGB", (1, 1)), source, "JPEG"))), "444"
    else:
        sampling = {1: "422", 2: "420"}.get(JpegImagePlugin.get_sampling(source), "444")
        # libjpeg's table averages 1.15 for each step below quality 100.
        quality = max(quality, round(100 - np.mean(next(iter(source.quantization.values()))) / 1.15))
    parts = [b"\xff\xd8"]
    for name, body in source.applist:  # type: ignore[attr-defined]
        # MPF points at previews that are left behind, and Adobe's segment describes the old coding.
        if not body.startswith((b"MPF\0", b"Adobe")) or name == "COM":
            marker = 0xFE if name == "COM" else 0xE0 + int(name[3:])
            parts.append(struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body)
    coded = imagecodecs.jpeg8_encode(pixels, quality, subsampling=sampling if pixels.ndim == 3 else None)
    return b"".join([*parts, memoryview(coded)[coded.index(b"\xff\xdb") :]])


def _png_chunks(data: bytes) -> Iterator[bytes]:
    at, name = 8, b""
    while name != b"IEND" and at + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        if name not in _PNG_STORAGE:
            yield data[at : at + length + 12]
        at += length + 12


def _png(pixels: np.ndarray, source: Image.Image, data: bytes) -> bytes:
    donor = data if source.format == "PNG" else _save(Image.new("RGB", (1, 1)), source, "PNG")
    coded = imagecodecs.png_encode(pixels, 1, strategy=imagecodecs.PNG.STRATEGY.RLE)
    after_header = 33
    return b"".join([coded[:after_header], *_png_chunks(donor), memoryview(coded)[after_header:]])


def _tiff(pixels: np.ndarray, source: Image.Image) -> bytes:
    """One uncompressed strip behind Pillow's directory: no TIFF writer takes both 16-bit colour and EXIF."""
    exif, xmp, icc = _portable(source)
    height, width, channels = np.atleast_3d(pixels).shape
    tags = {
        Tag.ImageWidth: width, Tag.ImageLength: height, Tag.BitsPerSample: (8 * pixels.itemsize,) * channels,
        Tag.Compression: 1, Tag.PhotometricInterpretation: 2 if channels > 2 else 1, Tag.SamplesPerPixel: channels,
        Tag.RowsPerStrip: height, Tag.StripByteCounts: pixels.nbytes, Tag.XMLPacket: xmp, Tag.InterColorProfile: icc,
        Tag.StripOffsets: 0,  # Pillow counts this from the directory's end
        Tag.ExtraSamples: None if channels % 2 else 2,
    }  # fmt: skip
    exif.update({int(tag): value for tag, value in tags.items() if value is not None})
    header = exif.tobytes().removeprefix(b"Exif\0\0")
    order = "<" if header.startswith(b"II") else ">"
    return header + pixels.astype(pixels.dtype.newbyteorder(order), copy=False).tobytes()  # type: ignore[arg-type]


def encode(pixels: np.ndarray, kind: str, source: Image.Image, data: bytes) -> bytes:
    """`source` is the opened header of the file whose bytes are `data`."""
    if kind == "JPEG":
        return _jpeg(pixels, source)
    if kind == "PNG":
        return _png(pixels, source, data)
    return _tiff(pixels, source) if kind == "TIFF" else _save(Image.fromarray(pixels), source, kind)
