import threading

import cv2
import numpy as np
import pytest
from helpers import difference, dive, submerge
from skimage.data import stereo_motorcycle

from p2uie_edge import Enhancer, Stereo
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.stereo import Pairer
from p2uie_edge.threads import Mailbox


@pytest.mark.parametrize(("water", "exposure"), [("blue", 1), ("green", 1), ("turbid", 1), ("green", 1.06)])
def test_a_real_pair_under_water_is_no_worse_than_raw(enhancer, water, exposure):
    left, right, truth = stereo_motorcycle()
    known = np.isfinite(truth)
    filled = cv2.inpaint(np.float32(np.where(known, truth, 0)), np.uint8(~known), 3, cv2.INPAINT_NS)
    y, x = np.mgrid[:500, :741].astype(np.float32)
    from_right, partner = np.zeros_like(filled), (x - filled).round().astype(int)
    np.maximum.at(from_right, (y.astype(int), partner.clip(0)), filled)
    seen_by_both = known & (partner >= 64) & (np.take_along_axis(from_right, partner.clip(0), 1) < filled + 1)
    from_right = cv2.inpaint(from_right, np.uint8(from_right == 0), 3, cv2.INPAINT_NS)
    noise = np.random.default_rng(0).normal(0.5, 1, (2, 500, 741, 3))
    raw = [
        (submerge(eye[..., ::-1], 192 / (disparity + 31), water) * gain + grain).clip(0, 255).astype(np.uint8)
        for eye, disparity, gain, grain in zip((left, right), (filled, from_right), (1, exposure), noise, strict=True)
    ]

    def measure(pair):
        a, b = (cv2.cvtColor(eye, cv2.COLOR_BGR2GRAY) for eye in pair)
        gap = (a - cv2.remap(np.float32(b), x - filled, y, cv2.INTER_LINEAR))[seen_by_both]
        found = cv2.StereoSGBM.create(0, 64, 5, 200, 800).compute(a, b) / 16
        return abs(gap.mean()), np.abs(gap).mean() / a.std(), (np.abs(found - filled)[seen_by_both] > 2).mean()

    before, after = measure(raw), measure(Stereo(enhancer)(*raw))
    print(f"brightness offset, difference per unit of contrast, share of bad disparities: {before} to {after}")
    assert all(new <= old for old, new in zip(before, after, strict=True))


def test_one_eye_goes_on_alone(enhancer):
    stereo = Stereo(enhancer)
    left, right = stereo(dive(), dive())
    assert np.array_equal(left, right)
    nothing, alone = stereo(None, dive())
    assert nothing is None
    assert difference(alone, right).mean() < 1 < 10 < difference(alone, dive()).mean()


def paired(events):
    pairer, ready, orphans = Pairer(0.01), [], []
    for eye, stamp in events:
        now, lost = pairer.push(eye, stamp, stamp)
        ready, orphans = ready + now, orphans + lost
    return ready, orphans


@pytest.mark.parametrize("seed", range(10))
def test_frames_pair_within_the_tolerance_whatever_is_lost_or_late(seed):
    rng = np.random.default_rng(seed)
    kept, lag = rng.random((2, 60)) > 0.15, rng.uniform(-0.2, 0.2)
    events = [(eye, i / 30 + 0.004 * eye) for eye in (0, 1) for i in range(60) if kept[eye, i]]
    ready, _ = paired(sorted(events, key=lambda event: event[1] + lag * event[0]))
    assert ready == [[i / 30, i / 30 + 0.004] for i in range(60) if kept[:, i].all()]


def test_a_dead_eye_is_not_waited_for_and_pairs_resume_when_it_returns():
    both = [(eye, t / 10) for t in (0, 20, 21, 22) for eye in (0, 1)]
    ready, _ = paired(both[:2] + [(0, t / 10) for t in range(1, 20)] + both[2:])
    assert ready == [[0, 0], *([t / 10, None] for t in range(1, 21)), [2.1, 2.1], [2.2, 2.2]]


def test_pairing_survives_a_looping_bag():
    ready, _ = paired([(0, 9), (1, 9), (1, 9.1), (0, 1), (1, 1), (0, 1.1), (1, 1.1)])
    assert ready == [[9, 9], [1, 1], [1.1, 1.1]]


def test_the_newest_frame_wins():
    mailbox = Mailbox()
    for frame in range(5):
        mailbox.put(frame)
    assert (mailbox.get(), mailbox.dropped) == (4, 4)


def test_frames_pass_through_while_loading_and_after_a_failure(monkeypatch):
    go, frames = threading.Event(), [dive()]
    live = FailsafeEnhancer(lambda: go.wait() and Enhancer())
    assert (live(frames, 0) is frames, live.problem) == (True, "the model is loading")
    go.set()
    live.load_finished.wait()
    assert difference(live(frames, 1), frames).mean() > 10
    monkeypatch.setattr("p2uie_edge.failsafe.RETRY", 0)
    with monkeypatch.context() as patch:
        patch.setattr(live.enhancer._runner, "run", lambda image: [image * np.nan])
        assert live(frames, 2) is frames
        assert "not finite" in live.problem
    assert live(frames, 3) is not frames
    assert not live.problem
