"""The lite network's loss, and which of its weights are trained."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from p2uie_edge.networks.apply import affine, limit, luma
from p2uie_edge.networks.hub import locate
from p2uie_edge.networks.lite import Lite
from p2uie_training.config import Config, Stage
from p2uie_training.data.batch import TrainingBatch, masked_mean
from p2uie_training.lite.colour import magenta
from p2uie_training.lite.maps import ramp
from p2uie_training.lite.recipe import RECIPE

BACKBONE_RATE = 0.35  # of the learning rate: pretrained features should change slowly
LEAK = 0.15  # share of the gradient that passes the limits, without which a clipped pixel could never come back
SMALL_ERROR = 0.02  # below this an error counts by its square, and above by its size
SHADOW, SHADOW_WEIGHT = 0.12, 3  # errors are more visible below this level
CRUSHED, BLOWN = 0.04, 0.94  # levels that no pixel should newly pass
WATER_DETAIL_WEIGHT = 3  # noise is more visible in open water
# What each fault costs, where an error in the smooth picture costs 1.
CLIPPING, MAGENTA, DETAIL, HALO, RIPPLE, WATER_MAP, SWAY = 5, 1, 1.5, 1, 0.05, 0.04, 0.4
TWIN_EVERY = 7  # one picture in this many is also shown with telemetry
TELEMETRY_LINES, TELEMETRY_INK = ((3, 9), (118, 124)), 0.75  # rows of the thumbnail, and the letters' opacity


def _roughness(x: Tensor, weight: Tensor) -> Tensor:
    down = masked_mean(x.diff(dim=-2).abs(), weight[..., 1:, :] * weight[..., :-1, :])
    return down + masked_mean(x.diff(dim=-1).abs(), weight[..., 1:] * weight[..., :-1])


def _with_telemetry(images: Tensor) -> Tensor:
    """A line of white marks at the top or the bottom. Each picture's own grain gives their pattern."""
    written = images.clone()
    marks = TELEMETRY_INK * (luma(images).diff(dim=-1, prepend=images[:, :1, :, :1]) > 0)
    for index, (top, bottom) in enumerate(TELEMETRY_LINES):
        line = slice(index, None, len(TELEMETRY_LINES)), ..., slice(top, bottom), slice(None)
        written[line] = torch.lerp(images[line], torch.ones_like(images[line]), marks[line])
    return written


class LiteLearner(nn.Module):
    def __init__(self, config: Config, stage: Stage, start: Path | None) -> None:
        super().__init__()
        self.network = Lite.load(start) if start else Lite()
        backbone = self.network.backbone
        if config.pretrained and not start:
            weights = load_file(locate(config.pretrained, ["model.safetensors"]) / "model.safetensors")
            backbone.load_state_dict({name: weights[name] for name in backbone.state_dict()})
        # The first layers find edges, in water as in air, and would take half of the training time.
        first = [backbone.conv_stem, backbone.bn1, backbone.blocks[0], backbone.blocks[1]]
        self._frozen = [backbone] if stage.freeze_backbone else first if config.pretrained or start else []
        # So would the gradients of the pretrained depthwise filters, which have no fast kernel on a CPU.
        depthwise = [m for m in backbone.modules() if isinstance(m, nn.Conv2d) and m.groups > 1 and self._frozen]
        for module in *self._frozen, *depthwise:
            module.requires_grad_(False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def train(self, mode: bool = True) -> LiteLearner:
        super().train(mode)
        for module in self._frozen:
            module.eval()
        return self

    def parameter_groups(self) -> list[dict[str, Any]]:
        trainable = [(name, p) for name, p in self.network.named_parameters() if p.requires_grad]
        return [
            {"params": [p for name, p in trainable if name.startswith("backbone")], "rate": BACKBONE_RATE},
            {"params": [p for name, p in trainable if not name.startswith("backbone")], "rate": 1.0},
        ]

    def forward(self, batch: TrainingBatch) -> tuple[Tensor, Tensor]:
        """The loss, and the output pictures."""
        count, twins = len(batch.image), _with_telemetry(batch.image[::TWIN_EVERY])
        matrices, grids, logits = self.network.analyse(torch.cat([batch.image, twins]))
        grids = grids.contiguous()
        matrix, grid, logits = matrices[:count], grids[:count], logits[:count]
        unlimited = affine(batch.views, matrix, grid)
        output = limit(batch.views, unlimited)
        smooth, sharp = (torch.lerp(output, unlimited, LEAK) - batch.target).unbind()
        before, after = luma(batch.views), luma(output)

        visible = batch.weight * (SHADOW_WEIGHT - (SHADOW_WEIGHT - 1) * ramp(before[0], 0, SHADOW))
        level = masked_mean((smooth**2 + SMALL_ERROR**2).sqrt() - SMALL_ERROR, visible)
        detail = masked_mean((sharp - smooth).abs(), batch.weight * (1 + (WATER_DETAIL_WEIGHT - 1) * batch.water))
        clipping = (before.clamp_max(CRUSHED) - after).relu() + (after - before.clamp_min(BLOWN)).relu()
        # Under water, too much magenta looks far worse than too little.
        too_magenta = (magenta(output[0]) - magenta(batch.target[0])).relu()
        halo = _roughness(smooth, batch.weight * batch.water)  # an error that changes across open water
        ripple = sum(grid.diff(2, axis).abs().mean() for axis in (-2, -1))
        # Where a picture could be lamp-lit or daylit, the targets alone would let a little text tip the balance.
        sway = affine(batch.views[0, ::TWIN_EVERY], matrices[count:], grids[count:]) - unlimited[0, ::TWIN_EVERY]
        margin = sway.shape[-2] // 8  # the rows that have text, or are beside it
        # Predicting open water improves the features, and lets `adapt` and `masks` work without labels.
        water, known = (functional.avg_pool2d(mask, 2) for mask in (batch.water, batch.water_known))
        water_map = functional.binary_cross_entropy_with_logits(logits, water, known)

        loss = level + DETAIL * detail + HALO * halo + RIPPLE * ripple + WATER_MAP * water_map
        loss = loss + CLIPPING * masked_mean(clipping, batch.weight) + MAGENTA * masked_mean(too_magenta, batch.weight)
        return loss + SWAY * sway[..., margin:-margin, :].abs().mean(), output[1]

    def save(self, folder: Path) -> None:
        self.network.save(folder, RECIPE)
