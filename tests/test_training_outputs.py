"""What train, masks and adapt may write over, and what they may download."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
import torch
from helpers import dive
from safetensors.torch import load_file

from p2uie_edge import P2uieError
from p2uie_edge.atomic import exclusive
from p2uie_edge.networks import hub
from p2uie_training.config import load_config
from p2uie_training.data.photos import save_picture
from p2uie_training.lite.adapt import adapt
from p2uie_training.loop import Trainer
from p2uie_training.paper.masks import manifest
from p2uie_training.paper.masks.make import make_masks
from p2uie_training.run import train

TINY = ["pretrained=''", "color.steps=2", "color.mix.bias=2", "check_every=1", "check_batches=1", "workers=0"]


@pytest.fixture
def photos(tmp_path):
    save_picture(dive(), tmp_path / "data/clean/a.jpg")
    return tmp_path / "data"


def note(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    return path


@pytest.mark.parametrize("name", ["model/a.txt", "color/model/a.txt", "color/samples/000000.jpg"])
def test_train_leaves_folders_that_it_did_not_make(tmp_path, photos, name):
    mine = note(tmp_path / "run" / name)
    with pytest.raises(P2uieError, match="not made by a run"):
        train(load_config("smoke", TINY), "color", photos, tmp_path / "run")
    assert mine.read_text() == "mine"


def test_a_format_1_run_resumes_and_keeps_what_a_user_put_in_it(tmp_path, photos, monkeypatch):
    config, run, save = load_config("smoke", TINY), tmp_path / "run", Trainer._save
    whole = train(config, "color", photos, tmp_path / "whole")

    def save_and_stop(self, loss):
        save(self, loss)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_save", save_and_stop)
        train(config, "color", photos, run)
    stored = run / "color/model/config.yaml"
    old, changes = re.subn(r"format: 2\n", "", stored.read_text().replace("bias: 2\n", "bias: 2\n    dive: 0\n"))
    assert changes == old.count("dive: 0") == 1
    stored.write_text(old)
    mine = [note(run / "color/model/notes/a.txt")]
    train(config, "color", photos, run)
    mine += [note(run / "model/bundle/b.txt")]
    resumed = train(config, "color", photos, run)
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    a, b = (load_file(model / "lite.safetensors") for model in (whole, resumed))
    assert all(torch.equal(a[name], b[name]) for name in a)


def test_two_runs_never_share_an_output(tmp_path, photos):
    out = tmp_path / "out"
    commands = {
        out / "model": lambda: train(load_config("smoke", TINY), "color", photos, out),
        out / "manifest.yaml": lambda: make_masks([photos], out, load_config("lite").masks, None, None),
        tmp_path / "out-before-after.jpg": lambda: adapt([photos], out, load_config("adapt"), None, None, True),
    }
    for claimed, command in commands.items():
        with exclusive(claimed), pytest.raises(P2uieError, match="another run is writing it"):
            command()
    assert not list(out.iterdir())


def test_a_second_training_is_refused_while_the_first_runs_in_its_folder(tmp_path, photos, monkeypatch):
    run, save, refused = tmp_path / "run", Trainer._save, []
    (tmp_path / "link").symlink_to(run)
    config = load_config("smoke", [*TINY, "final.mix={air: 2, cascade: 0}"])

    def save_and_start_another(self, loss):
        save(self, loss)
        for stage, folder in ("color", run), ("final", tmp_path / "link"):
            with pytest.raises(P2uieError, match="another run is writing it"):
                train(config, stage, photos, folder)
            refused.append(stage)

    monkeypatch.setattr(Trainer, "_save", save_and_start_another)
    model = train(config, "color", photos, run)
    assert refused == ["color", "final"] * 2
    assert sorted(path.name for path in run.iterdir()) == ["color", "model"]
    assert json.loads((model / "progress.json").read_text())["step"] == 2


def test_adapt_replaces_only_its_own_sheet(tmp_path, photos):
    sheet, config = tmp_path / "out-before-after.jpg", load_config("adapt")
    for write in note, lambda path: cv2.imwrite(str(path), np.zeros((90, 1200, 3), np.uint8)):
        write(sheet)
        with pytest.raises(P2uieError, match="only a sheet that adapt wrote"):
            adapt([photos], tmp_path / "out", config, None, None, True)
    save_picture(np.zeros((90, 1200, 3), np.uint8), sheet)
    with pytest.raises(P2uieError, match="exists already"):
        adapt([photos], tmp_path / "out", config, None, None, False)
    with pytest.raises(P2uieError, match="at least 6"):  # past the check of the sheet
        adapt([photos], tmp_path / "out", config, None, None, True)


def test_masks_leave_a_users_page_and_a_repainted_mask(tmp_path, photos):
    folder, settings = tmp_path / "masks", load_config("lite").masks
    page = note(folder / "review.html")
    with pytest.raises(P2uieError, match="holds other files"):
        make_masks([photos], folder, settings, None, None)
    assert page.read_text() == "mine"
    shutil.rmtree(folder)
    make_masks([photos], folder, settings, None, None)
    (name,) = manifest.read(folder)
    mask = note(manifest.picture(folder, "masks", name))
    (folder / "manifest.yaml").write_text("format: 1\n")
    make_masks([photos], folder, settings, None, None)
    assert (list(manifest.read(folder)), mask.read_text()) == ([name], "mine")


def test_masks_download_only_a_model_that_is_named(tmp_path, photos, monkeypatch):
    asked = []

    def refuse(repository, name):
        asked.append(repository)
        raise OSError("offline")

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(hub, "hf_hub_download", refuse)
    with pytest.raises(P2uieError, match="--config lite"):
        make_masks([photos], tmp_path / "masks", load_config(None).masks, None, None)
    assert not asked
    with pytest.raises(P2uieError, match="could not download"):
        make_masks([photos], tmp_path / "masks", load_config("lite").masks, None, None)
    assert asked == ["facebook/dinov2-small"]
