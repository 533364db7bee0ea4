"""One bit depth for the photos of one camera. Judged alone, a dark 12-bit photo would pass for a bright 10-bit one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Packed
from p2uie_edge.io.files import suffix
from p2uie_edge.io.photo import PHOTOS
from p2uie_edge.threads import ordered_map

if TYPE_CHECKING:
    from p2uie_edge.io.photo.picture import Photo


def _needs_depth(frame: Packed) -> bool:
    return frame.pixels.dtype == np.uint16 and not frame.bits


def _is_processed(photo: Photo, path: Path) -> bool:
    """An editor's file, which has a colour profile, or a result of ours. These fill 16 bits, however dark they are."""
    return bool(photo.header.icc) or path.stem.endswith(("_enhanced", "_tracking"))


def _read_if_deep(path: Path) -> Packed | None:
    from p2uie_edge.io.photo.reader import read_photo

    if PHOTOS.get(suffix(path)) not in ("JPEG", "BMP", "WEBP"):
        with suppress(P2uieError):  # it is reported when its turn comes
            photo = read_photo(path)
            return photo.frame if _needs_depth(photo.frame) and not _is_processed(photo, path) else None
    return None


def _depth_of(frames: Iterable[Packed]) -> int:
    depth = BitDepth()
    for frame in frames:
        depth.observe(frame)
        if depth.settled:
            break
    return depth.bits


class DepthUnknownError(Exception):
    """Call `PhotoDepth.measure`, and try again."""


class PhotoDepth:
    """The depth of `photos`: `stated` by the user, or `saved` with a balance, or else the least that holds them all.

    They are read for it only when the first 16-bit one turns up, so 8-bit folders cost nothing.
    """

    def __init__(self, photos: Sequence[Path], stated: int | None, saved: int | None = None) -> None:
        self.bits = stated or saved
        self._photos, self._stated, self._from_balance = photos, stated, bool(saved and not stated)

    def label(self, photo: Photo, path: Path) -> Packed:
        """The frame of `photo`, which was read from `path`, with its depth. Any thread may call this."""
        if not _needs_depth(frame := photo.frame):
            return frame
        if not self._stated and _is_processed(photo, path):
            return replace(frame, bits=16)
        if not self.bits and len(self._photos) == 1:
            self.bits = _depth_of([frame])
        if not self.bits:
            raise DepthUnknownError
        if self._from_balance and int(frame.pixels.max()) >> self.bits and (own := _depth_of([frame])) > self.bits:
            raise P2uieError(
                f"{path}: it has {own} bits, but the balance was measured on {self.bits}-bit photos; "
                f"give --bits {own}, or measure a new balance"
            )
        return replace(frame, bits=self.bits)

    def measure(self, threads: int) -> None:
        if not self.bits:
            with closing(ordered_map(_read_if_deep, self._photos, threads, threads)) as frames:
                self.bits = _depth_of(frame for frame in frames if frame)
