"""Open water in one frame: DINO features choose prompts, and SAM 2 draws the outline."""

from __future__ import annotations

from pathlib import Path

import torch
from huggingface_hub import try_to_load_from_cache
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, Sam2Config, Sam2Model
from transformers.utils import logging as transformers_logging

from p2uie_edge.errors import P2uieError
from p2uie_edge.networks.hub import locate
from p2uie_training.config import Masks
from p2uie_training.data.tensors import rgb
from p2uie_training.paper.masks.prompts import feature_difference, top_points
from p2uie_training.paper.masks.triage import MIN_REGION

PATCHES = 24  # a side
PROMPT_PROBABILITY = 0.8  # how sure lite must be of a point's class for it to be a prompt
WATER_BIAS = 0.5  # logits, toward water: both models draw the scene a little too wide
_MEAN, _STD = rgb(0.485, 0.456, 0.406), rgb(0.229, 0.224, 0.225)  # ImageNet's
_FILES = ["config.json", "model.safetensors"]


def scaled(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(maps, size, mode="bilinear", antialias=True)


def _locate(name: str, default: str) -> Path:
    if not name and not all(isinstance(try_to_load_from_cache(default, file), str) for file in _FILES):
        raise P2uieError(
            f"masks need {default}, and only a model that is named is downloaded. "
            "Name `masks.features` and `masks.segmenter` in the config, as `--config lite` does"
        )
    return locate(name or default, _FILES)


class Segmenter:
    def __init__(self, settings: Masks, device: torch.device) -> None:
        transformers_logging.set_verbosity_error()
        transformers_logging.disable_progress_bar()
        self.settings, self.device = settings, device
        features = _locate(settings.features, "facebook/dinov2-small")
        self._features = AutoModel.from_pretrained(features, use_safetensors=True).to(device).eval()
        folder, size = _locate(settings.segmenter, "facebook/sam2.1-hiera-tiny"), settings.size
        config = Sam2Config.from_pretrained(folder)
        config.prompt_encoder_config.image_size = size
        config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
        self._sam = Sam2Model.from_pretrained(folder, config=config, use_safetensors=True).to(device).eval()

    def _normalised(self, pictures: Tensor, side: int) -> Tensor:
        return ((scaled(pictures, (side, side)) - _MEAN) / _STD).to(self.device)

    def _difference(self, coloured: Tensor, dehazed: Tensor) -> Tensor:
        pictures = self._normalised(torch.cat([coloured, dehazed]), PATCHES * self._features.config.patch_size)
        patches = self._features(pictures).last_hidden_state[:, -(PATCHES**2) :]  # after the class and register tokens
        return feature_difference(*patches).view(PATCHES, PATCHES).cpu()

    @torch.inference_mode()
    def __call__(self, coloured: Tensor, dehazed: Tensor, water_probability: Tensor) -> Tensor:
        """From stage I's and stage II's pictures, and the probability of open water, to a boolean mask."""
        cells = scaled(water_probability[None, None], (PATCHES, PATCHES))[0, 0]
        # The largest differences exist even where there is no water, and SAM would outline something.
        if (water_probability > 0.5).float().mean() < MIN_REGION or not (cells > PROMPT_PROBABILITY).any():
            return torch.zeros_like(water_probability, dtype=torch.bool)
        difference, count, size = self._difference(coloured, dehazed), self.settings.points, self.settings.size
        background = top_points(difference, cells > PROMPT_PROBABILITY, count)
        foreground = top_points(-difference, cells < 1 - PROMPT_PROBABILITY, count)
        points = torch.tensor([[background + foreground]], device=self.device) * size
        labels = torch.tensor([[[1] * len(background) + [0] * len(foreground)]], device=self.device)
        logits = self._sam(self._normalised(coloured, size), input_points=points, input_labels=labels).pred_masks
        candidates = scaled(logits[0].float().cpu(), water_probability.shape)[0]
        inside = (candidates > 0).float()
        overlap = (inside * water_probability).sum((1, 2)) / torch.maximum(inside, water_probability).sum((1, 2))
        # SAM has the sharper edges, but leaves out pockets of water that no prompt touched.
        return candidates[overlap.argmax()].clamp(-3, 3) + torch.logit(water_probability, 1e-3) > -WATER_BIAS
