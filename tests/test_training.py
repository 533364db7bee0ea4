import json
import re
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
import torch
from helpers import P2UIE, difference, dive, isolated, p2uie
from ros_workspace import run_node_tests
from safetensors.torch import load_file
from training_set import write_training_set

from p2uie_edge import Enhancer, P2uieError
from p2uie_training.config import ALL_STAGES, STAGES, load_config
from p2uie_training.examples import ExampleMixer
from p2uie_training.paper.masks import manifest
from p2uie_training.run import train

SHORT = ["color.steps=12", "color.mix={bias: 2, dive: 2}", "check_every=4", "check_batches=1", "workers=0"]
BRIEF_MINI = [
    *("size=32", "working_size=64", "precision=fp32", "check_batches=4", "identity_start=false"),
    *("masks={bf16: false, with_lite: true, limit: 3}", "autoencoder={size: 32, latents: 24}"),
    *(f"{stage}={{steps: 60, warmup: 5}}" for stage in STAGES),
    "distil={steps: 200, warmup: 20}",
]


def options(config, data, run, overrides):
    return ["--config", config, "--data", data / "train", "-o", run, *(f"--set={value}" for value in overrides)]


def losses(output, stage):
    return [float(value) for value in re.findall(rf"^{stage}: .*?held-out loss ([\d.]+)", output, re.MULTILINE)]


def test_the_whole_chain_from_distilling_to_the_node(tmp_path):
    run, bundle, data = tmp_path / "run", tmp_path / "bundle", write_training_set(tmp_path / "train")
    output = p2uie("train", "all", *options("mini", tmp_path, run, BRIEF_MINI)).stdout
    print(output)
    for stage in ALL_STAGES:
        assert losses(output, stage)[-1] < 0.7 * losses(output, stage)[0]
        assert list((run / stage).glob("samples/*.jpg"))
        assert list((run / stage).glob("curves/events*"))
    assert load_config(str(run / "model/config.yaml")) == load_config("mini", BRIEF_MINI)
    calibration = "--calibrate", data / "underwater", "--samples", 6
    p2uie("export", run / "model", "-o", bundle, "--precision", "int8", *calibration)
    p2uie("build", bundle)
    assert len(list(tmp_path.glob(".cache/**/*.engine"))) == 3
    run_node_tests(tmp_path, "bundle", P2UIE_BUNDLE=bundle)


def test_lite_goes_through_the_three_stages_too(tmp_path, data):
    quick = [f"{stage}.steps=25" for stage in STAGES] + ["masks.limit=6", "check_batches=1"]
    output = p2uie("train", "all", *options("smoke", data, tmp_path, quick)).stdout
    assert all(losses(output, stage)[-1] < losses(output, stage)[0] for stage in STAGES)
    assert difference(Enhancer(tmp_path / "model")(dive()), dive()).mean() > 1
    assert "held-out" not in p2uie("train", "all", *options("smoke", data, tmp_path, quick)).stdout
    assert (
        "another config" in p2uie("train", "all", *options("smoke", data, tmp_path, [*quick, "seed=1"]), code=1).stderr
    )


@pytest.mark.parametrize(
    ("config", "more", "weights"),
    [
        ("smoke", ["color.accumulate=2"], "lite.safetensors"),
        (
            "smoke-diffusion",
            ["vae=''", "precision=bf16", "gradient_checkpointing=true"],
            "unet/diffusion_pytorch_model.safetensors",
        ),
    ],
)
def test_a_killed_run_resumes_to_the_same_weights(tmp_path, data, config, more, weights):
    whole, broken = (["train", "color", *options(config, data, tmp_path / name, SHORT + more)] for name in "ab")
    p2uie(*whole)
    with subprocess.Popen([*P2UIE, *broken]) as child:
        while child.poll() is None and not (tmp_path / "b/color/state.safetensors").exists():
            time.sleep(0.002)
        child.kill()  # in the middle of saving the model
    assert "resuming at step" in p2uie(*broken).stdout
    a, b = (load_file(tmp_path / name / "model" / weights) for name in "ab")
    assert all(torch.equal(a[name], b[name]) for name in a)


def test_two_processes_train_as_one_that_accumulates(tmp_path, data):
    overrides = [*SHORT, "vae=''", "color.steps=4"]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "-m",
        "p2uie_edge",
    ]
    together = [*launch, "train", "color", *options("smoke-diffusion", data, tmp_path / "two", overrides)]
    subprocess.run(isolated(["env", "GLOO_SOCKET_IFNAME=lo", *together]), check=True)
    train(load_config("smoke-diffusion", [*overrides, "color.accumulate=2"]), "color", data / "train", tmp_path / "one")
    one, two = (json.loads((tmp_path / name / "model/progress.json").read_text()) for name in ("one", "two"))
    assert two["held_out_loss"] == pytest.approx(one["held_out_loss"], rel=1e-3)


def test_the_shipped_recipe_learns_the_same_compiled_as_not(tmp_path, data, monkeypatch):
    short = ["final.start=lite", "final.steps=4", "final.warmup=1", "final.learning_rate=1e-4", "check_batches=1"]
    results = []
    for flag in "true", "false":
        p2uie("train", "final", *options("lite", data, tmp_path / flag, [*short, f"compile={flag}"]))
        results.append(Enhancer(tmp_path / flag / "model")(dive()))
    assert difference(*results).mean() < 0.2 * difference(results[0], Enhancer()(dive())).mean()
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(P2uieError, match="compile=false"):
        train(load_config("lite"), "all", data / "train", tmp_path / "none")


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(tmp_path, data, monkeypatch):
    draw, drawn = ExampleMixer.draw, iter(range(99))
    monkeypatch.setattr(
        ExampleMixer,
        "draw",
        lambda self: (b := draw(self))._replace(target=b.target * (np.nan if next(drawn) == 7 else 1)),
    )
    with pytest.raises(P2uieError, match="not finite at step 7; the last good checkpoint"):
        train(load_config("smoke", SHORT), "color", data / "train", tmp_path)
    assert json.loads((tmp_path / "color/model/progress.json").read_text())["step"] == 4
    assert Enhancer(tmp_path / "color/model")(dive()).any()


@pytest.mark.parametrize("step", [4, pytest.param(1, marks=pytest.mark.full_size)])
def test_masks_agree_with_suims_and_a_rerun_keeps_edits(tmp_path, data, step):
    photos = sorted(data.glob("dev/water/images/*"))[::step]
    p2uie("masks", *photos, photos[0], "-o", tmp_path / "masks", "--config", "lite")
    folder, overlaps, right = tmp_path / "masks", [], []
    uses = manifest.read(folder)
    for name, use in uses.items():
        mask = cv2.imread(str(manifest.picture(folder, "masks", name)), 0) > 127
        truth = cv2.imread(str(data / f"dev/water/masks/{name.split('-')[0]}.png"), 0)
        truth = cv2.resize(truth, mask.shape[::-1]) > 127
        overlaps += [(mask & truth).sum() / (mask | truth).sum()] if (mask | truth).any() else []
        right += [truth[mask].mean()] if use in ("background", "both") else []
        right += [1 - truth[~mask].mean()] if use in ("foreground", "both") else []
    kept = np.mean([use != "discard" for use in uses.values()])
    print(f"{len(uses)} photos: median IoU {np.median(overlaps):.3f}, {kept:.0%} kept, {np.mean(right):.1%} right")
    assert len(photos) - 3 <= len(uses) <= len(photos)  # the repeated one is dropped
    assert np.median(overlaps) >= 0.85
    assert kept >= 0.8
    assert np.mean(right) >= 0.95

    path = folder / "manifest.yaml"
    path.write_text(edited := path.read_text().replace(": both", ": discard # too murky, was both", 1))
    p2uie("masks", *photos, data / "train/underwater/ruie/A_00380.jpg", "-o", folder)
    assert path.read_text().startswith(edited)
    assert list(manifest.read(folder).values())[len(uses) :] == ["foreground"]  # it has no open water
    assert (folder / "review.html").read_text().count("<figure>") == len(uses) + 1


def test_adapt_learns_a_teacher_and_recommends_only_a_gain(tmp_path, data, bundle):
    clips = [data / "train/underwater/ruie"]
    quick = "--set=masks.limit=24", "--set=final.steps=60", "--set=final.warmup=3", "--set=check_batches=1"
    taught = p2uie("adapt", *clips, "-o", tmp_path / "taught", "--teacher", bundle, *quick).stdout
    photo = cv2.imread(str(sorted(clips[0].iterdir())[7]))
    wanted = Enhancer(bundle)(photo)
    before, after = (difference(Enhancer(model)(photo), wanted).mean() for model in ("lite", tmp_path / "taught"))
    assert after < 0.7 * before
    assert "WORSE" in taught  # the teacher is an untrained model, whose pictures have no corners
    assert cv2.imread(str(tmp_path / "taught-before-after.jpg")).shape[1] == 1200
    assert "Use it" not in p2uie("adapt", *clips, "-o", tmp_path / "own", *quick).stdout  # lite knows this water
    assert 0 < difference(Enhancer(tmp_path / "own")(dive()), Enhancer()(dive())).mean() < 10
    assert "at least 6" in p2uie("adapt", data / "dev/air/01.jpg", "-o", tmp_path / "few", code=1).stderr
