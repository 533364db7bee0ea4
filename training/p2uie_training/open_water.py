"""lite's own map of open water. It needs no download, and takes a millisecond."""

from __future__ import annotations

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from p2uie_edge.frames import Packed
from p2uie_edge.models import LITE
from p2uie_edge.networks.lite import SIZE, Lite


@cache
def _network() -> Lite:
    return Lite.load(LITE)


@torch.inference_mode()
def open_water(pixels: np.ndarray) -> Tensor:
    """For each pixel of an RGB uint8 picture, the probability that it is open water."""
    thumbnail = torch.from_numpy(Packed(pixels, rgb=True).thumbnail(SIZE, SIZE)).permute(2, 0, 1)
    *_, (plain, mirrored) = _network().analyse(torch.stack([thumbnail, thumbnail.flip(-1)]))
    logits = (plain + mirrored.flip(-1)) / 2
    return functional.interpolate(logits[None], pixels.shape[:2], mode="bilinear")[0, 0].sigmoid()
