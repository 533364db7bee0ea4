"""Between FFmpeg's frames and the planes that the kernel takes."""

from __future__ import annotations

from contextlib import suppress
from itertools import count

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import Interpolation

from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Yuv
from p2uie_edge.io.video import hlg

# Codes from ITU-T H.273, as FFmpeg uses them.
RGB, BT709, UNSPECIFIED, BT601, BT2020 = 0, 1, 2, 6, 9
LIMITED, FULL = 1, 2
PQ, HLG = 16, 18
LUMA_WEIGHTS = {
    BT709: (0.2126, 0.0722), 4: (0.30, 0.11), 5: (0.299, 0.114), BT601: (0.299, 0.114), 7: (0.212, 0.087),
    BT2020: (0.2627, 0.0593),
}  # fmt: skip
# Without these flags swscale darkens by about two levels.
# PyAV 17, the last for Python 3.10, has no names for them.
ACCURATE_RND, FULL_CHR_H_INT, FULL_CHR_H_INP = 0x40000, 0x2000, 0x4000
ACCURATE = Interpolation.BICUBIC | ACCURATE_RND | FULL_CHR_H_INT | FULL_CHR_H_INP


def colour_matrix(frame: av.VideoFrame) -> int:
    """The tagged matrix, or the one that players assume for this size."""
    if frame.colorspace in LUMA_WEIGHTS:
        return frame.colorspace
    return BT709 if frame.width >= 1280 or frame.height > 576 else BT601


def bit_depth(layout: av.VideoFormat) -> int:
    return layout.bits_per_pixel if layout.is_bayer else max(component.bits for component in layout.components)


def has_alpha(layout: av.VideoFormat) -> bool:
    return len(layout.components) in (2, 4)


def is_grey(layout: av.VideoFormat) -> bool:
    return len(layout.components) < 3 and not layout.has_palette


def is_transparent(frame: av.VideoFrame) -> bool:
    """Whether any pixel of a `planar` frame is less than opaque."""
    return has_alpha(frame.format) and planes_of(frame)[3].min() < 255 << (bit_depth(frame.format) - 8)


def side_data(frame: av.VideoFrame) -> dict[str, list[bytes]]:
    """By FFmpeg's name for each kind. `frame.side_data` would keep the frame alive until a garbage collection."""
    try:
        entries = SideDataContainer(frame)  # type: ignore[call-arg]
    except ValueError:  # PyAV 17 gives none if one is of a kind that it does not know
        return {"UNKNOWN": []}
    found: dict[str, list[bytes]] = {}
    with suppress(IndexError):  # only indexing gives every entry in all of PyAV's releases
        for index in count():
            found.setdefault(entries[index].type.name, []).append(bytes(entries[index]))
    return found


def planar(frame: av.VideoFrame, like: av.VideoFrame | None = None, alpha: bool = False) -> av.VideoFrame:
    """`frame` as 4:2:0, in its own size and depth or in those of `like`. An odd size or `alpha` makes it 4:4:4."""
    if frame.color_trc == PQ:
        raise P2uieError("HDR video (PQ) is not supported: set the camera to HLG or SDR")
    model = like or frame
    name = "yuva444p" if alpha else "yuv444p" if model.width % 2 or model.height % 2 else "yuv420p"
    if bit_depth(model.format) > 8:
        name += "10le"
    if (frame.format.name.replace("yuvj", "yuv"), frame.width, frame.height) == (name, model.width, model.height):
        return frame
    if frame.format.is_rgb or frame.format.has_palette or frame.format.is_bayer:
        out = frame.reformat(
            model.width, model.height, name, dst_colorspace="itu709", dst_color_range=LIMITED, interpolation=ACCURATE
        )
        out.colorspace, out.color_range = BT709, LIMITED
        return out
    # FFmpeg reads untagged grey as full range.
    full = frame.color_range == FULL or (frame.color_range != LIMITED and is_grey(frame.format))
    levels = FULL if full else LIMITED
    out = frame.reformat(
        model.width, model.height, name, src_color_range=levels, dst_color_range=levels, interpolation=ACCURATE
    )
    out.colorspace = UNSPECIFIED if frame.colorspace == RGB else frame.colorspace
    out.color_range = FULL if full else frame.color_range
    return out


def _padded_planes(frame: av.VideoFrame) -> list[np.ndarray]:
    dtype = "u1" if bit_depth(frame.format) <= 8 else ">u2" if frame.format.is_big_endian else "<u2"
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1) for plane in frame.planes]  # type: ignore[call-overload]


def planes_of(frame: av.VideoFrame) -> list[np.ndarray]:
    """Views of a frame that has one plane for each channel."""
    return [rows[:, : plane.width] for rows, plane in zip(_padded_planes(frame), frame.planes, strict=True)]


def as_yuv(frame: av.VideoFrame) -> Yuv:
    """A view of a `planar` frame's memory."""
    planes, weights = tuple(_padded_planes(frame)[:3]), LUMA_WEIGHTS[colour_matrix(frame)]
    return Yuv(planes, frame.width, weights, bit_depth(frame.format), frame.color_range == FULL, frame.interlaced_frame)


def fill(frame: av.VideoFrame, planes: list[np.ndarray]) -> av.VideoFrame:
    """Replaces the first planes of a writable `planar` frame, which keeps its field order, captions and tags."""
    for old, new in zip(planes_of(frame), planes, strict=False):
        old[:] = new
    return frame


def blank(width: int, height: int, like: av.VideoFrame) -> av.VideoFrame:
    frame = av.VideoFrame(width, height, like.format.name)
    frame.color_range, frame.color_trc, frame.color_primaries = like.color_range, like.color_trc, like.color_primaries
    frame.colorspace = colour_matrix(like)  # at a new size, a player's guess might differ
    return frame


def as_bgr(frame: av.VideoFrame) -> np.ndarray:
    """8-bit SDR BGR, read with the frame's own range and matrix."""
    frame = planar(frame)
    levels = FULL if frame.color_range == FULL else LIMITED
    bgr = frame.to_ndarray(
        format="bgr24",
        src_colorspace=colour_matrix(frame),
        src_color_range=levels,
        dst_color_range=FULL,
        interpolation=ACCURATE,
    )
    if frame.color_trc != HLG:
        return bgr
    sdr, _ = hlg.to_sdr(bgr[..., ::-1] / np.float32(255), frame.color_primaries == BT2020)
    return (sdr[..., ::-1] * 255 + 0.5).astype(np.uint8, order="C")
