"""Reads one photo. Pixels stay in their stored order, whatever the orientation tag says."""

from __future__ import annotations

import io
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.frames import MAX_PIXELS, Packed
from p2uie_edge.io.files import check_readable

Image.MAX_IMAGE_PIXELS = None  # Pillow's limit is below large stills; ours is checked in `decode_photo`
Tag = ExifTags.Base
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")  # the last two make Pillow load all its plug-ins


@dataclass(frozen=True)
class Photo:
    frame: Packed
    alpha: np.ndarray | None
    header: Image.Image
    data: bytes


def _decode_plainly(header: Image.Image) -> np.ndarray:
    if header.mode == "I":  # a 16-bit PGM
        return np.asarray(header).astype(np.uint16)
    mode = "L" if header.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(header.convert(mode + "A" * header.has_transparency_data))


def _decode_tiff(header: Image.Image, data: bytes) -> np.ndarray:
    tags = header.getexif()
    bits = set(np.ravel(tags.get(Tag.BitsPerSample, 1)).tolist())
    if max(bits) > 16 or set(np.ravel(tags.get(Tag.SampleFormat, 1)).tolist()) != {1}:
        raise P2uieError("only unsigned 8-bit and 16-bit samples are supported")
    if tags.get(Tag.PhotometricInterpretation) in (1, 2) and bits in ({8}, {16}):
        pixels = imagecodecs.tiff_decode(data)
        return np.moveaxis(pixels, 0, 2) if tags.get(Tag.PlanarConfiguration) == 2 and pixels.ndim == 3 else pixels
    if max(bits) > 8:
        raise P2uieError(f"this kind of {max(bits)}-bit TIFF is not supported: save it as 16-bit RGB or grey")
    copy = Image.open(io.BytesIO(data))
    copy.getexif().pop(Tag.Orientation, None)  # or Pillow turns the pixels
    return _decode_plainly(copy)


def _decode(header: ImageFile.ImageFile, data: bytes, pixels_at: int) -> np.ndarray:
    if header.mode in ("CMYK", "LAB", "F"):
        raise P2uieError(f"{header.mode} pixels are not supported: convert it to RGB")
    if header.format in ("JPEG", "MPO"):
        if data.rfind(b"\xff\xd9", pixels_at) < 0:  # libjpeg would fill the rest with grey
            raise P2uieError("the file is cut off")
        return imagecodecs.jpeg8_decode(data, outcolorspace="RGB" if header.mode == "RGB" else None)
    if getattr(header, "is_animated", False):
        raise P2uieError("it holds several pictures: split it, or convert it to a video")
    if header.format == "PPM" and header.mode == "RGB" and header.tile[0].codec_name != "raw":
        raise P2uieError("only binary 8-bit PPM is supported: convert it to PNG or TIFF")
    if header.format == "PNG":
        return imagecodecs.png_decode(data)
    return _decode_tiff(header, data) if header.format == "TIFF" else _decode_plainly(header)


def decode_photo(file: BinaryIO) -> Photo:
    try:
        width, height = Image.open(file, formats=_FORMATS).size
        if width * height > MAX_PIXELS:
            raise P2uieError(f"{width}x{height} is past the limit of {MAX_PIXELS // 10**6} megapixels")
        file.seek(0)
        header = Image.open(buffer := io.BytesIO(data := file.read()), formats=_FORMATS)
        pixels = np.atleast_3d(_decode(header, data, buffer.tell()))
    except UnidentifiedImageError as error:
        raise P2uieError("not a readable photo") from error
    except P2uieError:
        raise
    except (OSError, RuntimeError, ValueError, SyntaxError, IndexError) as error:
        raise P2uieError(f"damaged photo ({reason(error)})") from error
    if pixels.shape[2] > 4:
        raise P2uieError(f"it has {pixels.shape[2]} channels; grey and RGB are supported")
    colour = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
    return Photo(Packed(colour, rgb=True), None if pixels.shape[2] % 2 else pixels[..., -1], header, data)


def read_photo(path: Path) -> Photo:
    check_readable(path)
    try:
        with path.open("rb") as file:
            return decode_photo(file)
    except (P2uieError, OSError) as error:
        raise P2uieError(f"{path}: {reason(error)}") from error
