"""How the diffusion model is trained: through the very step that inference runs, with the VAE frozen."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from torch import Tensor, nn
from torch.nn import functional

from p2uie_edge.errors import P2uieError, reason
from p2uie_edge.networks.diffusion import (
    OTHER_FILES,
    UNET_FILES,
    Checkpoint,
    VaeDecoder,
    VaeEncoder,
    load_checkpoint,
    load_vae,
)
from p2uie_edge.networks.hub import locate
from p2uie_training.config import Config, Stage
from p2uie_training.data.batch import TrainingBatch, masked_mean


def add_image_input(unet: Any) -> None:
    """Gives a text-to-image UNet an input for the image's latent: its first filters twice, each halved."""
    conv = unet.conv_in
    conv.weight = nn.Parameter(conv.weight.repeat(1, 2, 1, 1) / 2)
    conv.in_channels *= 2
    unet.register_to_config(in_channels=conv.in_channels)


def seeded_checkpoint(shape: dict[str, Any], vae: str = "") -> Checkpoint:
    """A model of any size from torch's generator, with Stable Diffusion 2.1's scheduler."""
    try:
        unet = UNet2DConditionModel(**{"in_channels": 8, "use_linear_projection": True} | shape)
    except (TypeError, ValueError) as error:
        raise P2uieError(f"unet: {reason(error)}") from error
    scheduler = DDPMScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", prediction_type="v_prediction",
        clip_sample=False, timestep_spacing="trailing",
    )  # fmt: skip
    autoencoder = load_vae(vae) if vae else AutoencoderKL(
        block_out_channels=(8, 16, 32, 32), down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4, norm_num_groups=8,
    )  # fmt: skip
    return Checkpoint(unet, autoencoder, scheduler, torch.randn(1, 1, unet.config.cross_attention_dim))


class DiffusionLearner(nn.Module):
    def __init__(self, config: Config, stage: Stage, start: Path | None) -> None:
        super().__init__()
        if start or config.pretrained:
            folder = start or locate(config.pretrained, UNET_FILES + OTHER_FILES)
            self.checkpoint = load_checkpoint(folder, config.vae or None, base=True)
        else:
            self.checkpoint = seeded_checkpoint(config.unet, config.vae)
        self.checkpoint.size, self._latent_loss = config.size, stage.loss == "latent"
        self.unet, vae = self.checkpoint.unet, self.checkpoint.vae.requires_grad_(False)
        if self.unet.config.in_channels == self.unet.config.out_channels:
            add_image_input(self.unet)
        self.unet.requires_grad_(True)
        self.encoder, self.decoder = VaeEncoder(vae), VaeDecoder(vae)
        if config.gradient_checkpointing:
            self.unet.enable_gradient_checkpointing()
            vae.enable_gradient_checkpointing()

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.unet.parameters()), "rate": 1.0}]

    def forward(self, batch: TrainingBatch) -> tuple[Tensor, Tensor | None]:
        """The loss, and the output pictures where they were needed or this is a validation."""
        with torch.no_grad():
            latent = self.encoder(batch.image)
        predicted = self.checkpoint.denoise(latent)
        if self._latent_loss:  # equation 13
            with torch.no_grad():
                wanted, output = self.encoder(batch.target[0]), None if self.training else self.decoder(predicted)
            return functional.mse_loss(predicted.float(), wanted.float()), output
        output = self.decoder(predicted).float()
        return masked_mean((output - batch.target[0]) ** 2, batch.weight), output  # equation 14

    def save(self, folder: Path) -> None:
        self.checkpoint.save(folder)
