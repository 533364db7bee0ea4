"""The two pixel layouts that a Correction applies to: packed arrays, and video's planar YUV."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import cv2
import numpy as np

from p2uie_edge.correction import CELLS, LUMA, THUMBNAIL, Correction, fixed_point
from p2uie_edge.threads import Bands

MAX_PIXELS = 250_000_000
ACCEPTED = "a frame is a numpy array of uint8 or uint16, shaped (height, width, 3) for BGR or (height, width) for grey"


def shrink(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Nearly INTER_AREA, in a time that does not depend on the image's size."""
    if image.shape[:2] == (height, width):
        return image
    doubled = cv2.resize(image, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(doubled, (width, height), interpolation=cv2.INTER_AREA)


def _shrink_masked(image: np.ndarray, mask: np.ndarray, width: int, height: int) -> np.ndarray:
    """Like `shrink`, but reading no pixel outside `mask`.

    The picture is mirrored into the gaps, since a model would take any smooth filling for open water.
    """
    size = 2 * width, 2 * height
    small, known = (cv2.resize(layer, size, interpolation=cv2.INTER_NEAREST) for layer in (image, mask.view(np.uint8)))
    if not known.any():  # so little is visible that the sampling missed it
        return np.full((height, width, *image.shape[2:]), image[mask].mean(axis=0), image.dtype)
    _, labels = cv2.distanceTransformWithLabels(1 - known, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    nearest = np.argwhere(known)[labels.astype(int) - 1]
    mirrored = (2 * nearest - np.indices(known.shape).transpose(1, 2, 0)).clip(0, np.subtract(known.shape, 1))
    sources = np.where(known[mirrored[..., :1], mirrored[..., 1:]], mirrored, nearest)
    return cv2.resize(small[sources[..., 0], sources[..., 1]], (width, height), interpolation=cv2.INTER_AREA)


def _frozen(array: np.ndarray) -> np.ndarray:
    # numba compiles once for each mix of flags, so inputs all get the same ones.
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _float32(array: np.ndarray) -> np.ndarray:
    return np.array(array, np.float32, order="C")


def _kernels() -> ModuleType:
    """Loaded on first use: numba takes longer to load than an ordinary photo, which needs none of them, to enhance."""
    return import_module("p2uie_edge.correction.kernels")


def _cell_means(rows: np.ndarray, width: int, channels: int, scale: float) -> np.ndarray:
    from p2uie_edge.correction.steadying.kernels import cell_means  # on first use, as above

    means = np.empty((channels, CELLS, CELLS), np.float32)
    cell_means(_frozen(rows), width, scale, means)
    return means


def _blend(old: np.ndarray, new: np.ndarray, strength: float, most: int) -> np.ndarray:
    """`old`, moved toward the float picture `new` of any size."""
    new = cv2.resize(new, (old.shape[1], old.shape[0]), interpolation=cv2.INTER_CUBIC).reshape(old.shape)
    return (strength * new + np.float32(1 - strength) * old + 0.5).clip(0, most).astype(old.dtype)


class Luma(NamedTuple):
    """A frame's brightness, with the codes that stand for black and white."""

    plane: np.ndarray
    black: int
    white: int


@dataclass(frozen=True)
class Packed:
    """Grey pixels, or three interleaved channels: BGR unless `rgb` is set."""

    pixels: np.ndarray
    rgb: bool = False
    disposable: bool = False  # nobody needs these pixels again, so a result may take their place
    bits: int | None = None  # how many of a uint16's bits are in use, where that is known
    mask: np.ndarray | None = None  # (height, width) bool: False at transparent or no-data pixels, which never change

    def __post_init__(self) -> None:
        pixels = self.pixels
        if not isinstance(pixels, np.ndarray):
            raise TypeError(f"got {type(pixels).__name__}; {ACCEPTED}")
        if pixels.dtype not in (np.uint8, np.uint16):
            raise TypeError(f"got dtype {pixels.dtype}; {ACCEPTED}")
        if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)) or not pixels.size:
            raise ValueError(f"got shape {pixels.shape}; {ACCEPTED}")
        if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
            raise ValueError(f"got shape {pixels.shape}; the limit is {MAX_PIXELS // 10**6} megapixels")
        object.__setattr__(self, "pixels", np.ascontiguousarray(pixels))
        # Cameras that pad each pixel to four bytes often call the padding alpha, and leave it at zero.
        if self.mask is not None and (self.mask.all() or not self.mask.any()):
            object.__setattr__(self, "mask", None)

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def _white(self) -> int:
        return 256**self.pixels.itemsize - 1

    @property
    def _grey(self) -> bool:
        return self.pixels.shape[2:] != (3,)

    @property
    def _to_grey(self) -> int:
        return cv2.COLOR_RGB2GRAY if self.rgb else cv2.COLOR_BGR2GRAY

    def thumbnail(self, width: int, height: int) -> np.ndarray:
        """RGB, float32, in [0, 1]."""
        if self.mask is None:
            small = shrink(self.pixels, width, height)
        else:
            small = _shrink_masked(self.pixels, self.mask, width, height)
        if self._grey or not self.rgb:
            small = cv2.cvtColor(small, cv2.COLOR_GRAY2RGB if self._grey else cv2.COLOR_BGR2RGB)
        return np.multiply(small, 1 / self._white, dtype=np.float32)

    def cells(self) -> np.ndarray:
        """The mean colour of each cell: RGB planes, float32, in [0, 1]. It is far quicker than a thumbnail."""
        if self.mask is not None:
            return _float32(shrink(self.thumbnail(2 * CELLS, 2 * CELLS), CELLS, CELLS).transpose(2, 0, 1))
        (width, height), channels = self.size, 1 if self._grey else 3
        means = _cell_means(self.pixels.reshape(height, -1), width, channels, 1 / self._white)
        return means.repeat(3, axis=0) if self._grey else means if self.rgb else means[::-1].copy()

    def luma(self, fill_hidden: bool = True) -> Luma:
        plane = self.pixels.reshape(self.size[::-1]) if self._grey else cv2.cvtColor(self.pixels, self._to_grey)
        if self.mask is not None and fill_hidden:
            filling = cv2.resize(_shrink_masked(plane, self.mask, THUMBNAIL, THUMBNAIL), self.size)
            plane = np.where(self.mask, plane, filling)
        return Luma(_frozen(plane), 0, self._white)

    def in_grey(self, plane: np.ndarray) -> Packed:
        """A grey frame that shows `plane`, which is in the codes of `luma`."""
        if self.mask is not None:
            plane = np.where(self.mask, plane, self.luma(fill_hidden=False).plane)
        return Packed(plane, bits=self.bits, mask=self.mask)

    def corrected(self, correction: Correction, strength: float, bands: Bands) -> Packed:
        (width, height), white = self.size, float(self._white)
        in_place = self.disposable and self.pixels.flags.writeable and not self._grey and self.mask is None
        out = self.pixels if in_place else np.empty_like(self.pixels)
        rows = _frozen(self.pixels.reshape(height, -1)), out.reshape(height, -1)
        matrix, planes = correction.matrix, correction.grid.transpose(2, 0, 1)
        kernel: fixed_point.Band
        if self._grey:
            gain, offset = correction.grid[..., :3], correction.grid[..., 3:] * white
            grid = np.dstack([(gain * matrix.sum(axis=1)) @ LUMA, offset @ LUMA])
            kernel = partial(_kernels().grey, *rows, _float32(grid), white, strength)
        else:
            order = slice(None, None, 1 if self.rgb else -1)
            matrix, planes = matrix[order, order], np.concatenate([planes[:3][order], planes[3:][order] * white])
            kernel = fixed_point.colour(*rows, matrix, planes, strength) or partial(
                _kernels().colour, *rows, _float32(matrix), _float32(planes.transpose(1, 2, 0)), white, strength
            )
        bands.run(kernel, height, width * height)
        return self.showing(out)

    def replaced(self, picture: np.ndarray, strength: float) -> Packed:
        """This frame's layout, showing the RGB `picture` instead."""
        picture = picture @ LUMA if self._grey else picture[..., :: 1 if self.rgb else -1]
        return self.showing(_blend(self.pixels, _float32(picture * self._white), strength, self._white))

    def in_colour(self) -> Packed:
        return replace(self, pixels=cv2.cvtColor(self.pixels, cv2.COLOR_GRAY2RGB)) if self._grey else self

    def showing(self, pixels: np.ndarray) -> Packed:
        """A frame of the new array `pixels`, into which any hidden ones are copied back."""
        if self.mask is not None:
            pixels[~self.mask] = self.pixels[~self.mask]
        return Packed(pixels, self.rgb, bits=self.bits, mask=self.mask)


class YuvCoding(NamedTuple):
    encode: np.ndarray  # the matrix from RGB to YUV codes
    decode: np.ndarray
    black: np.ndarray  # its codes


@cache
def yuv_coding(red: float, blue: float, bits: int, full_range: bool) -> YuvCoding:
    """By ITU-T H.273."""
    luma = np.array([red, 1 - red - blue, blue])
    unit = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    step = 2 ** (bits - 8)
    spans = np.full(3, 2**bits - 1) if full_range else np.array([219, 224, 224]) * step
    encode = spans[:, None] * unit
    black = np.array([0 if full_range else 16, 128, 128]) * step
    return YuvCoding(_float32(encode), _float32(np.linalg.inv(encode)), _float32(black))


@dataclass(frozen=True)
class Yuv:
    """Planar 4:2:0 or 4:4:4, corrected as it is: a trip through RGB would cost more than the rest."""

    planes: tuple[np.ndarray, ...]  # rows may be padded past `width`
    width: int
    weights: tuple[float, float]  # of red and blue in luma
    bits: int
    full_range: bool
    interlaced: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.width, len(self.planes[0])

    def visible(self) -> list[np.ndarray]:
        return [plane[:, : self.width * len(plane) // len(self.planes[0])] for plane in self.planes]

    def thumbnail(self, width: int, height: int) -> np.ndarray:
        _, decode, black = yuv_coding(*self.weights, self.bits, self.full_range)
        codes = cv2.merge([shrink(plane, width, height) for plane in self.visible()]).astype(np.float32)
        return cv2.transform(codes, np.column_stack([decode, -decode @ black])).clip(0, 1)

    def cells(self) -> np.ndarray:
        _, decode, black = yuv_coding(*self.weights, self.bits, self.full_range)
        pairs = zip(self.planes, self.visible(), strict=True)
        codes = np.array([_cell_means(rows, visible.shape[1], 1, 1.0).ravel() for rows, visible in pairs])
        return (decode @ (codes - black[:, None])).clip(0, 1).reshape(3, CELLS, CELLS)

    def luma(self) -> Luma:
        encode, _, black = yuv_coding(*self.weights, self.bits, self.full_range)
        return Luma(_frozen(self.visible()[0]), int(black[0]), round(black[0] + encode[0].sum()))

    def in_grey(self, plane: np.ndarray) -> Yuv:
        neutral = np.full_like(self.visible()[1], 2 ** (self.bits - 1))
        return replace(self, planes=(plane, neutral, neutral))

    def corrected(self, correction: Correction, strength: float, bands: Bands) -> Yuv:
        encode, decode, black = yuv_coding(*self.weights, self.bits, self.full_range)
        out = tuple(np.empty(plane.shape, plane.dtype) for plane in self.planes)
        width, height = self.size
        field_step = 2 if self.interlaced and height % 4 == 0 else 1
        source, matrix, kernel = tuple(map(_frozen, self.planes)), correction.matrix, None
        if self.bits == 8 and not self.interlaced:
            planes = correction.grid.transpose(2, 0, 1) * np.array([1, 1, 1, 255, 255, 255], np.float32)[:, None, None]
            coding = decode * 255, int(black[0]), encode * (strength / 255)
            kernel = fixed_point.yuv(source, out, width, *coding, matrix, planes)
        kernel = kernel or partial(
            _kernels().yuv, source, out, width, decode, black, _float32(encode * strength),
            2.0**self.bits - 1, _float32(matrix), _float32(correction.grid), field_step,
        )  # fmt: skip
        bands.run(kernel, len(out[1]), width * height)
        return replace(self, planes=out)

    def replaced(self, picture: np.ndarray, strength: float) -> Yuv:
        encode, _, black = yuv_coding(*self.weights, self.bits, self.full_range)
        pairs = zip(self.visible(), cv2.split(picture @ encode.T + black), strict=True)
        return replace(self, planes=tuple(_blend(old, new, strength, 2**self.bits - 1) for old, new in pairs))


Frame = Packed | Yuv


def as_picture(frame: Frame, longest: int | None = None) -> np.ndarray:
    """RGB uint8, shrunk if a side is past `longest`."""
    width, height = frame.size
    scale = min(1.0, (longest or math.inf) / max(width, height))
    picture = frame.thumbnail(max(1, round(width * scale)), max(1, round(height * scale)))
    return cv2.convertScaleAbs(picture, alpha=255)
