import cv2
import numpy as np
import pytest
from helpers import difference, dive, submerge
from skimage.data import stereo_motorcycle

from p2uie_edge import Enhancer, Stereo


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


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("mono_eye", [0, 1])
def test_a_mono_eye_follows_the_brightness_of_a_colour_eye(mono_eye, channels):
    colour = dive()
    grey = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
    frames = [colour, colour]
    frames[mono_eye] = grey if channels == 1 else np.dstack([grey] * 3)
    out, wanted = Stereo(Enhancer())(*frames), Stereo(Enhancer())(colour, colour)[0]
    assert np.array_equal(out[1 - mono_eye], wanted)
    brightness = cv2.cvtColor(wanted, cv2.COLOR_BGR2GRAY)
    assert difference(np.atleast_3d(out[mono_eye]), brightness[..., None]).mean() < 3
    assert difference(grey, brightness).mean() > 6


def test_a_lone_frame_between_pairs_keeps_its_eye_s_exposure(enhancer):
    stereo, darker = Stereo(enhancer), cv2.convertScaleAbs(dive(), alpha=0.8)
    left, right = stereo(dive(), darker, 1.0)
    assert difference(left, right).mean() < 3
    assert np.array_equal(stereo(None, darker, 1.03)[1], right)
    assert not np.array_equal(stereo(None, darker, 2.0)[1], right)


def test_twelve_bit_eyes_look_like_eight_bit_ones():
    deep = dive().astype(np.uint16) * 16 + np.random.default_rng(0).integers(0, 16, dive().shape, np.uint16)
    assert difference(np.divide(Stereo(Enhancer())(deep, deep), 257), Stereo(Enhancer())(dive(), dive())).mean() < 2
