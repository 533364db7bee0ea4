"""The diffusion model that ships in the package."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import difference, dive, submerge
from skimage import data as photos

from p2uie_edge import Enhancer
from p2uie_edge.models import MINI
from p2uie_edge.models.estimators import ESTIMATORS, to_batch
from p2uie_export.export import export
from p2uie_training.config import load_config


@pytest.fixture(scope="module")
def mini():
    return Enhancer("mini", "onnx")


def texture(picture):
    return (np.float32(picture) - cv2.GaussianBlur(np.float32(picture), (0, 0), 2)).std()


def test_it_is_small_and_its_config_is_the_one_that_made_it():
    assert sum(path.stat().st_size for path in MINI.rglob("*")) < 20e6
    recipe = load_config("mini")
    assert replace(load_config(str(MINI / "config.yaml")), look=recipe.look) == recipe  # `look` is lite's alone


def test_its_bundle_is_its_checkpoint(mini):
    frame = dive(640, 360)
    assert difference(mini.still(frame), Enhancer("mini", "torch").still(frame)).max() <= 1


@pytest.mark.parametrize("water", ["blue", "green"])
def test_it_brings_a_submerged_photo_nearer_to_the_original(mini, water):
    clean = np.ascontiguousarray(photos.stereo_motorcycle()[0][..., ::-1])
    raw = submerge(clean, 3, water)
    enhanced = mini.still(raw)
    assert difference(enhanced, clean).mean() < 0.8 * difference(raw, clean).mean()
    assert texture(enhanced) > 1.2 * texture(raw)


def test_a_blurring_autoencoder_does_not_fade_the_cameras_texture():
    image = np.float32(cv2.resize(photos.stereo_motorcycle()[0], (192, 192), interpolation=cv2.INTER_AREA) / 255)
    correction = ESTIMATORS["diffusion"].correction(image, {"picture": to_batch(cv2.GaussianBlur(image, (0, 0), 2))})
    assert texture(correction.apply_to_thumbnail(image)) > 0.85 * texture(image)


def test_int8_costs_little_on_real_photos(mini, tmp_path, data):
    bundle = export("mini", tmp_path / "int8", "int8", target="cpu", calibrate=[data / "train/underwater"])
    scores = []
    for enhancer in mini, Enhancer(bundle.folder, "onnx"):
        for path in sorted(data.glob("dev/pairs/raw/*"))[::5]:
            pair = enhancer.still(cv2.imread(str(path))), cv2.imread(str(data / "dev/pairs/ref" / path.name))
            scores.append(cv2.PSNR(*(cv2.resize(picture, (256, 256)) for picture in pair)))
    exact, quantised = np.reshape(scores, (2, -1)).mean(axis=1)
    assert abs(exact - quantised) < 0.3
