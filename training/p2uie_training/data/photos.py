"""Random crops of training photos, together with their depth maps, masks and targets."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from p2uie_edge.atomic import atomic
from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.frames import shrink
from p2uie_edge.io.photo.header import MIRRORED_AXES
from p2uie_edge.io.photo.reader import read_photo
from p2uie_training.data.tensors import flags

CACHE_BYTES = 3 << 29  # of decoded photos, for each set
log = logging.getLogger(__name__)


def read_rgb(path: Path) -> np.ndarray:
    """As uint8, and upright as a viewer shows it, since that is how a mask for it is painted."""
    photo = read_photo(path)
    if photo.damage:
        log.warning("%s: %s", path, photo.damage)
    pixels, orientation = BitDepth().expand(photo.frame).pixels, photo.header.orientation
    pixels = (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels
    pixels = np.flip(
        pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels, MIRRORED_AXES.get(orientation, ())
    )
    return pixels if pixels.shape[2:] == (3,) else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def read_grey(path: Path) -> np.ndarray:
    return cv2.cvtColor(read_rgb(path), cv2.COLOR_RGB2GRAY)


def save_picture(pixels: np.ndarray, path: Path) -> None:
    with atomic(path) as partial:
        Image.fromarray(pixels).save(partial, quality=95, subsampling=0)


class ImageLayer(NamedTuple):
    """A file that is cropped together with a photo: its depth map, mask or target."""

    path: Path
    read: Callable[[Path], np.ndarray]  # gives uint8


@dataclass(frozen=True)
class Item:
    photo: Path
    layers: tuple[ImageLayer, ...] = ()
    use: str = ""  # the region that stage III trains on, from the mask manifest
    dive: str = ""  # where the photo's own folder and name do not tell which dive it is from


class CropBatch(NamedTuple):
    photos: Tensor  # RGB in [0, 1]
    layers: Tensor  # the channels of their layers, in [0, 1]; one of zeros for an item that has none
    items: list[Item]

    @property
    def has_layers(self) -> Tensor:
        return flags([bool(item.layers) for item in self.items])


class Crops:
    def __init__(
        self,
        items: Sequence[Item],
        size: int,
        smallest: float = 0.45,
        rotation: float | None = None,
        whole: bool = False,
    ) -> None:
        """With `rotation`, crops are squares of `smallest` times the short side, rotated by up to that many degrees.

        With `whole`, each is the whole photo, squashed.
        """
        self.items, self.size, self.smallest, self.rotation, self.whole = items, size, smallest, rotation, whole
        self._side = round(size / smallest)
        self._cache: Callable[[Item], list[np.ndarray]] | None = None

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_cache": None}  # each worker process fills its own

    def _decode(self, item: Item) -> list[np.ndarray]:
        photo = read_rgb(item.photo)
        scale = min(1.0, self._side / min(photo.shape[:2]))
        shape = round(photo.shape[1] * scale), round(photo.shape[0] * scale)
        shape = (self.size, self.size) if self.whole else shape
        layers = [photo, *(read(path) for path, read in item.layers)]
        return [cv2.resize(layer, shape, interpolation=cv2.INTER_AREA) for layer in layers]

    def _rotated_crop(self, layers: list[np.ndarray], degrees: float) -> list[np.ndarray]:
        """The paper's haze augmentation. The square shrinks if it must, so that no corner is empty."""
        (height, width), (angle, left, top) = layers[0].shape[:2], torch.rand(3).tolist()
        angle, short = (2 * angle - 1) * degrees, min(height, width) - 1
        spread = abs(math.cos(math.radians(angle))) + abs(math.sin(math.radians(angle)))
        extent = min(self.smallest * short * spread, short)
        centre = extent / 2 + left * (width - 1 - extent), extent / 2 + top * (height - 1 - extent)
        warp = cv2.getRotationMatrix2D(centre, angle, self.size * spread / extent)
        warp[:, 2] += (self.size - 1) / 2 - np.array(centre)
        return [cv2.warpAffine(layer, warp, (self.size, self.size)) for layer in layers]

    def _random_crop(self, layers: list[np.ndarray]) -> list[np.ndarray]:
        shape, (scale, squash, left, top, roll) = layers[0].shape[:2], torch.rand(5).tolist()
        scale = self.smallest + (1 - self.smallest) * scale**0.6
        # Frames are squashed into square thumbnails, so crops take every shape up to the photo's own.
        height, width = (max(1, int(scale * (min(shape) + (side - min(shape)) * squash**0.5))) for side in shape)
        y, x = int(top * (shape[0] - height)), int(left * (shape[1] - width))
        crops = [shrink(layer[y : y + height, x : x + width], self.size, self.size) for layer in layers]
        return [cv2.rotate(crop, int(roll * 30)) for crop in crops] if roll < 0.1 else crops

    def _crop(self, item: Item) -> np.ndarray:
        self._cache = self._cache or lru_cache(CACHE_BYTES // (8 * self._side**2))(self._decode)
        layers = self._cache(item)
        if not self.whole:
            layers = self._random_crop(layers) if self.rotation is None else self._rotated_crop(layers, self.rotation)
        layers = layers if item.layers else [*layers, np.zeros((self.size, self.size), np.uint8)]
        stack = np.concatenate([np.atleast_3d(layer).transpose(2, 0, 1) for layer in layers])
        return stack[..., ::-1] if torch.rand(()) < 0.5 else stack

    def draw(self, count: int) -> CropBatch:
        items = [self.items[i] for i in torch.randint(len(self.items), (count,)).tolist()]
        crops = torch.from_numpy(np.ascontiguousarray([self._crop(item) for item in items])) / 255
        return CropBatch(crops[:, :3], crops[:, 3:], items)
