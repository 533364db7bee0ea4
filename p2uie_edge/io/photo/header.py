"""All that a photo file holds besides its pixels, in one form for every format."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from PIL.ExifTags import TAGS
from PIL.ExifTags import Base as Tag

from p2uie_edge.io.photo import tags

APPENDED = "appended"  # other pictures, a video, or their index
# For each EXIF orientation, the axes to flip. From 5 on, the rows and columns are swapped first.
MIRRORED_AXES = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
RESOLUTION = "the print resolution"
CREDENTIALS = "the content credentials, which sign the original pixels"
_TAG_NAMES: dict[int, str] = {
    **dict.fromkeys(tags.GEOTIFF, "the GeoTIFF position"),
    **dict.fromkeys((Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit), RESOLUTION),
    tags.GDAL_METADATA: "GDAL's metadata",
    tags.NO_DATA: "the no-data value",
    tags.PHOTOSHOP_LAYERS: "Photoshop's layers",
    Tag.ImageResources: "Photoshop's settings",
    Tag.MakerNote: "the maker notes",
}
# Programs look for these in a TIFF file, and never in another format's EXIF.
_TIFF_ONLY = {*tags.GEOTIFF, tags.GDAL_METADATA, tags.NO_DATA, tags.PHOTOSHOP_LAYERS, Tag.ImageResources}
_APPENDED_XMP = rb"(?:G?Camera:(?:MotionPhoto|MicroVideo)\w*|hdrgm:\w+|G?Container:Directory)"


class Block(NamedTuple):
    """Metadata that only its own format can hold."""

    name: str  # for the user; empty if it is a part of the header's EXIF, XMP, ICC or IPTC, or says nothing
    data: bytes = b""  # as it is stored; empty if it cannot be copied
    holds: str = ""  # which field of the header it stores, or APPENDED


def remove_xmp(xmp: bytes, names: bytes) -> bytes:
    """Without the properties that match the pattern `names`, as attributes or as elements."""
    return re.sub(rb"""(?s)\s%b=(?:"[^"]*"|'[^']*')|<(%b)\b[^>]*(?<!/)>.*?</\1>""" % (names, names), b"", xmp)


@dataclass(frozen=True)
class Header:
    format: str  # a value of PHOTOS, or HEIF
    size: tuple[int, int]
    exif: bytes = b""  # from its byte-order mark on. A TIFF file has `tiff_tags` instead
    xmp: bytes = b""
    icc: bytes = b""
    iptc: bytes = b""
    tiff_tags: tags.Directory | None = None
    blocks: list[Block] = field(default_factory=list)

    @cached_property
    def directory(self) -> tags.Directory:
        return (self.tiff_tags or tags.read_directory(self.exif)).without(tags.STORAGE)

    @property
    def orientation(self) -> int:
        return self.directory.number(Tag.Orientation, 1)

    def exif_block(self, limit: int = 2**31) -> bytes:
        """At most `limit` bytes: the largest tags go first. It is rewritten only if it has to be."""
        if not self.tiff_tags and len(self.exif) <= limit:
            return self.exif
        directory = self.directory.without(_TIFF_ONLY)
        while entries := directory.all_entries():
            if len(block := tags.write_directories(directory)) <= limit:
                return block
            directory = directory.without({max(entries, key=lambda tag: len(entries[tag].value))})
        return tags.write_directories(directory) if directory.children else b""

    def without_blocks(self, *kinds: str) -> Header:
        """Without the blocks that hold these. Encoders make new ones from the fields."""
        xmp = remove_xmp(self.xmp, _APPENDED_XMP) if APPENDED in kinds else self.xmp
        return replace(self, xmp=xmp, blocks=[block for block in self.blocks if block.holds not in kinds])

    def portable(self) -> Header:
        """For another format."""
        return replace(self.without_blocks(APPENDED), blocks=[])

    def has_block(self, kind: str) -> bool:
        return any(block.holds == kind for block in self.blocks)

    def resized(self, width: int, height: int) -> Header:
        """For a picture of another size, which a map position, overviews and appended parts would no longer fit."""
        sizes = {Tag.ImageWidth: width, Tag.ImageLength: height, Tag.ExifImageWidth: width, Tag.ExifImageHeight: height}
        xmp = remove_xmp(self.xmp, rb"(?:exif:Pixel[XY]Dimension|tiff:Image(?:Width|Length)|GPano:\w+)")
        tiff_tags = self.tiff_tags and self.tiff_tags.without(tags.GEOTIFF | set(sizes))
        exif = tags.patch_numbers(self.exif, sizes)  # type: ignore[arg-type]
        resized = replace(self, size=(width, height), exif=exif, xmp=xmp, tiff_tags=tiff_tags)
        return resized.without_blocks("exif", "xmp", APPENDED)

    def contents(self) -> list[str]:
        """A name for each thing that is here, so that an output can be compared with its input."""
        directory = self.directory
        present = {
            "EXIF": self.exif or set(directory.all_entries()) - set(_TAG_NAMES),
            "the GPS position": directory.children.get(Tag.GPSInfo, tags.Directory()).entries,
            "EXIF's preview": self.exif and directory.has_next,
            "XMP": self.xmp,
            "the ICC profile": self.icc,
            "IPTC": self.iptc,
        }
        names = [name for name, value in present.items() if value]
        names += [_TAG_NAMES.get(tag) or f"the tag {TAGS.get(tag, tag)}" for tag in directory.all_entries()]
        return list(dict.fromkeys(names + [block.name for block in self.blocks if block.name]))


def losses(before: Header, after: Header) -> list[str]:
    """The names of what went in and did not come out."""
    kept = set(after.contents())
    lost = [name for name in before.contents() if name not in kept]
    if "EXIF" in lost and not any(name.startswith("the tag ") for name in kept):
        lost = [name for name in lost if not name.startswith("the tag ")]
    old, new = (header.directory.all_entries().get(Tag.MakerNote) for header in (before, after))
    if old and new and old.offset != new.offset:
        lost.append("the place of the maker notes, which some cameras' notes need to be readable")
    return lost
