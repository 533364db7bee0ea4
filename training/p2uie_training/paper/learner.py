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
    last_step,
    load_checkpoint,
    load_vae,
)
from p2uie_edge.networks.hub import locate
from p2uie_training.config import Config, Stage
from p2uie_training.data.batch import TrainingBatch, masked_mean

ANCHOR = 8.0  # several times a latent's largest values


def add_image_input(unet: Any) -> None:
    """Gives a text-to-image UNet an input for the image's latent: its first filters twice, each halved."""
    conv = unet.conv_in
    conv.weight = nn.Parameter(conv.weight.repeat(1, 2, 1, 1) / 2)
    conv.in_channels *= 2
    unet.register_to_config(in_channels=conv.in_channels)


@torch.no_grad()
def start_as_identity(checkpoint: Checkpoint) -> None:
    """Makes a seeded UNet return its input latent, nearly, along the skip from its first layer to its last.

    Some channels carry the latent and as many its negative, since SiLU(x) - SiLU(-x) = x. Two more hold a large
    constant and its negative, so that the last GroupNorm divides by almost the same number for every picture.
    """
    unet, (_, factor) = checkpoint.unet, last_step(checkpoint.scheduler)
    latents, width = unet.config.out_channels, unet.conv_in.out_channels
    group, last = width // unet.config.norm_num_groups, unet.up_blocks[-1]
    if group < 2 * latents + 2:
        raise P2uieError(
            f"identity_start needs {2 * latents + 2} channels in each norm group of the UNet's first block"
        )
    both_signs = torch.cat([torch.eye(latents), -torch.eye(latents)])
    for conv in unet.conv_in, last.resnets[-1].conv_shortcut, last.resnets[-1].conv2:
        conv.weight[:group], conv.bias[:group] = 0, 0
    for attention in getattr(last, "attentions", [])[-1:]:
        attention.proj_out.weight[:group], attention.proj_out.bias[:group] = 0, 0
    unet.conv_in.weight[: 2 * latents, :latents, 1, 1] = both_signs
    last.resnets[-1].conv_shortcut.weight[:group, -width:, 0, 0] = torch.eye(group, width)
    last.resnets[-1].conv_shortcut.bias[2 * latents : 2 * latents + 2] = torch.tensor([ANCHOR, -ANCHOR])
    unet.conv_norm_out.weight[: 2 * latents] = ANCHOR * (2 / group) ** 0.5
    unet.conv_out.weight.zero_(), unet.conv_out.bias.zero_()
    unet.conv_out.weight[:, : 2 * latents, 1, 1] = both_signs.T / factor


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
            if config.identity_start:
                start_as_identity(self.checkpoint)
        self.checkpoint.size, self._latent_loss = config.working_size or config.size, stage.loss == "latent"
        self.unet, vae = self.checkpoint.unet, self.checkpoint.vae.requires_grad_(False)
        if self.unet.config.in_channels == self.unet.config.out_channels:
            add_image_input(self.unet)
        self.unet.requires_grad_(True)
        self.encoder, self.decoder = VaeEncoder(vae), VaeDecoder(vae)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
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
