"""The steps that make lite's targets, each by itself, and what earlier releases stored."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from skimage import data as samples

from p2uie_edge.models import LITE, LITE_WEIGHTS
from p2uie_edge.networks.apply import luma
from p2uie_edge.networks.lite import Lite
from p2uie_training.config import load_config
from p2uie_training.data.tensors import coordinates, rgb
from p2uie_training.data.water import WaterTypes
from p2uie_training.lite import targets
from p2uie_training.lite.colour import keep_water, remove_cast
from p2uie_training.lite.contrast import raise_contrast
from p2uie_training.lite.lamps import simulate_lamps
from p2uie_training.lite.light import Light, even_light, fade, fit_light
from p2uie_training.lite.maps import blur, mean
from p2uie_training.lite.recipe import code_hash
from p2uie_training.lite.style import TargetStyle
from p2uie_training.state import load_state, save_state

STYLE = TargetStyle()
X, Y = coordinates(64)
ALL, NONE = torch.ones(1, 1, 64, 64), torch.zeros(1, 1, 64, 64)
UPPER_HALF = (Y < 0) * ALL
BEAM = torch.exp(-0.6 * (X**2 + Y**2)).expand(1, 3, 64, 64)
GRAVEL = torch.nn.functional.avg_pool2d(torch.tensor(samples.gravel())[None, None] / 255, 8).expand(1, 3, 64, 64)
BED = 1 + 0.5 * (GRAVEL - blur(GRAVEL, 0.05))  # reflectance, with no broad pattern of its own


def views(picture):
    """A smooth view, and one with noise."""
    return torch.stack([picture, picture + 0.01 * torch.randn(1, 1, 64, 64, generator=torch.manual_seed(0))])


def unevenness(picture):
    light = blur(luma(picture), 0.05)
    return float(light.max() / light.min())


def colour(picture):
    return (mean(picture) / mean(luma(picture))).flatten()


@pytest.mark.parametrize("level", [0.35, 0.6, 0.9])
def test_a_known_beam_is_divided_out_at_a_usable_level(level):
    even = even_light(level * BEAM * BED, Light(level * BEAM, ALL), STYLE)
    assert unevenness(level * BEAM * BED) > 2.5
    assert unevenness(even) < 1.2
    assert 0.42 < even.mean() < 0.62
    assert np.corrcoef(even.flatten(), BED.flatten())[0, 1] > 0.85


def test_a_beam_fades_out_with_no_rim_and_the_dark_beyond_it_stays():
    plain = (0.7 * torch.exp(-2.2 * (X + 1))).expand(1, 3, 64, 64)
    light = Light(plain, ALL)
    out = (even_light(plain, light, STYLE) * fade(light, STYLE))[0, 0, 0]
    raw = plain[0, 0, 0]
    assert out[20] > 1.8 * raw[20]
    assert out.diff().max() < 1e-3
    assert out.diff().min() > 1.1 * raw.diff().min()  # about as steep as the beam itself, at most
    assert (out - raw)[raw < STYLE.unlit].abs().max() < 1 / 255


def test_a_real_photos_light_is_a_beam_only_where_a_beam_explains_it():
    lamp_lit = 0.6 * BEAM * BED
    lamp_lit[..., 20:30, 10:30] = 0.95  # a white fish
    light = fit_light(lamp_lit, ALL, NONE)
    assert light.share.min() > 0.9
    assert (light.plain - 0.6 * BEAM).abs().max() < 0.05
    assert fit_light(GRAVEL * rgb(0.9, 1, 1), ALL, NONE).share.max() == 0
    assert fit_light(lamp_lit * rgb(0.3, 1, 1), ALL, NONE).share.max() == 0  # too little red for a lamp's short path
    assert fit_light(lamp_lit, ALL, UPPER_HALF).share.max() == 0


@pytest.mark.parametrize("cast", [rgb(0.4, 1, 0.8), rgb(0.3, 0.8, 1)], ids=["green", "blue"])
def test_the_cast_goes_and_yellow_coral_stays_yellow(cast):
    scene, coral = 0.5 * BED, np.s_[..., 24:36, 24:36]
    scene[coral] *= rgb(1.5, 1.3, 0.4)
    out = remove_cast(views(scene * cast), ALL, STYLE)[0]
    assert np.ptp(colour(out[..., :16]).numpy()) < 0.25 * np.ptp(colour(scene * cast).numpy())
    red, green, blue = colour(out[coral])
    assert min(red, green) > 1.5 * blue
    assert torch.allclose(luma(out), luma(scene * cast), atol=0.01)


def test_blue_water_keeps_its_colour():
    pictures = views(torch.lerp(0.6 * BED * rgb(0.7, 1, 0.9), rgb(0.05, 0.3, 0.6).expand(1, 3, 64, 64), UPPER_HALF))
    out, _ = keep_water(pictures, luma(pictures).expand_as(pictures), UPPER_HALF)
    assert torch.allclose(out[..., :32, :], pictures[..., :32, :])
    assert np.ptp(colour(out[0, ..., 40:, :]).numpy()) < 0.02


def test_contrast_rises_in_haze_and_noise_does_not_in_open_water():
    hazy = views(torch.lerp(0.4 + 0.2 * GRAVEL, 0.5 * ALL, UPPER_HALF))
    out = raise_contrast(hazy, hazy[0], NONE, 1.01 - UPPER_HALF, UPPER_HALF, STYLE)
    assert out[0, ..., 40:, :].std() > 2 * hazy[0, ..., 40:, :].std()
    assert out.diff(dim=0)[..., :32, :].std() <= hazy.diff(dim=0)[..., :32, :].std()
    gentle = raise_contrast(hazy, hazy[0], NONE, 1.01 - UPPER_HALF, UPPER_HALF, replace(STYLE, max_gain=2))
    assert gentle[0, ..., 40:, :].std() < 0.8 * out[0, ..., 40:, :].std()


@pytest.mark.parametrize("level", [0.15, 0.25, 0.35])
def test_a_dim_hazy_scene_is_never_darkened(level):
    hazy = views(level * (1 + 0.4 * (GRAVEL - GRAVEL.mean())) * rgb(0.4, 1.3, 1))
    assert luma(targets.enhance(hazy, NONE, STYLE)).mean() > luma(hazy).mean() - 1 / 255


@pytest.mark.parametrize("seed", range(4))
def test_under_any_simulated_lamps_the_target_is_finite_and_more_even(seed):
    torch.manual_seed(seed)
    shot = simulate_lamps(torch.rand(32, 3, 64, 64), WaterTypes.natural)
    out = targets.enhance(torch.stack([shot.image] * 2), shot.water, STYLE, shot.light, shot.cast_free[None])[0]
    assert 0 <= out.min() <= out.max() <= 1
    in_view = [i for i in range(32) if shot.light.share[i].min() > 0.9 and shot.light.plain[i].min() > STYLE.lit]
    # Quartiles, as the animals and ropes are meant to stay.
    quartiles = (
        np.percentile(blur(luma(pictures[in_view]), 0.05), (25, 75), (1, 2, 3)) for pictures in (shot.image, out)
    )
    before, after = (np.median(bright / dim) for dim, bright in quartiles)
    assert after - 1 < 0.6 * (before - 1)


def test_the_recipes_hash_follows_its_numbers_and_not_its_comments():
    code = b"def gain(x):\n    return 2.0 * x\n"
    assert code_hash([code]) == code_hash([b'import os\ndef gain(x):\n    """Why."""\n    return (2.0 * x)  # and how'])
    assert code_hash([code]) != code_hash([code.replace(b"2.0", b"2.5")])
    assert code_hash([code]) != code_hash([code.replace(b"*", b"/")])


def first_format(state):
    """As the first release stored it: without the last three inputs of four layers, and outputs of two."""
    inputs, outputs = (
        ("colours.0.0.weight", "lateral.weight", "middle.0.0.weight", "fine.0.0.weight"),
        ("head", "to_cells"),
    )
    old = {n: t[:, :-3] if n in inputs else t[:-3] if n.startswith(outputs) else t for n, t in state.items()}
    return {name: tensor.contiguous() for name, tensor in old.items()}


def test_a_checkpoint_of_the_first_format_loads_whole_and_evens_no_light(tmp_path):
    old = first_format(load_file(LITE / LITE_WEIGHTS))
    save_file(old, tmp_path / LITE_WEIGHTS)
    loaded = Lite.load(tmp_path).state_dict()
    assert all(torch.equal(tensor, old[name].to(tensor.dtype)) for name, tensor in first_format(loaded).items())
    assert all(loaded[name].count_nonzero() == old[name].count_nonzero() for name in old)


def test_an_unfinished_run_of_the_first_format_resumes(tmp_path):
    old, new = torch.nn.ModuleDict({"network": Lite()}), torch.nn.ModuleDict({"network": Lite()})
    narrow = first_format(old["network"].state_dict())
    for name, parameter in old["network"].named_parameters():
        parameter.data = narrow[name]
        parameter.grad = torch.ones_like(parameter)
    before, after = (torch.optim.AdamW(learner.parameters()) for learner in (old, new))
    before.step()
    save_state(tmp_path / "state", 7, old, before, None)
    assert load_state(tmp_path / "state", new, after, None) == 7
    assert torch.equal(new["network"].head.weight[:-3], old["network"].head.weight)
    assert after.state[new["network"].head.bias]["exp_avg"].tolist() == pytest.approx([0.1] * 11 + [0] * 3)


def test_configs_with_retired_names_load(tmp_path, caplog):
    (tmp_path / "stored.yaml").write_text("base: lite\nlook: {lamp_gain: 0.3, max_gain: 4}")
    assert load_config(str(tmp_path / "stored.yaml")) == load_config("lite", ["look.max_gain=4"])
    assert not caplog.text
    assert load_config("lite", ["look.lamp_gain=0.5"]) == load_config("lite")
    assert "look.lamp_gain no longer has an effect" in caplog.text
    (tmp_path / "mine.yaml").write_text("base: lite-finish\nfinal: {steps: 50}")
    final = load_config(str(tmp_path / "mine.yaml")).final
    assert (final.steps, final.start, final.learning_rate, final.mix["air"]) == (50, "runs/lite/model", 4e-4, 5)
