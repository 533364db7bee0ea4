"""A tiny autoencoder in the latent space of a real VAE, so that the three stages can be trained on a CPU."""

from __future__ import annotations

import logging
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderTiny
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from p2uie_edge.atomic import atomic
from p2uie_edge.networks.diffusion import VaeDecoder, VaeEncoder, load_vae, save_vae
from p2uie_training.config import Config
from p2uie_training.data.batch import TrainingBatch

TAUGHT = 2  # crops with the teacher's latents, added to each batch
LATENT_WEIGHT = 0.02  # a latent's values are about ten times a pixel's
COLOUR_WEIGHT = 4.0  # of the error in each latent cell's mean colour, which is what a guided fit passes on
log = logging.getLogger(__name__)


def teacher_latents(
    config: Config, batches: Callable[[int], TrainingBatch], folder: Path, accelerator: Any
) -> dict[str, Tensor]:
    """Crops, and the real VAE's latents for them. They are slow to make, so they are kept in `folder`."""
    made_from = config.vae, config.autoencoder, config.seed, config.distil.mix, config.repeat
    path = folder / f"latents-{zlib.crc32(repr(made_from).encode()):08x}.safetensors"
    if accelerator.is_main_process and not path.exists():
        log.info("encoding %d crops with %s", config.autoencoder.latents, config.vae)
        encoder: Any = VaeEncoder(load_vae(config.vae)).to(accelerator.device)
        encoder.to(memory_format=torch.channels_last)
        crops, latents = list[Tensor](), list[Tensor]()
        while sum(map(len, crops)) < config.autoencoder.latents:
            crops.append((batches(len(crops)).image * 255).round().byte())
            with torch.no_grad(), accelerator.autocast():
                latents.append(encoder(crops[-1] / 255).float())
        with atomic(path) as partial:
            save_file({"crops": torch.cat(crops).contiguous(), "latents": torch.cat(latents).contiguous()}, partial)
    accelerator.wait_for_everyone()
    return load_file(path, str(accelerator.device))


def _picture_loss(drawn: Tensor, wanted: Tensor) -> Tensor:
    error = drawn.float() - wanted
    return error.square().mean() + COLOUR_WEIGHT * functional.avg_pool2d(error, 8).square().mean()


class AutoencoderLearner(nn.Module):
    """Each half copies the teacher on the stored crops, and together they redraw new ones."""

    position: Tensor  # in the stored crops; a buffer, so that a resumed run carries on from it

    def __init__(self, config: Config, taught: dict[str, Tensor]) -> None:
        super().__init__()
        shape, self._taught = config.autoencoder, taught
        widths = (shape.width,) * len(shape.encoder_blocks)
        self.vae: Any = AutoencoderTiny(
            encoder_block_out_channels=widths, num_encoder_blocks=tuple(shape.encoder_blocks),
            decoder_block_out_channels=widths, num_decoder_blocks=tuple(shape.decoder_blocks),
        )  # fmt: skip
        self.vae.to(memory_format=torch.channels_last)
        self._halves = VaeEncoder(self.vae), VaeDecoder(self.vae)  # a tuple, or their weights would be saved twice
        self.register_buffer("position", torch.zeros((), dtype=torch.int64))

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.vae.parameters()), "rate": 1.0}]

    def forward(self, batch: TrainingBatch) -> tuple[Tensor, Tensor]:
        """The loss, and the redrawn pictures. A validation scores only those, as the stored crops are trained on."""
        encoder, decoder = self._halves
        if not self.training:
            drawn = decoder(encoder(batch.image))
            return _picture_loss(drawn, batch.image), drawn
        chosen = (self.position + torch.arange(TAUGHT, device=self.position.device)) % len(self._taught["crops"])
        self.position += TAUGHT
        pictures, wanted = (
            torch.cat([self._taught["crops"][chosen] / 255, batch.image]),
            self._taught["latents"][chosen],
        )
        latents = encoder(pictures).float()
        drawn = decoder(torch.cat([wanted, latents[TAUGHT:]]))
        latent_loss = functional.mse_loss(latents[:TAUGHT], wanted)
        return _picture_loss(drawn, pictures) + LATENT_WEIGHT * latent_loss, drawn[TAUGHT:]

    def save(self, folder: Path) -> None:
        save_vae(self.vae, folder)
