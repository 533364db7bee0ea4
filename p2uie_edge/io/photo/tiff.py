"""TIFF files: one picture, with its alpha, other bands, no-data value and overviews. They are written uncompressed."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL.ExifTags import Base as Tag
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage

from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Packed
from p2uie_edge.io.photo import tags
from p2uie_edge.io.photo.header import APPENDED, MIRRORED_AXES, Block, Header
from p2uie_edge.io.photo.picture import TO_RGB, Photo, Unsupported, premultiply, rescale, stated_bits, unpremultiply

_MOST_SAMPLES = 8
_SPLIT = "convert {input} {stem}-%03d.tif"
_COLOUR_CHANNELS = {
    PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.PALETTE: 1, PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
}  # fmt: skip
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


@dataclass(frozen=True)
class TiffHeader(Header):
    overviews: tuple[tuple[int, int], ...] = ()  # the sizes of the picture's reduced copies


@dataclass
class _Pages:
    picture: TiffPage
    mask: TiffPage | None
    overviews: list[TiffPage]


def _size(page: TiffPage) -> tuple[int, int]:
    return int(page.imagewidth), int(page.imagelength)


def _all_pages(file: tifffile.TiffFile) -> Iterator[TiffPage]:
    for page in file.pages:
        yield page  # type: ignore[misc]
        yield from page.pages or ()  # type: ignore[misc]


def _is_overview(page: TiffPage, picture: TiffPage) -> bool:
    """Some programs do not flag their overviews, which each halve the last."""
    halved = (np.divide(_size(picture), 2**level) for level in range(1, 16))
    return page.is_reduced or any(np.abs(size - _size(page)).max() < 1 for size in halved)


def _pages(data: bytes) -> _Pages:
    # The formats that are built on TIFF are read as plain TIFF.
    file = tifffile.TiffFile(io.BytesIO(data) if isinstance(data, bytes) else data, is_ome=False, is_scanimage=False)
    picture = next((page for page in _all_pages(file) if not page.is_reduced and not page.is_mask), file.pages.first)
    pages = _Pages(picture, None, [])
    for page in _all_pages(file):
        if page.is_mask:
            pages.mask = page if _size(page) == _size(picture) else pages.mask
        elif page.offset != picture.offset:
            if not _is_overview(page, picture):
                raise Unsupported("it holds several pictures", _SPLIT)
            pages.overviews.append(page)
    return pages


def _check(page: TiffPage) -> None:
    if page.sampleformat != tifffile.SAMPLEFORMAT.UINT or np.max(page.bitspersample) > 16:
        white = 1 if page.sampleformat == tifffile.SAMPLEFORMAT.IEEEFP else np.iinfo(page.dtype or np.int32).max
        cause = f"signed, floating-point and 32-bit samples are not supported (the command takes {white} for white)"
        raise Unsupported(cause, f"gdal_translate -ot UInt16 -scale 0 {white} 0 65535 {{input}} {{stem}}-16.tif")
    if page.photometric not in _COLOUR_CHANNELS or not isinstance(page.bitspersample, int):
        kind = "CMYK" if page.photometric == PHOTOMETRIC.SEPARATED else getattr(page.photometric, "name", "these")
        raise Unsupported(f"{kind} pixels are not supported", TO_RGB)
    samples = page.samplesperpixel
    if samples > _MOST_SAMPLES or (_COLOUR_CHANNELS[page.photometric] == 1 and samples > 2):  # type: ignore[index]
        command = "gdal_translate -b 1 -b 2 -b 3 -co PHOTOMETRIC=RGB {input} {stem}-rgb.tif"
        raise Unsupported(f"it has {samples} bands; choose the red, green and blue ones", command)
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise Unsupported("its compression is not supported", "convert {input} -compress zip {stem}-zip.tif")
    if page.imagedepth > 1:
        raise Unsupported("it holds several pictures", _SPLIT)


def read_header(data: bytes) -> Header:
    pages = _pages(data)
    _check(pages.picture)
    # Where a preview comes first, the camera's tags are with the preview.
    first, own = tags.read_directory(data), tags.read_directory(data, pages.picture.offset)
    directory = tags.Directory(own.order, first.entries | own.entries, first.children | own.children)
    apart = Tag.XMLPacket, Tag.InterColorProfile, Tag.IPTCNAA
    xmp, icc, iptc = map(directory.value, apart)
    return TiffHeader(
        "TIFF",
        _size(pages.picture),
        xmp=xmp.rstrip(b"\0"),
        icc=icc,
        iptc=iptc,
        tiff_tags=directory.without(set(apart)),
        blocks=[Block("the overviews", holds=APPENDED)] if pages.overviews else [],
        overviews=tuple(map(_size, pages.overviews)),
    )


def _samples(page: TiffPage, data: bytes, header: Header) -> np.ndarray:
    """(height, width, samples), as they are stored."""
    if any(offset + count > len(data) for offset, count in zip(page.dataoffsets, page.databytecounts, strict=False)):
        raise P2uieError("the file is cut off")
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression != tifffile.COMPRESSION.JPEG:
        # Only libtiff converts these, and it mirrors them as the orientation says.
        return np.flip(imagecodecs.tiff_decode(data, asrgb=True)[..., :3], MIRRORED_AXES.get(header.orientation, ()))
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
    return samples.astype(np.uint8) if samples.dtype == bool else samples


def _no_data(header: Header, white: int) -> int | None:
    with suppress(ValueError):
        value = float(header.directory.value(tags.NO_DATA).strip(b"\0"))
        if value.is_integer() and 0 <= value <= white:
            return int(value)
    return None


def _max_sample(page: TiffPage) -> int:
    return int(np.max(page.tags.valueof(Tag.MaxSampleValue, 0)))


def _stated_bits(page: TiffPage, colour: np.ndarray, valid: np.ndarray | None) -> int | None:
    """MaxSampleValue is a depth in some files, a statistic in others, and in some it is wrong."""
    if colour.itemsize == 1 or not (bits := stated_bits(_max_sample(page))):
        return None
    return bits if (colour if valid is None else colour[valid]).max(initial=0) < 2**bits else None


def _as_rgb_or_grey(colour: np.ndarray, page: TiffPage) -> np.ndarray:
    white = 2**page.bitspersample - 1
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[colour[..., 0]]
    return rescale(white - colour if page.photometric == PHOTOMETRIC.MINISWHITE else colour, white, colour.dtype)


def decode(data: bytes, header: Header) -> Photo:
    pages = _pages(data)
    page = pages.picture
    samples, white = _samples(page, data, header), 2**page.bitspersample - 1
    colour, extras = np.split(samples, [_COLOUR_CHANNELS[page.photometric]], axis=2)  # type: ignore[index]
    no_data = _no_data(header, white)
    valid = None if no_data is None else (colour != no_data).any(axis=2)
    bits = 16 if 255 < white < 65535 else _stated_bits(page, colour, valid)
    colour = _as_rgb_or_grey(colour, page)
    if bits and bits < 16 and (extras.size or pages.mask):  # colour and alpha need one range
        colour, bits = rescale(colour, 2**bits - 1, np.uint16), 16
        white = 65535 if extras.max(initial=0) > _max_sample(page) else _max_sample(page)

    kinds = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,)  # OpenCV does not label its alpha
    index = next((i for i, kind in enumerate(kinds[: extras.shape[2]]) if kind in _ALPHA), None)
    alpha, premultiplied = None, index is not None and kinds[index] == EXTRASAMPLE.ASSOCALPHA
    if index is not None:
        alpha, extras = extras[..., index], np.delete(extras, index, axis=2)
        alpha = rescale(alpha, white, colour.dtype)
        colour = unpremultiply(colour, alpha) if premultiplied else colour
    opaque = pages.mask and pages.mask.asarray(maxworkers=1) > 0
    if valid is not None and page.photometric == PHOTOMETRIC.PALETTE:  # the value is an index, and no colour
        opaque, no_data = valid, None
    elif valid is not None:
        colour[~valid] = no_data
    if opaque is not None:
        alpha = np.where(opaque, np.iinfo(colour.dtype).max if alpha is None else alpha, 0).astype(colour.dtype)
    if alpha is not None:
        valid = alpha > 0 if valid is None else valid & (alpha > 0)

    frame = Packed(colour if colour.shape[2] == 3 else colour[..., 0], rgb=True, bits=bits, mask=valid)
    blank, bands = valid is not None and not valid.any(), extras if extras.size else None
    return Photo(frame, header, alpha, blank=blank, no_data=no_data, premultiplied=premultiplied, bands=bands)


def _kept_tags(photo: Photo) -> tags.Directory:
    """The source's tags that are true of the new pixels. Photoshop would show its layers in place of them."""
    header = photo.header
    directory = header.directory.without({tags.PHOTOSHOP_LAYERS})
    if photo.no_data is None and _no_data(header, photo.white) is not None:  # it has become alpha
        directory = directory.without({tags.NO_DATA})
    if metadata := directory.value(tags.GDAL_METADATA):
        metadata = re.sub(rb'\s*<Item name="STATISTICS_[^>]*>[^<]*</Item>', b"", metadata)
        directory.entries[tags.GDAL_METADATA] = tags.Entry(tags.ASCII, metadata)
    iptc = header.iptc + bytes(-len(header.iptc) % 4)
    for tag, type, value in (
        (Tag.XMLPacket, tags.BYTE, header.xmp),
        (Tag.InterColorProfile, tags.UNDEFINED, header.icc),
        (Tag.IPTCNAA, tags.LONG, iptc),
    ):
        if value:
            directory.entries[tag] = tags.Entry(type, value)
    return directory


def _describe(directory: tags.Directory, photo: Photo, samples: np.ndarray, offset: int) -> None:
    """Adds the tags for `samples`, stored as one strip at `offset`."""
    height, width, count = samples.shape
    channels = 3 if photo.frame.pixels.ndim == 3 else 1
    alpha = [] if photo.alpha is None else [EXTRASAMPLE.ASSOCALPHA if photo.premultiplied else EXTRASAMPLE.UNASSALPHA]
    shorts: dict[int, list[int]] = {
        Tag.BitsPerSample: [8 * samples.itemsize] * count,
        Tag.Compression: [tifffile.COMPRESSION.NONE],
        Tag.PhotometricInterpretation: [PHOTOMETRIC.RGB if channels == 3 else PHOTOMETRIC.MINISBLACK],
        Tag.SamplesPerPixel: [count],
        Tag.PlanarConfiguration: [tifffile.PLANARCONFIG.CONTIG],
        Tag.ExtraSamples: [*alpha, *[EXTRASAMPLE.UNSPECIFIED] * (count - channels - len(alpha))],
        Tag.MaxSampleValue: [photo.white] * count if stated_bits(photo.white) else [],
    }
    for tag, numbers in shorts.items():
        if numbers:
            directory.set_numbers(tag, tags.SHORT, *numbers)
    longs = {Tag.ImageWidth: width, Tag.ImageLength: height, Tag.RowsPerStrip: height}
    for tag, number in (longs | {Tag.StripOffsets: offset, Tag.StripByteCounts: samples.nbytes}).items():
        directory.set_numbers(tag, tags.LONG, number)


def _levels(photo: Photo) -> list[np.ndarray]:
    """The picture's samples, and those of its overviews."""
    colour = np.atleast_3d(photo.frame.pixels)
    if photo.premultiplied and photo.alpha is not None:
        colour = premultiply(colour, photo.alpha)
    extras = [layer for layer in (photo.alpha, photo.bands) if layer is not None]
    samples = np.dstack([colour, *extras]) if extras else colour
    sizes = photo.header.overviews if isinstance(photo.header, TiffHeader) and photo.header.has_block(APPENDED) else ()
    # An average would mix hidden pixels into visible ones.
    method = cv2.INTER_AREA if photo.frame.mask is None and samples.shape[2] <= 4 else cv2.INTER_NEAREST
    return [samples, *(np.atleast_3d(cv2.resize(samples, size, interpolation=method)) for size in sizes)]


def encode(photo: Photo) -> bytes:
    """No TIFF library writes both 16-bit colour and EXIF, so the strips are laid out here."""
    levels, first = _levels(photo), _kept_tags(photo)
    if sum(level.nbytes for level in levels) > 4 * 10**9:
        raise P2uieError("the result is past the 4 GB that a TIFF file holds")
    overview = tags.Directory(first.order, {tag: e for tag, e in first.entries.items() if tag == tags.NO_DATA})
    overview.set_numbers(Tag.NewSubfileType, tags.LONG, tifffile.FILETYPE.REDUCEDIMAGE)
    directories = [first, *(replace(overview, entries=dict(overview.entries)) for _ in levels[1:])]

    def start_of_file(offset: int) -> bytes:
        for directory, level in zip(directories, levels, strict=True):
            _describe(directory, photo, level, offset)
            offset += level.nbytes
        return tags.write_directories(*directories)

    strips = (np.ascontiguousarray(level, level.dtype.newbyteorder(first.order)).data for level in levels)  # type: ignore[arg-type]
    return b"".join([start_of_file(len(start_of_file(0))), *strips])
