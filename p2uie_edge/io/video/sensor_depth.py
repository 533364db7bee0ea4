"""Shifts up 10, 12 or 14 bits that were recorded in 16, before a conversion to YUV throws the low bits away."""

from __future__ import annotations

import av
import numpy as np

from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.frames import Packed
from p2uie_edge.io.video.pixels import ACCURATE, bit_depth, has_alpha, is_grey, planes_of


def may_be_unshifted(layout: av.VideoFormat | None) -> bool:
    """Grey, RGB and Bayer come straight from a sensor. YUV was made by software, which fills the range."""
    if layout is None or bit_depth(layout) != 16 or "f16" in layout.name:
        return False
    return layout.is_bayer or layout.is_rgb or is_grey(layout)


def shifted_up(frame: av.VideoFrame, depth: BitDepth) -> av.VideoFrame:
    if not may_be_unshifted(frame.format):
        return frame
    if not frame.format.is_bayer and (frame.format.is_rgb or has_alpha(frame.format)):  # one plane for each channel
        frame = frame.reformat(format="gbrap16le" if has_alpha(frame.format) else "gbrp16le", interpolation=ACCURATE)
    frame.make_writable()
    planes = planes_of(frame)
    pixels = np.dstack(planes[:3]).astype(np.uint16, copy=False)
    pixels = depth.expand(Packed(pixels, mask=planes[3] > 0 if len(planes) == 4 else None)).pixels
    for channel, plane in enumerate(planes[:3]):
        plane[:] = pixels[..., channel]
    return frame
