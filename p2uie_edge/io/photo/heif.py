"""HEIC files, which are only read. libheif turns the pixels upright, so the tags are changed to say so."""

from __future__ import annotations

import io

import numpy as np
import pi_heif
from PIL.ExifTags import Base as Tag

from p2uie_edge.io.photo import tags
from p2uie_edge.io.photo.header import Block, Header, remove_xmp
from p2uie_edge.io.photo.picture import Photo, rescale, unpremultiply

_HDR_TRANSFERS = (16, 18)  # PQ and HLG, in ITU-T H.273
_SRGB_PRIMARIES = (1, 2)  # 2 is "unspecified"


def _open(data: bytes) -> pi_heif.HeifFile:
    return pi_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)


def read_header(data: bytes) -> Header:
    file = _open(data)
    info, colour = file.info, file.info.get("nclx_profile", {})
    others = {
        "the file's other pictures": len(file) > 1,
        "the depth map": info["depth_images"],
        "the gain map or mattes": info.get("aux"),
        "the HDR coding, without which the picture looks flat": colour.get("transfer_characteristics")
        in _HDR_TRANSFERS,
        "the wide colour gamut": colour.get("color_primaries", 1) not in _SRGB_PRIMARIES,
        "HEIC's other metadata": info["metadata"],
        "the motion photo's video": data.find(b"mpvd") >= 0 and b"MotionPhoto" in info.get("xmp", b""),
    }
    width, height = file.size
    upright = {Tag.Orientation: 1, Tag.ExifImageWidth: width, Tag.ExifImageHeight: height}
    upright |= {Tag.ImageWidth: width, Tag.ImageLength: height}
    exif = tags.patch_numbers((info["exif"] or b"").removeprefix(b"Exif\0\0"), upright)  # type: ignore[arg-type]
    xmp = remove_xmp(info.get("xmp", b""), rb"(?:tiff:Orientation|exif:Pixel[XY]Dimension)").rstrip(b"\0")
    blocks = [Block(name) for name, present in others.items() if present]
    return Header("HEIF", file.size, exif, xmp, info.get("icc_profile", b""), blocks=blocks)


def decode(data: bytes, header: Header) -> Photo:
    file = _open(data)
    samples = np.array(file)  # a copy, since libheif frees its pixels with `file`
    if deep := samples.itemsize == 2:
        samples = rescale(samples, 2 ** file.info["bit_depth"] - 1, np.uint16)
    if file.premultiplied_alpha:
        samples = np.dstack([unpremultiply(samples[..., :-1], samples[..., -1]), samples[..., -1]])
    return Photo.of(samples, header, 16 if deep else None)
