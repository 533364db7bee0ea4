"""What each kind of example is made from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from p2uie_edge.networks.lite import Lite
from p2uie_training.data.batch import TrainingBatch
from p2uie_training.data.photos import Crops
from p2uie_training.data.tensors import random_distance_map

if TYPE_CHECKING:
    from p2uie_training.config import Config


def sensor_noise(views: Tensor) -> Tensor:
    """Noise for the sharp view alone, so that the loss sees the gain where the picture itself is flat."""
    noise = torch.zeros_like(views)
    noise[1:] = 0.012 * torch.randn_like(views[1:, :, :1]) + 0.005 * torch.randn_like(views[1:])
    return noise


@dataclass
class ExampleSource:
    config: Config
    crops: Crops
    start: Lite | None = None  # the stage's starting weights, for `keep`

    def scenes(self, count: int) -> tuple[Tensor, Tensor]:
        """In-air pictures, and how far each pixel is, from 0 to 1."""
        crops = self.crops.draw(count)
        return crops.photos, torch.where(crops.has_layers, crops.layers, random_distance_map(count, self.config.size))

    def views(self, image: Tensor) -> Tensor:
        """The picture, or a smooth and a sharp half-size copy, whose difference stands for a frame's fine detail."""
        if not self.config.learner.two_views:
            return image[None].clone()
        rows = image[..., ::2, :] + image[..., 1::2, :]
        return torch.stack([(rows[..., ::2] + rows[..., 1::2]) / 4, image[..., ::2, ::2]])

    def pair(self, image: Tensor, target: Tensor, noisy: bool = False) -> TrainingBatch:
        """Examples in which every pixel counts, and open water is not labelled."""
        views = self.views(image)
        noise = sensor_noise(views) if noisy else 0
        ones, zeros = torch.ones_like(views[0, :, :1]), torch.zeros_like(views[0, :, :1])
        return TrainingBatch(image, views + noise, self.views(target) + noise, ones, zeros, zeros)
