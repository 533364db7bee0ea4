"""The paper's equations, against values worked out by hand."""

import numpy as np
import pytest
import torch
from diffusers import UNet2DConditionModel
from diffusion_models import SMALL

from p2uie_training.config import Stage, load_config
from p2uie_training.data import water
from p2uie_training.data.batch import TrainingBatch, masked_mean
from p2uie_training.loop import learning_rate, make_learner
from p2uie_training.paper.learner import add_image_input
from p2uie_training.paper.masks.prompts import feature_difference, top_points


def rgb(*values):
    return torch.tensor(values).view(1, 3, 1, 1)


CLEAN, NRER, VEIL = rgb(0.8, 0.6, 0.4), rgb(0.5, 0.8, 0.9), rgb(0.1, 0.4, 0.5)


def test_equation_7():
    # Red: 0.8 * 0.5^3 + 0.1 * (1 - 0.5^2). Green: 0.6 * 0.512 + 0.4 * 0.36. Blue: 0.4 * 0.729 + 0.5 * 0.19.
    seen = water.underwater(CLEAN, NRER, torch.tensor(1.0), torch.tensor(2.0), VEIL)
    assert seen.flatten().tolist() == pytest.approx([0.175, 0.4512, 0.3866])


def test_equation_8():
    # Both regions: clean * Nrer^2. The background adds B * (1 - Nrer^5) = B * (0.96875, 0.67232, 0.40951).
    seen = water.colour_bias(CLEAN, NRER, torch.tensor(2.0), torch.tensor([[0.0, 1.0]]), VEIL, 5)[0, :, 0]
    assert seen.T.tolist() == [pytest.approx([0.2, 0.384, 0.324]), pytest.approx([0.296875, 0.652928, 0.528755])]


def test_equation_17_and_the_other_waters():
    torch.manual_seed(0)
    paper, jerlov, natural = (water.draw_water(6000, types).view(-1, 3) for types in water.WaterTypes)
    assert 1.3 < paper.sum(1).min() < 1.31
    assert 0.6 < paper.amax(1).min() < 0.61
    assert (paper.argmax(1) == 0).float().mean() == pytest.approx(1 / 3, abs=0.03)
    assert len(jerlov.unique(dim=0)) == 10
    assert (natural[:, 0] < natural[:, 1]).all()


def test_equation_11_and_its_prompts():
    hazy, dehazed = torch.tensor([[1.0, 0], [3, 4], [1, 0]]), torch.tensor([[2.0, 0], [4, 3], [-1, 0]])
    assert feature_difference(hazy, dehazed).tolist() == pytest.approx([0, 1 - 24 / 25, 2], abs=1e-6)
    scores, allowed = torch.zeros(10, 10), torch.ones(10, 10, dtype=torch.bool)
    scores[2, 2], scores[2, 3], scores[9, 9], scores[7, 0], allowed[9, 9] = 9, 8, 7, 6, False
    assert np.allclose(top_points(scores, allowed, 2), [(0.25, 0.25), (0.05, 0.75)])


def test_equation_14_is_a_mean_over_the_mask():
    error = torch.tensor([[0.1, 0.3], [5.0, 5.0]]).expand(1, 3, 2, 2)
    assert masked_mean(error**2, torch.tensor([[[[1.0, 1], [0, 0]]]])) == pytest.approx(0.05)


def learner_and_batch(network, loss="pixel"):
    config = load_config(*{"lite": ("lite", ["pretrained=''"]), "diffusion": ("smoke-diffusion", ["vae=''"])}[network])
    learner = make_learner(config, Stage(loss=loss), None).eval()
    image, views = (
        torch.rand(2, 3, config.size, config.size),
        (2, 2, 3, 64, 64) if network == "lite" else (1, 2, 3, 32, 32),
    )
    mask = torch.zeros(2, 1, *views[-2:])
    mask[..., :16, :] = 1
    return learner, TrainingBatch(image, torch.rand(views), torch.rand(views), mask, mask, mask)


def test_equation_13_is_the_latents_squared_error():
    learner, batch = learner_and_batch("diffusion", "latent")
    vae, unet = learner.checkpoint.vae, learner.unet
    given, wanted = (vae.encode(image * 2 - 1).latent_dist.mean * 0.18215 for image in (batch.image, batch.target[0]))
    got = -0.997667 * unet(torch.cat([given, 0 * given], 1), 999, learner.checkpoint.context.expand(2, -1, -1)).sample
    assert learner(batch)[0].item() == pytest.approx(((got - wanted) ** 2).mean().item(), rel=1e-4)


@pytest.mark.parametrize("network", ["lite", "diffusion"])
def test_pixels_outside_the_mask_give_no_gradient(network):
    learner, batch = learner_and_batch(network)
    target = batch.target.requires_grad_()
    learner(batch)[0].backward()
    assert target.grad[..., :16, :].abs().min() > 0
    assert not target.grad[..., 16:, :].any()
    first = [p.grad.clone() for p in learner.parameters() if p.grad is not None]
    learner.zero_grad()
    learner(batch._replace(target=torch.where(batch.weight > 0, target, 1 - target).detach()))[0].backward()
    assert all(map(torch.equal, first, [p.grad for p in learner.parameters() if p.grad is not None]))
    assert network == "lite" or all(p.grad is None for p in learner.checkpoint.vae.parameters())


def test_widening_duplicates_and_halves():
    unet, latent = UNet2DConditionModel(**SMALL), torch.rand(1, 4, 8, 8)
    before = unet.conv_in(latent)
    add_image_input(unet)
    assert unet.config.in_channels == 8
    assert torch.allclose(unet.conv_in(torch.cat([latent, latent], 1)), before, atol=1e-6)


def test_the_papers_settings():
    config = load_config("paper")
    assert (config.size, "dinov3" in config.masks.features) == (512, True)
    for stage in config.color, config.haze, config.final:
        assert (stage.steps, 4 * stage.accumulate * sum(stage.mix.values()), stage.start) == (80_000, 80, "base")
        assert [learning_rate(stage, step) for step in (0, 99, 80_000)] == pytest.approx([3e-7, 3e-5, 3e-7], rel=1e-3)
