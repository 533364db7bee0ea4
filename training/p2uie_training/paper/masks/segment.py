"""Open water in one frame: DINO features choose prompts, and SAM 2 draws the outline."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, Sam2Config, Sam2Model
from transformers.utils import logging as transformers_logging

from p2uie_training.config import Masks
from p2uie_training.data.tensors import rgb
from p2uie_training.paper.masks.models import locate_models
from p2uie_training.paper.masks.prompts import feature_difference, top_points
from p2uie_training.paper.masks.triage import MIN_REGION

PATCHES = 24  # a side
PROMPT_PROBABILITY = 0.8  # how sure lite must be of a point's class for it to be a prompt
WATER_BIAS = 0.5  # logits, toward water: both models draw the scene a little too wide
_MEAN, _STD = rgb(0.485, 0.456, 0.406), rgb(0.229, 0.224, 0.225)  # ImageNet's


def scaled(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(maps, size, mode="bilinear", antialias=True)


class Segmenter:
    def __init__(self, settings: Masks, device: torch.device) -> None:
        transformers_logging.set_verbosity_error()
        transformers_logging.disable_progress_bar()
        self.settings, self.device = settings, device
        (features, folder), size = locate_models(settings), settings.size
        self._features = AutoModel.from_pretrained(features, use_safetensors=True).to(device).eval()
        config = Sam2Config.from_pretrained(folder)
        config.prompt_encoder_config.image_size = size
        config.vision_config.backbone_feature_sizes = [[size // stride] * 2 for stride in (4, 8, 16)]
        self._sam = Sam2Model.from_pretrained(folder, config=config, use_safetensors=True).to(device).eval()

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.settings.bf16)

    def _normalised(self, pictures: Tensor, side: int) -> Tensor:
        return ((scaled(pictures, (side, side)) - _MEAN) / _STD).to(self.device)

    def _difference(self, coloured: Tensor, dehazed: Tensor) -> Tensor:
        pictures = self._normalised(torch.cat([coloured, dehazed]), PATCHES * self._features.config.patch_size)
        with self._precision():
            tokens = self._features(pictures).last_hidden_state.float()
        patches = tokens[:, -(PATCHES**2) :]  # after the class and register tokens
        return feature_difference(*patches).view(PATCHES, PATCHES).cpu()

    def _outlines(
        self, coloured: Tensor, dehazed: Tensor, may_be_water: Tensor, may_be_scene: Tensor
    ) -> tuple[Tensor, Tensor]:
        """SAM's three candidates as logits at the frame's size, and its own score for each."""
        difference, count, size = self._difference(coloured, dehazed), self.settings.points, self.settings.size
        background, foreground = (
            top_points(difference, may_be_water, count),
            top_points(-difference, may_be_scene, count),
        )
        points = torch.tensor([[background + foreground]], device=self.device) * size
        labels = torch.tensor([[[1] * len(background) + [0] * len(foreground)]], device=self.device)
        with self._precision():
            found = self._sam(self._normalised(coloured, size), input_points=points, input_labels=labels)
        return scaled(found.pred_masks[0].float().cpu(), coloured.shape[2:])[0], found.iou_scores[0, 0].cpu()

    @torch.inference_mode()
    def alone(self, coloured: Tensor, dehazed: Tensor) -> Tensor:
        """The paper's section 3.2.4: from stage I's and stage II's pictures to SAM's logits for open water."""
        anywhere = torch.ones(PATCHES, PATCHES, dtype=torch.bool)
        candidates, scores = self._outlines(coloured, dehazed, anywhere, anywhere)
        return candidates[scores.argmax()]

    @torch.inference_mode()
    def guided(self, coloured: Tensor, dehazed: Tensor, water_probability: Tensor) -> Tensor:
        """The same, where a map of open water says where prompts may fall, and chooses among SAM's candidates."""
        cells = scaled(water_probability[None, None], (PATCHES, PATCHES))[0, 0]
        may_be_water, may_be_scene = cells > PROMPT_PROBABILITY, cells < 1 - PROMPT_PROBABILITY
        # The largest differences exist even where there is no water, and SAM would outline something.
        if (water_probability > 0.5).float().mean() < MIN_REGION or not may_be_water.any():
            return torch.full_like(water_probability, -torch.inf)
        candidates, _ = self._outlines(coloured, dehazed, may_be_water, may_be_scene)
        inside = (candidates > 0).float()
        overlap = (inside * water_probability).sum((1, 2)) / torch.maximum(inside, water_probability).sum((1, 2))
        return candidates[overlap.argmax()]


def combined(logits: Tensor, water_probability: Tensor) -> Tensor:
    """One mask from SAM's and lite's. SAM has the sharper edges, but leaves out pockets that no prompt touched."""
    return logits.isfinite() & (logits.clamp(-3, 3) + torch.logit(water_probability, 1e-3) > -WATER_BIAS)
