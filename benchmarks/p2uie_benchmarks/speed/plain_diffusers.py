"""The baseline for a diffusion model: the paper's inference as plain diffusers runs it, with nothing folded."""

from __future__ import annotations

from pathlib import Path

import torch
from diffusers import AutoencoderTiny
from torch import Tensor

from p2uie_edge.networks.diffusion import load_checkpoint


class PlainPipeline:
    def __init__(self, folder: Path | None) -> None:
        self.checkpoint = checkpoint = load_checkpoint(folder)
        self.device, self.dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
        for network in checkpoint.unet, checkpoint.vae:
            torch.nn.Module.to(network, self.device, self.dtype)
        checkpoint.scheduler.set_timesteps(1)

    @torch.no_grad()
    def __call__(self, image: Tensor) -> Tensor:
        unet, vae, scheduler = self.checkpoint.unet, self.checkpoint.vae, self.checkpoint.scheduler
        image, scale, (timestep,) = image.to(self.device, self.dtype), vae.config.scaling_factor, scheduler.timesteps
        encoded = vae.encode(image * 2 - 1)
        latent = (encoded.latents if isinstance(vae, AutoencoderTiny) else encoded.latent_dist.mean) * scale
        noise = torch.zeros_like(latent)
        predicted = unet(torch.cat([latent, noise], 1), timestep, self.checkpoint.context.to(latent)).sample
        clean = scheduler.step(predicted, timestep, noise).pred_original_sample
        return (vae.decode(clean / scale).sample / 2 + 0.5).clamp(0, 1).float().cpu()
