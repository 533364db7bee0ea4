"""Enhances one photo."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.frames import Packed
from p2uie_edge.io.files import suffix
from p2uie_edge.io.photo import PHOTOS
from p2uie_edge.io.photo.picture import Photo
from p2uie_edge.io.photo.reader import read_photo
from p2uie_edge.io.photo.writer import write_photo
from p2uie_edge.pipelines.compare import side_by_side
from p2uie_edge.pipelines.outcome import Outcome
from p2uie_edge.pipelines.photo_depth import PhotoDepth

Enhance = Callable[[Packed], Packed]


def _avoid_no_data(before: np.ndarray, after: np.ndarray, no_data: int) -> None:
    """Moves by one level each sample that became the no-data value: GIS programs would show a hole there."""
    after[(after == no_data) & (before != no_data)] = no_data - 1 if no_data else 1


def _comparison(photo: Photo, enhanced: Packed) -> Photo:
    def join(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return side_by_side(left, right, photo.header.orientation)

    before = BitDepth().expand(photo.frame) if enhanced.bits == 16 else photo.frame
    frame = Packed(join(before.pixels, enhanced.pixels), rgb=True, bits=enhanced.bits)
    alpha, bands = (None if layer is None else join(layer, layer) for layer in (photo.alpha, photo.bands))
    return replace(photo, frame=frame, alpha=alpha, bands=bands, header=photo.header.resized(*frame.size))


def enhance_photo(
    source: Path, output: Path, enhance: Enhance, compare: bool = False, depth: PhotoDepth | None = None
) -> Outcome:
    photo, format = read_photo(source), PHOTOS[suffix(output)]
    header = photo.header
    if suffix(source) == suffix(output) and header.format in PHOTOS.values():
        format = header.format  # a wrongly named file keeps its real format
    if photo.blank:
        enhanced = photo.frame
    else:
        if depth:
            photo = replace(photo, frame=depth.label(photo, source))
        enhanced = enhance(replace(photo.frame, disposable=not compare and photo.no_data is None))
        if photo.frame.pixels.ndim > enhanced.pixels.ndim:  # the tracking picture of a colour photo
            if compare or photo.no_data is not None:
                enhanced = enhanced.in_colour()
            elif header.icc:  # a colour profile does not fit grey pixels
                photo = replace(photo, header=replace(header.without_blocks("icc"), icc=b""))
        if photo.no_data is not None:
            _avoid_no_data(photo.frame.pixels, enhanced.pixels, photo.no_data)
    result = _comparison(photo, enhanced) if compare else replace(photo, frame=enhanced)
    notes = write_photo(output, result, format, header)
    if photo.blank:
        notes.append("every pixel is transparent or has no data, so none was changed")
    return Outcome(1, notes, photo.damage)
