"""Video frames as JPEGs, with no trip through RGB."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
import simplejpeg

from p2uie_edge.frames import Yuv, yuv_coding
from p2uie_edge.io.video.pixels import BT601, LUMA_WEIGHTS


@cache
def _to_jfif(weights: tuple[float, float], bits: int, full_range: bool) -> np.ndarray:
    """The affine map from a frame's codes, scaled to 8 bits, to JPEG's: always BT.601 at full range."""
    _, decode, black = yuv_coding(*weights, bits, full_range)
    encode, _, jfif_black = yuv_coding(*LUMA_WEIGHTS[BT601], 8, True)
    matrix = encode @ decode
    return np.column_stack([matrix * 2 ** (bits - 8), jfif_black - matrix @ black])


def encode_jpeg(frame: Yuv, quality: int, shrink_by: int = 1) -> bytes:
    planes = frame.visible()
    if shrink_by > 1:
        step = len(planes[0]) // len(planes[1])
        width, height = (max(1, side // shrink_by // step) for side in frame.size)
        sizes = (step * width, step * height), (width, height), (width, height)
        planes = [cv2.resize(*pair, interpolation=cv2.INTER_AREA) for pair in zip(planes, sizes, strict=True)]
    if frame.bits > 8:
        planes = [cv2.convertScaleAbs(plane, alpha=2 ** (8 - frame.bits)) for plane in planes]
    y, u, v = planes
    to_y, to_u, to_v = _to_jfif(frame.weights, frame.bits, frame.full_range).tolist()
    # Chroma does not depend on luma. Its share of the new luma is found at its own size, and kept about 128.
    shift = 128 - 128 * (to_y[1] + to_y[2])
    share = cv2.resize(cv2.addWeighted(u, to_y[1], v, to_y[2], shift), y.shape[::-1], interpolation=cv2.INTER_NEAREST)
    y = cv2.addWeighted(y, to_y[0], share, 1, to_y[3] - shift)
    u, v = (cv2.addWeighted(u, row[1], v, row[2], row[3]) for row in (to_u, to_v))
    return simplejpeg.encode_jpeg_yuv_planes(y, u, v, quality, fastdct=False)
