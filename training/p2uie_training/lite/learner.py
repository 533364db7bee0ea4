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
from p2uie_training.lite.targets import magenta, ramp, redness

BACKBONE_RATE = 0.35  # of the learning rate: pretrained features should change slowly


def _roughness(x: Tensor, weight: Tensor) -> Tensor:
    down = masked_mean(x.diff(dim=-2).abs(), weight[..., 1:, :] * weight[..., :-1, :])
    return down + masked_mean(x.diff(dim=-1).abs(), weight[..., 1:] * weight[..., :-1])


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
        matrix, grid, logits = self.network.analyse(batch.image)
        grid = grid.contiguous()
        unlimited = affine(batch.views, matrix, grid)
        output = limit(batch.views, unlimited)
        # A little of the gradient passes the limits, or a clipped pixel could never come back.
        error = torch.lerp(output, unlimited, 0.15) - batch.target
        smooth, sharp = error.unbind()
        smooth_output, sharp_output = output.unbind()
        input_luma, output_luma = luma(batch.views), luma(output)
        # Errors are more visible in dark areas, so they weigh more there.
        loss = masked_mean((smooth**2 + 0.02**2).sqrt() - 0.02, batch.weight * (3 - 2 * ramp(input_luma[0], 0, 0.12)))
        too_dark = (input_luma.clamp_max(0.04) - output_luma).relu()
        too_bright = (output_luma - input_luma.clamp_min(0.94)).relu()
        # Too much red is worse than too little on a sea bed. Where the true colours are known, it would only bias them.
        too_magenta, too_red = ((hue(smooth_output) - hue(batch.target[0])).relu() for hue in (magenta, redness))
        red_penalty = torch.where(batch.water_known > 0, too_magenta + too_red, 0)
        loss = loss + masked_mean(6 * too_dark + 4 * too_bright + red_penalty, batch.weight)
        loss = loss + 1.5 * masked_mean((sharp - smooth).abs(), batch.weight * (1 + 2 * batch.water))
        # A halo is an error that changes across open water.
        loss = loss + 1.0 * _roughness(smooth, batch.weight * batch.water)
        loss = loss + 0.05 * _roughness(grid, torch.ones_like(grid[:, :1]))
        # Predicting open water improves the features, and lets `adapt` and `masks` work without labels.
        water, known = (functional.avg_pool2d(mask, 2) for mask in (batch.water, batch.water_known))
        water_loss = functional.binary_cross_entropy_with_logits(logits, water, reduction="none")
        return loss + 0.04 * (water_loss * known).mean(), sharp_output

    def save(self, folder: Path) -> None:
        self.network.save(folder)
