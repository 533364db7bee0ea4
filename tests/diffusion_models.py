"""Seeded diffusion models, written as the published one is laid out."""

import json

import torch
from diffusers import AutoencoderKL, DDIMScheduler, DDPMScheduler, UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from p2uie_training.paper.learner import seeded_checkpoint

REAL_VAE = "stabilityai/sd-vae-ft-mse"
SMALL = {
    "block_out_channels": (32, 64), "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
    "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"), "layers_per_block": 1, "attention_head_dim": 2,
    "cross_attention_dim": 32, "norm_num_groups": 8, "upcast_attention": True,
}  # fmt: skip
FULL = {"attention_head_dim": (5, 10, 20, 20), "cross_attention_dim": 1024, "upcast_attention": True}


def write_checkpoint(folder, shape=SMALL, vae="", prediction="v_prediction", change=None):
    torch.manual_seed(0)
    checkpoint = seeded_checkpoint(shape, vae)
    with torch.no_grad():
        if prediction == "epsilon":  # whose factor is 15
            checkpoint.unet.conv_out.weight /= 15
        if change:
            change(checkpoint)
    checkpoint.unet.save_pretrained(folder / "unet")
    checkpoint.vae.save_pretrained(folder / "vae")
    # Stable Diffusion's own config names another class and spacing than the paper uses.
    DDIMScheduler.from_config(
        checkpoint.scheduler.config, timestep_spacing="leading", prediction_type=prediction, steps_offset=1
    ).save_pretrained(folder / "scheduler")
    sizes = {"hidden_size": shape["cross_attention_dim"], "intermediate_size": 32, "num_attention_heads": 2}
    text = CLIPTextConfig(vocab_size=3, num_hidden_layers=1, bos_token_id=1, eos_token_id=2, pad_token_id=0, **sizes)
    CLIPTextModel(text).save_pretrained(folder / "text_encoder")
    (folder / "tokenizer").mkdir()
    (folder / "tokenizer/vocab.json").write_text(json.dumps({"!": 0, "<|startoftext|>": 1, "<|endoftext|>": 2}))
    (folder / "tokenizer/merges.txt").write_text("#version: 0.2\n")
    (folder / "tokenizer/tokenizer_config.json").write_text(json.dumps({"model_max_length": 77, "pad_token": "!"}))
    (folder / "p2uie.json").write_text(json.dumps({"size": 64}))
    return folder


def write_offline(folder, shape):
    """With no download: a FULL UNet gets a seeded VAE of Stable Diffusion's shape."""
    if shape is not FULL:
        return write_checkpoint(folder, shape)
    torch.manual_seed(0)
    AutoencoderKL(
        block_out_channels=(128, 256, 512, 512), down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4, layers_per_block=2,
    ).save_pretrained(folder / "seeded-vae")  # fmt: skip
    return write_checkpoint(folder, shape, str(folder / "seeded-vae"))


@torch.no_grad()
def plain_diffusers(folder, image):
    """The paper's inference, loaded and run by diffusers and transformers alone."""
    unet, vae = UNet2DConditionModel.from_pretrained(folder / "unet"), AutoencoderKL.from_pretrained(folder / "vae")
    scheduler = DDPMScheduler.from_pretrained(folder / "scheduler", timestep_spacing="trailing")
    tokens = CLIPTokenizer.from_pretrained(folder / "tokenizer")("", padding="max_length", return_tensors="pt")
    context = CLIPTextModel.from_pretrained(folder / "text_encoder")(tokens.input_ids).pooler_output[:, None]
    scheduler.set_timesteps(1)
    (timestep,), scale = scheduler.timesteps, vae.config.scaling_factor
    latent = vae.encode(image * 2 - 1).latent_dist.mean * scale
    noise = torch.zeros_like(latent)
    predicted = unet(torch.cat([latent, noise], 1), timestep, context).sample
    clean = scheduler.step(predicted, timestep, noise).pred_original_sample
    return (vae.decode(clean / scale).sample / 2 + 0.5).clamp(0, 1)


def pass_through(checkpoint):
    """Makes the UNet return its input latent, nearly: the rest of it still runs, but counts for little.

    Four channels carry the latent and four its negative, so that SiLU(x) - SiLU(-x) = x. One large constant
    pair in each group pins the last GroupNorm's scale.
    """
    unet, anchor = checkpoint.unet, 12.0
    width = unet.conv_in.out_channels
    group = width // unet.config.norm_num_groups
    unet.conv_in.weight.zero_(), unet.conv_in.bias.zero_(), unet.conv_out.weight.zero_(), unet.conv_out.bias.zero_()
    for c in range(4):
        at = c * group
        unet.conv_in.weight[at, c, 1, 1], unet.conv_in.weight[at + 1, c, 1, 1] = 1, -1
        unet.conv_in.bias[at + 2], unet.conv_in.bias[at + 3] = anchor, -anchor
        unet.conv_out.weight[c, at, 1, 1], unet.conv_out.weight[c, at + 1, 1, 1] = -1, 1
    unet.conv_norm_out.weight.fill_(anchor * (2 / group) ** 0.5)
    last, attention = unet.up_blocks[-1].resnets[-1], unet.up_blocks[-1].attentions[-1]
    last.conv_shortcut.weight.zero_(), last.conv_shortcut.bias.zero_()
    last.conv_shortcut.weight[:, -width:, 0, 0] = torch.eye(width)
    for layer in last.conv2, attention.proj_out:
        layer.weight *= 0.05
        layer.bias.zero_()
