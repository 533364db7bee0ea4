"""A decoded photo."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Packed
from p2uie_edge.io.photo.header import Header

TO_RGB = "convert {input} -colorspace sRGB -type TrueColor {stem}-rgb.tif"
SPLIT = "convert {input} -coalesce {stem}-%03d.png"


class Unsupported(P2uieError):
    """A sound file that is not read, with the command that converts it. That holds `{input}` and `{stem}`."""

    def __init__(self, cause: str, command: str) -> None:
        super().__init__(cause)
        self.command = command


def rescale(samples: np.ndarray, white: int, dtype: type | np.dtype) -> np.ndarray:
    """From the range 0 to `white`, to all of `dtype`'s range."""
    top = np.iinfo(dtype).max
    if white == top and samples.dtype == dtype:
        return samples
    levels = np.arange(256**samples.itemsize) * (top / white) + 0.5
    return levels.clip(0, top).astype(dtype)[samples]


def _times(colour: np.ndarray, alpha: np.ndarray, power: int) -> np.ndarray:
    top = np.iinfo(alpha.dtype).max
    factor = np.where(alpha > 0, alpha / np.float32(top), np.float32(1)) ** power  # hidden pixels stay as they are
    return (colour * factor[..., None] + 0.5).clip(0, top).astype(colour.dtype)


def premultiply(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return _times(colour, alpha, 1)


def unpremultiply(colour: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return _times(colour, alpha, -1)


def stated_bits(white: int) -> int | None:
    """The depth of 16-bit samples that are said to end at `white`, if that is a sensor's."""
    return white.bit_length() if white in (2**bits - 1 for bits in range(9, 16)) else None


@dataclass(frozen=True)
class Photo:
    frame: Packed  # RGB or grey, never premultiplied
    header: Header
    alpha: np.ndarray | None = None
    damage: str = ""  # what is wrong with the pixels, which were decoded nevertheless
    blank: bool = False  # every pixel is transparent or has no data
    no_data: int | None = None  # the sample value that marks a pixel with no data
    premultiplied: bool = False  # the file stores colour multiplied by alpha
    bands: np.ndarray | None = None  # (height, width, n): a TIFF's samples that are neither colour nor alpha

    @classmethod
    def of(cls, samples: np.ndarray, header: Header, bits: int | None = None, damage: str = "") -> Photo:
        """From grey or RGB samples, with or without alpha after them."""
        samples = np.atleast_3d(samples)
        colour = samples[..., :3] if samples.shape[2] > 2 else samples[..., 0]
        if samples.shape[2] % 2:
            return cls(Packed(colour, rgb=True, bits=bits), header, damage=damage)
        alpha = samples[..., -1]
        return cls(Packed(colour, rgb=True, bits=bits, mask=alpha > 0), header, alpha, damage, blank=not alpha.any())

    @property
    def white(self) -> int:
        pixels = self.frame.pixels
        return 255 if pixels.dtype == np.uint8 else 2 ** (self.frame.bits or 16) - 1

    def colour(self, dtype: type | None = None) -> np.ndarray:
        """The pixels, filling the range of `dtype` or of their own type."""
        return rescale(self.frame.pixels, self.white, dtype or self.frame.pixels.dtype)

    def colour_and_alpha(self, dtype: type | None = None) -> np.ndarray:
        colour = self.colour(dtype)
        if self.alpha is None:
            return colour
        return np.dstack([colour, rescale(self.alpha, np.iinfo(self.alpha.dtype).max, colour.dtype)])
