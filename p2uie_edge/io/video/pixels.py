"""Between FFmpeg's frames and the planes that the kernel takes."""

from __future__ import annotations

import av
import numpy as np
from av.video.reformatter import Interpolation

from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Yuv

# Codes from ITU-T H.273, as FFmpeg uses them.
RGB, BT709, UNSPECIFIED, BT601 = 0, 1, 2, 6
LIMITED, FULL = 1, 2
HDR = {16: "PQ", 18: "HLG"}
LUMA_WEIGHTS = {
    BT709: (0.2126, 0.0722), 4: (0.30, 0.11), 5: (0.299, 0.114), BT601: (0.299, 0.114), 7: (0.212, 0.087),
    9: (0.2627, 0.0593),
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


def _bits(frame: av.VideoFrame) -> int:
    return max(component.bits for component in frame.format.components)


def planar(frame: av.VideoFrame, like: av.VideoFrame | None = None) -> av.VideoFrame:
    """`frame` as 4:2:0, or as 4:4:4 where its size is odd; or in the size and format of `like`."""
    if frame.color_trc in HDR:
        raise P2uieError(f"HDR video ({HDR[frame.color_trc]}) is not supported: tone-map it to SDR first")
    model = like or frame
    sampling = "444" if model.width % 2 or model.height % 2 else "420"
    name = f"yuv{sampling}p" + "10le" * (_bits(model) > 8)
    if (frame.format.name.replace("yuvj", "yuv"), frame.width, frame.height) == (name, model.width, model.height):
        return frame
    if frame.format.is_rgb or frame.format.has_palette or frame.format.is_bayer:
        out = frame.reformat(
            model.width, model.height, name, dst_colorspace="itu709", dst_color_range=LIMITED, interpolation=ACCURATE
        )
        out.colorspace, out.color_range = BT709, LIMITED
        return out
    # FFmpeg reads untagged grey as full range.
    full = frame.color_range == FULL or (frame.color_range != LIMITED and len(frame.format.components) < 3)
    levels = FULL if full else LIMITED
    out = frame.reformat(
        model.width, model.height, name, src_color_range=levels, dst_color_range=levels, interpolation=ACCURATE
    )
    out.colorspace = UNSPECIFIED if frame.colorspace == RGB else frame.colorspace
    out.color_range = FULL if full else frame.color_range
    return out


def as_yuv(frame: av.VideoFrame) -> Yuv:
    """A view of a `planar` frame's memory."""
    bits = _bits(frame)
    dtype = np.uint16 if bits > 8 else np.uint8
    planes = tuple(np.frombuffer(plane, dtype).reshape(plane.height, -1) for plane in frame.planes)  # type: ignore[call-overload]
    weights = LUMA_WEIGHTS[colour_matrix(frame)]
    return Yuv(planes, frame.width, weights, bits, frame.color_range == FULL, frame.interlaced_frame)


def fill(frame: av.VideoFrame, planes: list[np.ndarray]) -> av.VideoFrame:
    """Replaces the pixels of a writable `planar` frame, which keeps its field order, captions and tags."""
    for old, new in zip(as_yuv(frame).visible(), planes, strict=True):
        old[:] = new
    return frame


def blank(width: int, height: int, like: av.VideoFrame) -> av.VideoFrame:
    frame = av.VideoFrame(width, height, like.format.name)
    frame.color_range, frame.color_trc, frame.color_primaries = like.color_range, like.color_trc, like.color_primaries
    frame.colorspace = colour_matrix(like)  # at a new size, a player's guess might differ
    return frame


def as_bgr(frame: av.VideoFrame) -> np.ndarray:
    """8-bit BGR, read with the frame's own range and matrix."""
    frame = planar(frame)
    levels = FULL if frame.color_range == FULL else LIMITED
    return frame.to_ndarray(
        format="bgr24",
        src_colorspace=colour_matrix(frame),
        src_color_range=levels,
        dst_color_range=FULL,
        interpolation=ACCURATE,
    )
