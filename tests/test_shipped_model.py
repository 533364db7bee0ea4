"""What the scores cannot see, checked on the weights that ship."""

import cv2
import numpy as np
import pytest
from helpers import WATERS, difference, dive_frames, read_frames, submerge
from safetensors import safe_open
from skimage import data as samples
from skimage.color import rgb2lab

from p2uie_edge.models import LITE, LITE_WEIGHTS
from p2uie_training.config import load_config
from p2uie_training.lite.recipe import RECIPE

CARD = np.s_[210:270, 280:360]
ROWS = np.linspace(0, 1, 360)[:, None]


def footage(data, pattern):
    paths = sorted(data.glob(pattern))
    assert paths, f"nothing in {data} matches {pattern}"
    return paths


def lab(bgr):
    return rgb2lab(np.asarray(bgr)[..., ::-1] / 255)


def tint(bgr):
    """Mean a* and b*."""
    return lab(bgr).reshape(-1, 3).mean(axis=0)[1:]


def sea_bed(colour=(1.0, 1.0, 1.0)):
    """Gravel with some relief, which no training set has."""
    stones = cv2.resize(samples.gravel(), (640, 360), interpolation=cv2.INTER_AREA).astype(float)
    relief = cv2.resize(
        np.random.default_rng(0).uniform(0.65, 1.25, (7, 12)), (640, 360), interpolation=cv2.INTER_CUBIC
    )
    return ((0.75 * stones + 35) * relief)[..., None].clip(0, 255) * np.array(colour)


def open_water():
    depth = submerge(np.zeros((360, 640, 3)), 60) * (1.1 - 0.25 * ROWS[..., None])
    return (depth + np.random.default_rng(0).normal(0, 1, depth.shape)).clip(0, 255).astype(np.uint8)


def under_a_lamp(scene, level):
    """A beam that is aimed low, and is a third as bright in the far corners."""
    beam = np.exp(-0.4 * np.linspace(-1, 1, 640) ** 2 - 1.7 * (ROWS - 0.65) ** 2)[..., None]
    return (scene * beam * level / scene.mean() * (1, 1.05, 0.85)).clip(0, 255).astype(np.uint8)


def silt():
    stones = cv2.resize(samples.gravel(), (640, 360), interpolation=cv2.INTER_AREA)
    return np.dstack([100 + 0.15 * stones] * 3)


def light(frame):
    return cv2.resize(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (16, 9), interpolation=cv2.INTER_AREA).astype(float)


def with_pipe(frame, x):
    pipe = submerge(sea_bed((0.5, 0.6, 0.7)), 1.5)
    frame = frame.copy()
    frame[:, x : x + 70] = pipe[:, :70]
    return frame


def test_the_weights_are_under_3_mb():
    assert sum(path.stat().st_size for path in LITE.iterdir()) < 3_000_000


def test_the_weights_come_from_the_committed_config_and_recipe():
    assert load_config(str(LITE / "config.yaml")) == load_config("lite")
    with safe_open(LITE / LITE_WEIGHTS, "np") as weights:
        assert weights.metadata() == {"recipe": RECIPE}, "the recipe has changed: train lite again, and ship it"


@pytest.mark.parametrize("water", WATERS)
def test_a_grey_card_comes_out_grey(enhancer, water):
    scene = sea_bed((0.9, 0.97, 1.0))
    scene[CARD] = 128
    raw = submerge(scene, 3.5 - 2 * ROWS, water)
    before, after = (np.hypot(*tint(frame[CARD])) for frame in (raw, enhancer(raw)))
    assert before > 15
    assert after < min(10, 0.35 * before)


@pytest.mark.parametrize("water", WATERS)
@pytest.mark.parametrize("colour", [(0.8, 0.93, 1.0), (0.8, 0.8, 0.8)], ids=["sand", "rock"])
def test_sand_and_rock_turn_neither_orange_nor_magenta(enhancer, water, colour):
    out = enhancer(submerge(sea_bed(colour), 5 - 4 * ROWS, water))
    assert np.percentile(lab(cv2.blur(out, (15, 15)))[..., 1], 99) < 7


def test_real_green_water_does_not_turn_orange(enhancer, data):
    for path in footage(data, "dev/clips/green*"):
        out = enhancer.still(read_frames(path, 1)[0])
        assert np.percentile(lab(cv2.blur(out, (9, 9)))[..., 1], 99) < 10


def test_footage_through_a_red_filter_is_not_reddened_again(enhancer):
    raw = submerge(sea_bed(), 2.5 - ROWS).astype(float)
    filtered = (raw * raw.mean() / raw.mean(axis=(0, 1)) * (0.97, 0.95, 1.1)).clip(0, 255).astype(np.uint8)
    assert tint(filtered)[0] > 4
    assert tint(enhancer(filtered))[0] < tint(filtered)[0] + 0.5


def test_a_hazy_sea_bed_with_no_cast_is_not_taken_for_air(enhancer):
    raw = (0.45 * sea_bed((0.9, 1.0, 1.0)) + 75).astype(np.uint8)
    assert enhancer(raw).std(axis=(0, 1)).min() > 1.2 * raw.std(axis=(0, 1)).max()


def test_under_lamps_the_dark_stays_dark_and_the_hot_spot_clips_no_further(enhancer, data):
    frames = [read_frames(path, 1)[0] for path in footage(data, "dev/deep_sea/*")]
    for raw in frames + [cv2.imread(str(path)) for path in footage(data, "dev/lamps/*")[::3]]:
        out = enhancer.still(raw)
        dark = cv2.blur(raw.max(axis=2), (31, 31)) < 15
        assert not dark.any() or out[dark].mean() < raw[dark].mean() + 4
        assert not (out >= 250)[raw < 250].any()


@pytest.mark.parametrize("level", [80, 140, 210], ids=["dark", "usual", "bright"])
@pytest.mark.parametrize("mono", [False, True], ids=["colour", "mono"])
def test_silt_under_a_lamp_comes_out_evenly_lit_and_with_no_false_edge(enhancer, level, mono):
    raw = under_a_lamp(silt(), level)
    raw = np.dstack([raw[..., 1]] * 3) if mono else raw
    before, after = light(raw), light(enhancer(raw))
    assert np.percentile(before, 95) > 1.9 * np.percentile(before, 5)
    assert np.percentile(after, 95) < 1.35 * np.percentile(after, 5)
    assert 90 < np.median(after) < 170
    assert np.abs(np.diff(after.mean(axis=1))).max() < 15  # a row's mean, in which the stones cancel out


@pytest.mark.parametrize("brightness", [0.4, 1.8], ids=["dark", "white"])
def test_a_fish_under_a_lamp_stands_out_and_has_no_halo(enhancer, brightness):
    def fish(margin):
        return cv2.ellipse(np.zeros((360, 640)), (320, 200), (90 + margin, 35 + margin), 0, 0, 360, 1, -1) > 0

    scene = silt()
    scene[fish(0)] *= brightness
    out = enhancer(under_a_lamp(scene, 125)).mean(axis=2)
    body, beside, further = (out[mask].mean() for mask in (fish(-5), fish(40) & ~fish(15), fish(110) & ~fish(80)))
    assert np.log(body / further) / np.log(brightness) > 0.6
    assert abs(beside - further) < 0.12 * further


def test_real_lamp_lit_surveys_come_out_more_even_and_not_dark(enhancer, data):
    for survey in footage(data, "dev/surveys/*"):
        raw = [cv2.imread(str(path)) for path in footage(survey, "*.jpg")]
        before, after = (np.mean([*map(light, photos)], axis=0) for photos in (raw, map(enhancer.still, raw)))
        (dim, bright), (raw_dim, raw_bright) = (np.percentile(each, (5, 95)) for each in (after, before))
        assert bright / dim < (raw_bright / raw_dim) ** 0.6
        assert np.median(after) > 85


def test_daylight_keeps_its_depth(enhancer):
    depth = np.linspace(1.2, 0.5, 360)[:, None, None]  # open water darkens downward
    raw = (open_water() * depth).clip(0, 255).astype(np.uint8)
    before, after = (light(frame)[0].mean() / light(frame)[-1].mean() for frame in (raw, enhancer(raw)))
    assert after > 0.85 * before


def test_marine_snow_is_not_boosted(enhancer, data):
    raw = read_frames(footage(data, "dev/deep_sea/*")[1], 1)[0]
    before, after = (
        (frame - cv2.blur(frame.astype(np.float32), (15, 15)))[:540].std() for frame in (raw, enhancer(raw))
    )
    assert after < 1.15 * before


@pytest.mark.parametrize("photo", ["astronaut", "coffee", "chelsea"])
def test_a_photo_in_air_is_left_almost_alone(enhancer, photo):
    raw = np.ascontiguousarray(getattr(samples, photo)()[..., ::-1])
    assert difference(enhancer(raw), raw).mean() < 7


@pytest.mark.parametrize("fade", [1, 6], ids=["at once", "over 0.2 s"])
@pytest.mark.parametrize("change", ["lamp on", "lamp off", "into the water", "out of the water"])
def test_after_a_change_it_settles_in_half_a_second_with_no_flash(enhancer, change, fade):
    wet = submerge(sea_bed(), 3 - ROWS, "green")
    other = wet // 12 if "lamp" in change else cv2.resize(samples.coffee()[..., ::-1], (640, 360))
    start, end = (other, wet) if change in ("lamp on", "into the water") else (wet, other)
    frames = [start] * 15 + [cv2.addWeighted(start, 1 - i / fade, end, i / fade, 0) for i in range(1, fade + 1)]
    out = [enhancer(frame) for frame in frames + [end] * 15]
    assert difference(out[-1], enhancer.still(end)).mean() < 3
    levels = [frame.mean() for frame in out]
    assert min(levels[0], levels[-1]) - 12 < min(levels) <= max(levels) < max(levels[0], levels[-1]) + 12


def test_a_mono_camera_gains_matches(enhancer, data):
    orb, matcher = cv2.ORB_create(2000), cv2.BFMatcher(cv2.NORM_HAMMING)

    def matches(a, b):
        first, second = (orb.detectAndCompute(frame, None)[1] for frame in (a, b))
        if first is None or second is None or len(second) < 2:
            return 0
        return sum(m.distance < 0.75 * n.distance for m, n in matcher.knnMatch(first, second, k=2))

    for path in footage(data, "dev/clips/green*"):
        raw = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in read_frames(path, 6)]
        enhancer.reset()
        out = [enhancer(frame) for frame in raw]
        assert matches(out[0], out[5]) > 1.3 * matches(raw[0], raw[5]) + 10


def test_text_and_borders_leave_the_rest_of_the_frame_alone(enhancer, data):
    for raw in dive_frames()[0], *(read_frames(path, 1)[0] for path in footage(data, "dev/clips/*")):
        raw = cv2.resize(raw, (640, 360), interpolation=cv2.INTER_AREA)
        plain = enhancer.still(raw)
        written = cv2.putText(raw.copy(), "DEPTH 12.4 m  HDG 271  14:02:55", (12, 24), 0, 0.6, (255, 255, 255), 2)
        assert difference(enhancer.still(written), plain)[60:].mean() < 4
        boxed = enhancer.still(cv2.copyMakeBorder(raw, 0, 0, 100, 100, cv2.BORDER_CONSTANT))
        assert difference(boxed[:, 100:-100], plain).mean() < 7
        assert boxed[:, :90].mean() < 4


def test_a_pipe_against_open_water_has_no_halo(enhancer):
    raw = with_pipe(open_water(), 285)
    change = (enhancer(raw).astype(float) - raw).mean(axis=(0, 2))
    beside = np.concatenate([change[205:283], change[357:435]])
    assert np.abs(beside - np.concatenate([change[100:200], change[440:540]]).mean()).max() < 6


def test_a_moving_pipe_leaves_no_trail(enhancer):
    water = open_water()
    for x in range(100, 400, 10):
        raw = with_pipe(water, x)
        out = enhancer(raw)
    assert difference(out, enhancer.still(raw))[:, 200 : x - 2].mean(axis=(0, 2)).max() < 4
