"""The paper's model at its real size, with the real VAE and a seeded UNet: `pytest -m full_size -s`."""

import numpy as np
import pytest
import torch
from diffusion_models import FULL, REAL_VAE, pass_through, plain_diffusers, write_checkpoint
from helpers import dive

from p2uie_edge.io.sampling import sample_images
from p2uie_edge.models.reference import psnr
from p2uie_edge.models.resolve import resolve
from p2uie_edge.networks.diffusion import load_checkpoint
from p2uie_edge.networks.load import load_networks
from p2uie_training.config import load_config
from p2uie_training.run import train

pytestmark = pytest.mark.full_size


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("full"), FULL, REAL_VAE)


def test_the_folded_model_matches_plain_diffusers(full):
    image, checkpoint = torch.from_numpy(dive(256, 256)).permute(2, 0, 1)[None] / 255, load_checkpoint(full)
    before = checkpoint.unet.num_parameters() + checkpoint.vae.num_parameters()
    del checkpoint
    folded = torch.nn.Sequential(*load_networks(resolve(full)).parts.values())
    with torch.no_grad():
        error = (folded(image) - plain_diffusers(full, image)).abs().max() * 255
    after = sum(parameter.numel() for parameter in folded.parameters())
    print(f"{before / 1e6:.2f} M parameters fold to {after / 1e6:.2f} M, and differ by {error:.4f} levels at most")
    assert round(before / 1e6, 1) == 949.6
    assert error < 1


def test_one_optimiser_step(full, tmp_path, data):
    step = [f"pretrained={full}", "size=256", "color={steps: 1, accumulate: 1}", "check_batches=1", "workers=0"]
    model = train(load_config("paper", step), "color", data / "train", tmp_path)
    before, after = (load_checkpoint(folder).unet.conv_out.weight for folder in (full, model))
    assert 0 < (after - before).abs().max() < 1e-6


def test_the_real_vae_survives_fp16_activations(tmp_path, data):
    """ONNX Runtime rounds only the weights, so here every layer's output is rounded too."""
    folder = write_checkpoint(tmp_path, vae=REAL_VAE, change=pass_through)
    exact, rounded = (torch.nn.Sequential(*load_networks(resolve(folder)).parts.values()) for _ in range(2))
    for layer in rounded.half().float().modules():
        if not list(layer.children()):
            layer.register_forward_hook(lambda _, __, output: output.half().float())
    images = (
        torch.from_numpy(np.stack(sample_images([data / "dev/pairs/raw"], 2, (256, 256)))).permute(0, 3, 1, 2) / 255
    )
    with torch.no_grad():
        score = psnr(exact(images).numpy(), rounded(images).numpy())
    print(f"{score:.1f} dB with every activation in FP16")
    assert score >= 45
