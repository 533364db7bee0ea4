"""What needs both a GPU and torch, on mini's trained weights. It needs no download and no data set."""

import re

import numpy as np
import pytest
import torch
from gpu_helpers import REHEARSAL, need_gpu
from helpers import difference, dive, p2uie

from p2uie_edge import Enhancer
from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.models import MINI
from p2uie_export.export import export
from p2uie_training.data.photos import save_picture


@pytest.fixture(autouse=True)
def gpu():
    need_gpu()
    assert REHEARSAL or torch.cuda.is_available(), "this build of torch cannot use the GPU"


@pytest.mark.parametrize(("precision", "levels"), [("fp16", 1), ("int8", 3)])
def test_engines_of_lower_precision_give_the_cpus_picture(tmp_path, precision, levels):
    bundle = export("mini", tmp_path / "b", precision, calibrate=[DEMO_CLIP], samples=4)
    engines, exact = Enhancer(bundle.folder, "tensorrt"), Enhancer("mini", "onnx")
    frames = [dive(640, 360, index) for index in (5, 45, 85)]
    assert difference(list(map(engines.still, frames)), list(map(exact.still, frames))).mean() < levels


def test_torch_gives_the_cpus_picture():
    frame = dive(640, 360)
    assert difference(Enhancer("mini", "torch")(frame), Enhancer("mini", "onnx")(frame)).mean() < 1


def test_training_in_fp16_learns(tmp_path):
    for index in range(0, 90, 3):
        save_picture(np.ascontiguousarray(dive(320, 180, index)[..., ::-1]), tmp_path / f"data/clean/{index}.png")
    settings = "distil.steps=0", "vae=''", f"color.start={MINI}", "color.steps=40", "color.warmup=5", "color.mix.bias=4"
    settings += "check_batches=4", "color.learning_rate=3e-4", f"precision={'bf16' if REHEARSAL else 'fp16'}"
    places = "--data", tmp_path / "data", "-o", tmp_path / "run"
    output = p2uie("train", "color", "--config", "mini", *places, *(f"--set={value}" for value in settings)).stdout
    before, after = map(float, re.findall(r"held-out loss ([\d.]+)", output))
    assert after < 0.7 * before
