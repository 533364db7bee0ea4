"""A video frame as an Enhancer takes it. HLG and transparency go through RGB, which is slower than YUV."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from p2uie_edge.frames import Frame, Packed, Yuv, yuv_coding
from p2uie_edge.io.video import hlg
from p2uie_edge.io.video.pixels import BT2020, HLG, as_yuv, is_transparent, planes_of

_WHITE = 65535
_STRIP = 32  # rows converted at a time, which keeps the floats in the cache


class FrameView(NamedTuple):
    frame: Frame  # in SDR
    planes: Callable[[Any], list[np.ndarray]]  # from the enhanced `frame`, the Y, U and V in the video's own coding


def view_of(frame: av.VideoFrame) -> FrameView:
    """Of a `planar` frame."""
    if frame.color_trc == HLG or is_transparent(frame):
        return _rgb_view(frame)
    return FrameView(as_yuv(frame), Yuv.visible)


def _rgb_view(frame: av.VideoFrame) -> FrameView:
    yuv, planes = as_yuv(frame), planes_of(frame)
    encode, decode, black = yuv_coding(*yuv.weights, yuv.bits, yuv.full_range)
    is_hlg, bt2020 = frame.color_trc == HLG, frame.color_primaries == BT2020
    codes = cv2.merge([cv2.resize(plane, yuv.size, interpolation=cv2.INTER_NEAREST) for plane in planes[:3]])
    strips = [slice(top, top + _STRIP) for top in range(0, frame.height, _STRIP)]

    before, headroom = np.empty(codes.shape, np.uint16), np.empty((*codes.shape[:2], 1), np.float32)
    for rows in strips:
        rgb = cv2.transform(codes[rows].astype(np.float32), np.column_stack([decode, -decode @ black])).clip(0, 1)
        if is_hlg:
            rgb, headroom[rows] = hlg.to_sdr(rgb, bt2020)
        before[rows] = rgb * _WHITE + 0.5

    def as_planes(result: Packed) -> list[np.ndarray]:
        """Only the change is converted back, so what is left alone keeps its exact code, even beyond SDR's colours."""
        if result.pixels.ndim == 2:  # the tracking picture, whose levels stand for no light
            luma = np.rint(black[0] + result.pixels * (encode[0].sum() / _WHITE))
            return yuv.in_grey(luma.astype(planes[0].dtype)).visible()
        change = np.empty(codes.shape, np.float32)
        for rows in strips:
            old, new = (np.multiply(pixels[rows], 1 / _WHITE, dtype=np.float32) for pixels in (before, result.pixels))
            if is_hlg:
                old, new = (hlg.from_sdr(sdr, headroom[rows], bt2020) for sdr in (old, new))
            change[rows] = cv2.transform(new - old, encode)
        return [
            (plane + cv2.resize(moved, plane.shape[::-1], interpolation=cv2.INTER_AREA) + 0.5)
            .clip(0, 2**yuv.bits - 1)
            .astype(plane.dtype)
            for plane, moved in zip(planes[:3], cv2.split(change), strict=True)
        ]

    return FrameView(Packed(before, rgb=True, bits=16, mask=planes[3] > 0 if len(planes) == 4 else None), as_planes)
