import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from helpers import difference, dive, dive_frames

from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.correction.bars import ModelInput
from p2uie_edge.frames import Packed

SHAPES = [(1, 1, 3), (2, 3), (37, 1, 3), (90, 161, 3), (90, 161), (90, 161, 1), (1080, 1920, 3)]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_frame_comes_back_new_and_alike_and_exact_at_strength_zero(enhancer, shape, dtype):
    frame = np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, shape, dtype)
    frame.flags.writeable = False
    first, second = enhancer(frame), enhancer(frame)
    assert (first.shape, first.dtype, first.flags.writeable) == (shape, dtype, True)
    assert not np.shares_memory(first, second)
    enhancer.strength = 0
    assert np.array_equal(enhancer(frame), frame)


@pytest.mark.parametrize("seed", range(5))
def test_bars_of_any_width_on_any_side_stay_black(enhancer, seed):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        top, bottom, left, right = (rng.integers(0, 70, 4) * (rng.random(4) < 0.6)).tolist()
        frame = cv2.copyMakeBorder(dive(), top, bottom, left, right, cv2.BORDER_CONSTANT)
        assert ModelInput.of(Packed(frame), Packed(frame).thumbnail(128, 128)).image.shape == (128, 128, 3)
        out = enhancer.still(frame)
        assert out[: max(0, top - 15)].max(initial=0) < 8
        assert difference(out, frame)[top : top + 90, left : left + 160].mean() > 10


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_correcting_in_place_gives_the_same_pixels(enhancer, shape, dtype):
    frame = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    correction = enhancer.estimate(dive())
    assert np.array_equal(
        enhancer.apply(Packed(frame.copy(), disposable=True), correction).pixels, enhancer.apply(frame, correction)
    )


def test_it_restores_red_and_contrast(enhancer):
    raw = dive(640, 360)
    out = enhancer(raw)
    assert out[..., 2].mean() / out[..., 1].mean() > 0.85 > 0.6 > raw[..., 2].mean() / raw[..., 1].mean()
    before, after = (cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY).astype(np.float32) for frame in (raw, out))
    assert after.std() > 1.1 * before.std()
    # Local contrast too, which a change of light alone cannot raise.
    assert (after - cv2.blur(after, (31, 31))).std() > 1.2 * (before - cv2.blur(before, (31, 31))).std()


def test_sixteen_bits_and_strided_views_give_the_same_picture(enhancer):
    raw = dive(320, 180)
    out = enhancer.still(raw)
    assert difference(enhancer.still(raw.astype(np.uint16) * 257) / 257, out).mean() < 1
    assert np.array_equal(enhancer.still(np.asfortranarray(raw)), out)
    assert np.array_equal(enhancer.still(raw[..., ::-1].copy()[..., ::-1]), out)


def test_geometry_never_changes(enhancer):
    raw = dive(640, 360)
    shift, _ = cv2.phaseCorrelate(*(np.float32(frame[..., 1]) for frame in (raw, enhancer(raw))))
    assert np.hypot(*shift) < 0.05


def test_the_two_halves_make_the_whole(enhancer):
    other = Enhancer()
    for frame in dive_frames()[:8]:
        assert np.array_equal(other.apply(frame, other.estimate(frame, None)), enhancer(frame))


@pytest.mark.parametrize(
    "bad",
    [None, [[1]], np.zeros((4, 4, 3)), np.zeros((4, 4, 4), "u1"), np.zeros(4, "u1"), np.zeros((0, 4, 3), "u1")],
)
def test_a_bad_frame_is_told_what_is_accepted(enhancer, bad):
    with pytest.raises((TypeError, ValueError), match=r"uint8 or uint16.*height, width, 3"):
        enhancer(bad)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": 1.5}, "between 0 and 1"),
        ({"strength": float("nan")}, "between 0 and 1"),
        ({"render": "direct"}, "needs a diffusion model"),
        ({"backend": "cuda"}, "one of auto"),
        ({"model": "nowhere"}, "no such model"),
        ({"every": 0}, "at least 1"),
        ({"size": (256, 256)}, "fixed at export"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(P2uieError, match=message):
        Enhancer(**options)


@pytest.mark.parametrize("event", ["cut", "size", "reset", "time runs back", "long gap"])
def test_steadying_restarts(enhancer, event):
    for index in range(10):
        enhancer(dive(index=index), 100 + index / 30)
    frame = {"cut": 255 - dive(index=10)[::-1], "size": dive(200, 90, 10)}.get(event, dive(index=10))
    if event == "reset":
        enhancer.reset()
    out = enhancer(frame, {"time runs back": 3, "long gap": 200}.get(event, 100 + 10 / 30))
    assert np.array_equal(out, Enhancer()(frame))


def test_2_hz_and_30_hz_settle_alike():
    def after_a_slow_change(rate, stamp=lambda time: time):
        enhancer = Enhancer()
        for time in np.arange(0, 4.01, 1 / rate):
            out = enhancer(np.uint8(dive() * (1 - 0.1 * min(time, 3))), stamp(time))
        return out

    fast = after_a_slow_change(30)
    assert difference(after_a_slow_change(2), fast).mean() < 1
    assert difference(after_a_slow_change(30, lambda time: 0.0), fast).mean() < 1  # a driver that never stamps


def test_timestamps_in_another_unit_are_refused_and_numpy_integers_work(enhancer):
    with pytest.raises(P2uieError, match="nanoseconds since 1970"):
        enhancer(dive(), 1_700_000_000 * 10**9)
    plain = Enhancer()
    for index, time in enumerate((5, 6, 3, 4)):
        assert np.array_equal(enhancer(dive(index=index), np.uint64(time)), plain(dive(index=index), float(time)))


def test_one_core_and_several_give_the_same_pixels():
    alone, overlapped = Enhancer(threads=1), Enhancer(threads=np.uint8(2))
    assert all(np.array_equal(alone(dive(index=i)), overlapped(dive(index=i))) for i in range(20))
    assert 2 < alone.model_runs < 10


def test_closing_ends_the_threads_and_can_be_repeated_and_later_use_is_named():
    before, frame = set(threading.enumerate()), dive(1280, 720)
    with Enhancer(threads=2) as enhancer:
        for _ in range(12):  # until the model has run on its own thread
            enhancer(frame)
        correction = enhancer.estimate(frame)
        assert len(set(threading.enumerate()) - before) == 2
    assert not set(threading.enumerate()) - before
    enhancer.close()
    for use in enhancer, enhancer.estimate, enhancer.still, lambda frame: enhancer.apply(frame, correction):
        with pytest.raises(P2uieError, match="is closed"):
            use(frame)


def test_steadying_follows_a_pan_and_calms_exposure_pumping(enhancer):
    scene = dive(1280, 720)
    frames = [np.uint8(scene[200:560, 6 * i : 6 * i + 640] * (1 + 0.01 * (-1) ** i) + 0.5) for i in range(30)]

    def unsteadiness(clip):
        steps = [now[:, :-6].astype(np.float32) - before[:, 6:] for before, now in itertools.pairwise(clip)]
        return np.mean([np.abs(cv2.blur(step, (31, 31))).mean() for step in steps])

    steady, alone = [enhancer(frame) for frame in frames], [enhancer.still(frame) for frame in frames]
    assert unsteadiness(steady) < 0.7 * unsteadiness(alone)
    assert difference(steady[-1], alone[-1]).mean() < 4


def test_instances_in_threads_give_what_they_give_alone():
    def run(_):
        enhancer = Enhancer()
        return [enhancer(dive(1280, 720, index)) for index in range(8)]

    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(result, run(0)) for result in list(pool.map(run, range(4))))


def child(code, **env):
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | env, timeout=120)


def test_threads_under_the_layer_that_aborts_and_no_torch():
    code = """
import sys, numpy as np
from concurrent.futures import ThreadPoolExecutor
from p2uie_edge import Enhancer
def run(_):
    enhancer = Enhancer()
    return [enhancer(np.full((1080, 1920, 3), 90, np.uint8)).shape for _ in range(10)]
assert len(list(ThreadPoolExecutor(3).map(run, range(3)))) == 3
assert not {"torch", "p2uie_export", "p2uie_training"} & set(sys.modules)
"""
    child(code, NUMBA_THREADING_LAYER="workqueue")


def test_it_runs_with_nowhere_to_cache():
    code = """
import numpy as np
from numba.core import caching
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
from p2uie_edge import Enhancer
from p2uie_edge.correction import kernels
assert Enhancer()(np.zeros((8, 8), np.uint8)).shape == (8, 8)
assert isinstance(kernels.grey._cache, caching.NullCache)
"""
    child(code)


def test_a_library_that_fails_to_import_is_shown_as_the_cause(tmp_path):
    (tmp_path / "cv2.py").write_text("import numpy\nnumpy.removed_long_ago")
    command = [sys.executable, "-c", "from p2uie_edge import Enhancer"]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "cv2.py" in errors
    assert "removed_long_ago" in errors.splitlines()[-1]
