"""--consistent takes out the pattern of a rig's lamps and each photo's exposure, and nothing of the sea bed."""

import json
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import difference, enhance, ffmpeg, read_frames

from p2uie_edge import P2uieError

WIDTH, HEIGHT = 320, 240
ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH]
BEAM = np.exp(-((COLUMNS - 190) ** 2 + (ROWS - 140) ** 2) / 2 / 90**2)[..., None] * (0.7, 0.75, 0.8) + (0.3, 0.25, 0.2)
BALANCE = Path("out/p2uie-balance.json")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def views(count, step, seed=0):
    """Of an evenly lit sea bed, which has stones, and lighter and darker patches."""
    rng, size = np.random.default_rng(seed), (WIDTH + count * step, HEIGHT)
    scales = (cv2.resize(rng.normal(0, 0.1, (HEIGHT // side, size[0] // side)), size) for side in (4, 12, 60))
    bed = (1 + sum(scales))[..., None] * (130, 140, 100)
    return [bed[:, index * step : index * step + WIDTH] for index in range(count)]


def balanced(photos):
    for index, photo in enumerate(photos):
        cv2.imwrite(f"in/{index:03}.png", photo.clip(0, 255).round().astype(np.uint8))
    assert enhance("in", output="out", consistent=True) == 0
    return [cv2.imread(str(path)) for path in sorted(Path("out").glob("*.png"))]


def seams(photos, step):
    """How much two views of one point differ, beside the sea bed's own contrast."""
    gaps = [difference(a[:, step:], b[:, :-step]).mean() for a, b in pairwise(photos)]
    return np.mean(gaps) / np.mean([difference(photo, cv2.blur(photo, (25, 25))).mean() for photo in photos])


def unevenness(photos):
    light = np.mean(
        [cv2.resize(photo @ (0.114, 0.587, 0.299), (16, 12), interpolation=cv2.INTER_AREA) for photo in photos], axis=0
    )
    return np.percentile(light, 95) / np.percentile(light, 5)


@pytest.mark.parametrize(("count", "exposure_spread"), [(12, 0.0), (12, 0.15), (66, 0.15)])
def test_seams_are_fainter_than_after_dividing_by_the_mean_picture(count, exposure_spread):
    exposures = np.exp(np.random.default_rng(1).normal(0, exposure_spread, count))
    photos = [view * BEAM * exposure for view, exposure in zip(views(count, 120), exposures, strict=True)]
    out, mean = balanced(photos), np.mean(photos, axis=0)
    assert unevenness(photos) > 2.5
    assert unevenness(out) <= 1.15
    assert seams(out, 120) < 0.85 * seams([photo / mean for photo in photos], 120)


@pytest.mark.parametrize(("count", "step"), [(1, 0), (10, 0), (10, 3), (3, 120), (12, 120), (5, WIDTH)])
def test_the_sea_beds_own_shades_are_not_taken_for_lamps(count, step):
    balanced(views(count, step))
    assert "lighting" not in json.loads(BALANCE.read_text())


def test_photos_that_do_not_overlap_are_evened_too():
    assert unevenness(balanced([view * BEAM for view in views(12, WIDTH)])) <= 1.15


def test_a_black_border_stays_black_and_leaves_no_glow():
    photos = [view * BEAM * (COLUMNS >= 40)[..., None] for view in views(12, 120)]
    columns = np.mean(balanced(photos), axis=(0, 1, 3))
    assert columns[:30].max() < 15
    assert difference(columns[60:], np.median(columns[60:])).max() < 20


@pytest.mark.parametrize("survey", ["silt", "kelp", "wreck"])
def test_real_surveys_come_out_even(data, survey):
    paths = sorted(data.glob(f"dev/surveys/{survey}/*.jpg"))
    assert unevenness(balanced([cv2.resize(cv2.imread(str(path)), (576, 448)) for path in paths])) <= 1.15


def test_the_saved_lighting_gives_the_same_photos_and_evens_a_video():
    out = balanced([view * BEAM for view in views(12, 120)])
    assert enhance("in/004.png", output="later.png", balance=BALANCE) == 0
    assert np.array_equal(cv2.imread("later.png"), out[4])
    Path("out/004.png").unlink()
    assert enhance("in", output="out", consistent=True) == 0
    assert np.array_equal(cv2.imread("out/004.png"), out[4])
    ffmpeg("-i", "in/%03d.png", "-pix_fmt", "yuv420p", "-crf", 10, "in.mp4")
    assert enhance("in.mp4", output="out.mp4", balance=BALANCE) == 0
    assert unevenness(read_frames("out.mp4")) <= 1.15

    fields = json.loads(BALANCE.read_text())
    fields["lighting"]["gains"][0][0][0] *= 2
    Path("other.json").write_text(json.dumps(fields))
    with pytest.raises(P2uieError, match="another balance"):
        enhance("in", output="out", balance=Path("other.json"))
    for damage in {"gains": [1]}, {"level": 0}, {"exposure_share": float("nan")}, {"mean": None}:
        Path("other.json").write_text(json.dumps(fields | {"lighting": fields["lighting"] | damage}))
        with pytest.raises(P2uieError, match="not a saved colour balance"):
            enhance("in", output="more", balance=Path("other.json"))
