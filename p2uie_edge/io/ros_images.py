"""sensor_msgs images, without cv_bridge. A message is anything with the right fields, from rclpy or a bag."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import MAX_PIXELS, Packed
from p2uie_edge.io.photo.reader import decode_photo

# Encoding: its channels, in order, and its bits.
PLAIN = {
    **{f"{order}{bits}": (order, bits) for order in ("rgb", "bgr", "rgba", "bgra", "mono") for bits in (8, 16)},
    **{f"{bits}UC{n}": (order, bits) for n, order in ((1, "mono"), (3, "bgr"), (4, "bgra")) for bits in (8, 16)},
}
# OpenCV names a pattern by its second row, and ROS by its first.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2BGR, "bggr": cv2.COLOR_BayerRG2BGR, "gbrg": cv2.COLOR_BayerGR2BGR,
    "grbg": cv2.COLOR_BayerGB2BGR,
}  # fmt: skip
_PACKED_YUV = {
    "yuv422": cv2.COLOR_YUV2BGR_UYVY, "uyvy": cv2.COLOR_YUV2BGR_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2BGR_YUY2, "yuyv": cv2.COLOR_YUV2BGR_YUY2,
}  # fmt: skip
_PLANAR_YUV = {"nv12": cv2.COLOR_YUV2BGR_NV12, "nv21": cv2.COLOR_YUV2BGR_NV21}


@dataclass(frozen=True)
class Picture:
    frame: Packed
    encoding: str  # the one that it goes out in by default: a key of PLAIN
    alpha: np.ndarray | None = None
    png: bool = False  # it came compressed without loss, and stays so
    mosaic: np.ndarray | None = None  # a Bayer frame's own samples

    def showing(self, frame: Packed) -> Picture:
        return replace(self, frame=frame)


def seconds(header: Any) -> float:
    return header.stamp.sec + header.stamp.nanosec * 1e-9


def _rows(message: Any, rows: int, channels: int, bits: int) -> np.ndarray:
    used, data = message.width * channels * bits // 8, np.frombuffer(message.data, np.uint8)
    if message.step < used or len(data) < message.step * (rows - 1) + used:
        shape = f"{message.width}x{message.height} {message.encoding} with step {message.step}"
        raise P2uieError(f"a frame of {shape} cannot be held in its {len(data)} bytes")
    stored = np.dtype(f"{'>' if message.is_bigendian else '<'}u{bits // 8}")
    strides = message.step, channels * stored.itemsize, stored.itemsize
    view = np.ndarray((rows, message.width, channels), stored, data, strides=strides)
    pixels = np.require(view, f"=u{stored.itemsize}", ["C", "A"]).view(np.uint8 if bits == 8 else np.uint16)
    return pixels[..., 0] if channels == 1 else pixels


def _from_bayer(mosaic: np.ndarray, pattern: str) -> Picture:
    if min(mosaic.shape) < 3:
        raise P2uieError("a Bayer frame is at least 3x3")
    return Picture(Packed(cv2.cvtColor(mosaic, _BAYER[pattern])), "bgr8", mosaic=mosaic)


def _bayer(encoding: str) -> re.Match[str] | None:
    return re.fullmatch(rf"bayer_({'|'.join(_BAYER)})(8|16)", encoding)


def _decode_raw(message: Any) -> Picture:
    encoding, width, height = message.encoding, message.width, message.height
    if not 0 < width * height <= MAX_PIXELS:
        raise P2uieError(f"a frame of {width}x{height} is empty, or past the limit of {MAX_PIXELS // 10**6} megapixels")
    if encoding in PLAIN:
        order, bits = PLAIN[encoding]
        pixels = _rows(message, height, 1 if order == "mono" else len(order), bits)
        if order.endswith("a"):
            colour, alpha = cv2.cvtColor(pixels, cv2.COLOR_BGRA2BGR), cv2.extractChannel(pixels, 3)
            return Picture(Packed(colour, order == "rgba", mask=alpha > 0), encoding, alpha)
        return Picture(Packed(pixels, order == "rgb"), encoding)
    if bayer := _bayer(encoding):
        return _from_bayer(_rows(message, height, 1, int(bayer[2])), bayer[1])
    if encoding not in _PACKED_YUV | _PLANAR_YUV:
        raise P2uieError(f"the encoding {encoding!r} is not supported")
    if width % 2 or (encoding in _PLANAR_YUV and height % 2):
        raise P2uieError(f"a {encoding} frame cannot be {width}x{height}")
    if encoding in _PACKED_YUV:
        return Picture(Packed(cv2.cvtColor(_rows(message, height, 2, 8), _PACKED_YUV[encoding])), "bgr8")
    return Picture(Packed(cv2.cvtColor(_rows(message, height * 3 // 2, 1, 8), _PLANAR_YUV[encoding])), "bgr8")


def _decode_compressed(message: Any) -> Picture:
    photo = decode_photo(io.BytesIO(message.data))
    if photo.damage:
        raise P2uieError(photo.damage)
    stated, pixels = message.format.split(";")[0].strip(), photo.frame.pixels
    lossless = photo.header.format in ("PNG", "TIFF")
    if (bayer := _bayer(stated)) and pixels.ndim == 2:
        return replace(_from_bayer(pixels, bayer[1]), png=lossless)
    # compressed_image_transport gives OpenCV whatever order it names last, and OpenCV takes that for BGR.
    swapped = bool(re.search(r"compressed rgba?\d+\s*$", message.format))
    actual = ("mono" if pixels.ndim == 2 else "bgr" if photo.alpha is None else "bgra") + str(8 * pixels.itemsize)
    encoding = stated if stated in PLAIN else actual
    return Picture(replace(photo.frame, rgb=not swapped), encoding, photo.alpha, lossless)


def decode(message: Any) -> Picture:
    """From an Image or a CompressedImage."""
    return _decode_compressed(message) if hasattr(message, "format") else _decode_raw(message)


def with_bits(pictures: Sequence[Picture], depth: BitDepth) -> list[Picture]:
    """One camera's next picture, or a stereo pair, with each frame stating how many of 16 bits are in use."""
    for picture in pictures:
        # Demosaicing averages samples, which fills the empty low bits that show data to have been shifted up.
        depth.observe(picture.frame if picture.mosaic is None else Packed(picture.mosaic))
    return [picture.showing(replace(picture.frame, bits=picture.frame.bits or depth.bits)) for picture in pictures]


def pixels_in(picture: Picture, encoding: str) -> np.ndarray:
    (order, bits), frame = PLAIN[encoding], picture.frame
    pixels, have = frame.pixels, "GRAY" if frame.pixels.ndim == 2 else "RGB" if frame.rgb else "BGR"
    if have != (wanted := "GRAY" if order == "mono" else order.upper()):
        pixels = cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{have}2{wanted}"))
    if order.endswith("a") and picture.alpha is not None:
        pixels[..., 3] = picture.alpha
    if bits == 8 * pixels.itemsize:
        return pixels
    if bits == 16:
        return pixels.astype(np.uint16) * np.uint16(257)
    scaled = cv2.convertScaleAbs(pixels, alpha=255 / (2 ** (frame.bits or 16) - 1))
    if order.endswith("a"):  # alpha fills 16 bits, however few the colours use
        scaled[..., 3] = cv2.convertScaleAbs(pixels[..., 3], alpha=1 / 257)
    return scaled


def raw_fields(picture: Picture, encoding: str = "") -> dict[str, Any]:
    """The fields of an Image but for its header, with `data` as a flat uint8 array."""
    encoding = encoding or picture.encoding
    pixels = pixels_in(picture, encoding)
    data = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<")).view(np.uint8).reshape(-1)
    height, width = pixels.shape[:2]
    return {
        "height": height,
        "width": width,
        "encoding": encoding,
        "is_bigendian": 0,
        "step": len(data) // height,
        "data": data,
    }


def compressed_fields(picture: Picture, encoding: str = "", quality: int = 90) -> dict[str, Any]:
    """The same for a CompressedImage, in compressed_image_transport's form."""
    encoding = encoding or picture.encoding
    order, bits = PLAIN[encoding]
    png = picture.png or bits == 16
    stored = f"{'mono' if order == 'mono' else 'bgra' if png and order.endswith('a') else 'bgr'}{bits}"
    options = [] if png else [cv2.IMWRITE_JPEG_QUALITY, quality]
    data = cv2.imencode(".png" if png else ".jpg", pixels_in(picture, stored), options)[1]
    return {"format": f"{encoding}; {'png' if png else 'jpeg'} compressed {stored}", "data": data.reshape(-1)}
