"""Exact simplifications of the one-step model.

With one timestep, every time embedding is a constant. With one context token, so is the result of
every cross-attention, whose softmax has a single term. Both become biases. Half of `conv_in` only
ever sees zeros, and the scheduler is a factor on `conv_out`.
"""

from __future__ import annotations

from typing import Any

import torch
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.attention_processor import Attention, AttnProcessor
from diffusers.models.resnet import ResnetBlock2D
from torch import Tensor, nn

from p2uie_edge.errors import P2uieError
from p2uie_edge.networks.diffusion import Checkpoint, VaeDecoder, VaeEncoder, last_step

# Options that would make the folds below wrong, with the values that Stable Diffusion 1 and 2 have.
_SUPPORTED_OPTIONS = {
    "addition_embed_type": None, "class_embed_type": None, "num_class_embeds": None, "encoder_hid_dim": None,
    "time_embedding_act_fn": None, "time_cond_proj_dim": None, "resnet_time_scale_shift": "default",
    "only_cross_attention": False, "dual_cross_attention": False, "center_input_sample": False,
    "attention_type": "default", "mid_block_type": "UNetMidBlock2DCrossAttn",
}  # fmt: skip
_SUPPORTED_BLOCKS = {"DownBlock2D", "CrossAttnDownBlock2D", "UpBlock2D", "CrossAttnUpBlock2D"}


class FoldedUnet(nn.Module):
    """From the image's latent to the enhanced one. It takes over the checkpoint's UNet, and changes it."""

    @torch.no_grad()
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        unet, (timestep, factor) = checkpoint.unet, last_step(checkpoint.scheduler)
        unsupported = [key for key, value in _SUPPORTED_OPTIONS.items() if unet.config[key] != value]
        unsupported += sorted({*unet.config.down_block_types, *unet.config.up_block_types} - _SUPPORTED_BLOCKS)
        if unsupported:
            raise P2uieError(
                f"this UNet is not supported: it uses {unsupported[0]}, which Stable Diffusion 1 and 2 do not"
            )
        embedding = unet.time_embedding(unet.time_proj(torch.tensor([timestep])))
        block: Any
        for block in list(unet.modules()):
            if isinstance(block, ResnetBlock2D):
                block.conv1.bias += block.time_emb_proj(block.nonlinearity(embedding))[0]
                block.time_emb_proj = None
            elif isinstance(block, BasicTransformerBlock):
                block.attn1.to_out[0].bias += block.attn2.to_out[0](block.attn2.to_v(checkpoint.context))[0, 0]
                block.attn2 = block.norm2 = None
        unet.conv_in.weight = nn.Parameter(unet.conv_in.weight[:, : unet.config.out_channels].clone(), False)
        unet.conv_out.weight *= factor
        unet.conv_out.bias *= factor
        self.conv_in, self.down_blocks, self.mid_block = unet.conv_in, unet.down_blocks, unet.mid_block
        self.up_blocks, self.conv_norm_out = unet.up_blocks, unet.conv_norm_out
        self.conv_act, self.conv_out = unet.conv_act, unet.conv_out

    def forward(self, latent: Tensor) -> Tensor:
        x = self.conv_in(latent)
        skips = (x,)
        for block in self.down_blocks:
            x, more = block(hidden_states=x, temb=None)
            skips += more
        x = self.mid_block(x, None)
        for block in self.up_blocks:
            skips, used = skips[: -len(block.resnets)], skips[-len(block.resnets) :]
            size = skips[-1].shape[2:] if skips else None  # an odd side does not simply double
            x = block(hidden_states=x, res_hidden_states_tuple=used, temb=None, upsample_size=size)
        return self.conv_out(self.conv_act(self.conv_norm_out(x)))


def fold(checkpoint: Checkpoint) -> dict[str, nn.Module]:
    """The three networks, by name, in the order that they run."""
    vae = checkpoint.vae
    parts = {"encoder": VaeEncoder(vae), "unet": FoldedUnet(checkpoint), "decoder": VaeDecoder(vae)}
    return {name: part.eval() for name, part in parts.items()}


def unfuse_attention(network: nn.Module) -> None:
    """Plain products in place of torch's fused attention, so that an export can see and type each one."""
    for module in network.modules():
        if isinstance(module, Attention):
            module.set_processor(AttnProcessor())
