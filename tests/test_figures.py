"""That `p2uie figures` measures what it says."""

import json

import cv2
import numpy as np
import pytest
from helpers import p2uie
from rendered_dives import sea_bed

from p2uie_benchmarks.figures import dives, simulated, slam, surveys
from p2uie_benchmarks.quality import features
from p2uie_benchmarks.simulation import RATE, pose


def test_the_baselines_figures_are_those_in_the_model_card(tmp_path, data):
    output = p2uie("figures", data / "dev", "--only", "charts,air", "--json", tmp_path / "a.json").stdout
    assert "from the tuning set" in output
    figures = json.loads((tmp_path / "a.json").read_text())["figures"]
    assert figures["raw"] == pytest.approx({"chart_error": 14.4, "air_change": 0, "unlit_level": 2.6}, abs=0.06)
    assert (figures["CLAHE"]["chart_error"], figures["CLAHE"]["air_change"]) == pytest.approx((13.3, 7.2), abs=0.06)
    assert figures["lite"]["chart_error"] < figures["CLAHE"]["chart_error"]


def test_what_is_missing_is_named(tmp_path):
    assert "clips: it is missing or empty" in p2uie("figures", tmp_path, code=1).stderr
    assert "colour: --only takes" in p2uie("figures", tmp_path, "--only", "colour", code=1).stderr


def put_survey(folder, light=1.0):
    folder.mkdir(parents=True)
    for index in range(3):
        photo = (100 + 20 * sea_bed(0)[:300, 60 * index : 60 * index + 400]) * light
        cv2.imwrite(str(folder / f"{index}.png"), photo.clip(0, 255).astype(np.uint8))


def test_a_surveys_unevenness_is_that_of_its_lamps(tmp_path):
    put_survey(tmp_path / "surveys/even")
    put_survey(tmp_path / "surveys/half_lit", np.repeat([1, 0.4], 200))
    figures = surveys.surveys(lambda frames, rate: frames, tmp_path)
    assert figures["uneven_half_lit"] / figures["uneven_even"] == pytest.approx(2.5, rel=0.12)
    assert (figures["level_even"], figures["survey_matches"]) == pytest.approx((100, 1), rel=0.05)


def test_true_matches_need_the_true_motion(tmp_path, monkeypatch):
    monkeypatch.setattr(dives, "FRAMES", 11)
    put_survey(tmp_path / "surveys/kelp")
    dive = dives.Dives(tmp_path, tmp_path)["clear"]
    assert simulated.true_matches(dive, dive.frames) > 300
    assert simulated.true_matches(dive, dive.frames[:1] * 11) < 10  # these match perfectly, in the wrong places


def test_matches_that_fit_no_geometry_count_for_nothing(monkeypatch):
    """All go to one point, as where a picture has a single feature. OpenCV then leaves its mask unwritten."""
    points = np.zeros((200, 2, 2), np.float32)
    points[:, 0] = np.random.default_rng(0).uniform(0, 500, (200, 2))
    monkeypatch.setattr(features, "matched", lambda *_: [np.full((200, 1), 255, np.uint8), points][1])
    assert features.mean_inliers([np.zeros((64, 64), np.uint8)] * 9, cv2.ORB.create()) == 0


def test_a_course_is_judged_whatever_its_scale_and_heading():
    truth = np.array([pose(index / RATE, dives.WATERS["clear"], 0)[0] for index in range(200)], float)
    found = 3 * truth @ cv2.Rodrigues(np.array([0.3, -1.0, 2.0]))[0] + 5
    assert slam.on_course(found, truth) == 1
    assert slam.on_course(found + np.random.default_rng(0).normal(0, 0.5, found.shape), truth) < 0.1
    found[30:100] = np.nan  # which leaves too short a run before it
    assert slam.on_course(found, truth) == 0.5
