"""How masks are made and judged. Their agreement with annotators is in test_training.py."""

import numpy as np
import pytest
import torch
from helpers import dive
from training_set import write_training_set

from p2uie_edge import P2uieError
from p2uie_edge.networks import hub
from p2uie_training.config import load_config
from p2uie_training.data.photos import read_grey, save_picture
from p2uie_training.paper.masks import make, manifest
from p2uie_training.paper.masks.models import OPEN_FEATURES, OPEN_SEGMENTER
from p2uie_training.paper.masks.segment import Segmenter
from p2uie_training.run import train

SMALL = f"masks.features={OPEN_FEATURES}", f"masks.segmenter={OPEN_SEGMENTER}", "masks.size=512"


@pytest.fixture
def photo(tmp_path):
    """Open water, with a little noise, above a sea bed."""
    pixels = dive(320, 360)[120:, :, ::-1].copy()
    water = np.linspace((20, 110, 190), (15, 90, 160), 120)[:, None]
    pixels[:120] = water + np.random.default_rng(0).normal(0, 1.5, (120, 320, 3))
    save_picture(pixels, tmp_path / "photo.png")
    return tmp_path / "photo.png"


def masked(photo, folder, *overrides):
    make.make_masks([photo], folder, load_config("paper", [*SMALL, *overrides]).masks, None, None)
    ((name, use),) = manifest.read(folder).items()
    return read_grey(manifest.picture(folder, "masks", name)) > 127, use


def test_the_papers_config_finds_open_water_without_lite(tmp_path, photo, monkeypatch):
    monkeypatch.setattr(make, "open_water", lambda _: pytest.fail("lite was asked"))
    mask, use = masked(photo, tmp_path / "masks")
    assert mask[:120].mean() > 0.95 > 0.05 > mask[120:].mean()
    assert use == "both"


@pytest.mark.parametrize("with_lite", ["true", "false"])
def test_an_inverted_outline_is_discarded(tmp_path, photo, monkeypatch, with_lite):
    outlines = Segmenter._outlines

    def inverted(*arguments):
        candidates, scores = outlines(*arguments)
        return -candidates[scores.argmax()][None], torch.ones(1)

    monkeypatch.setattr(Segmenter, "_outlines", inverted)
    assert masked(photo, tmp_path / "masks", f"masks.with_lite={with_lite}")[1] == "discard"


def test_a_gated_dino_is_named_with_its_alternative_before_training(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("401 Client Error")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(hub, "hf_hub_download", refuse)
    with pytest.raises(P2uieError, match=f"DINOv3 is gated.*masks.features={OPEN_FEATURES}.*401"):
        train(load_config("paper"), "all", write_training_set(tmp_path / "data"), tmp_path / "run")
    assert not (tmp_path / "run").exists()
