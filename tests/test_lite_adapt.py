"""What `adapt` learns about a rig's lamps, and how it judges the result."""

import cv2
import numpy as np
import pytest
from skimage import data as samples

from p2uie_edge.frames import Packed
from p2uie_training.lite.rig import evenly_lit, lamp_pattern
from p2uie_training.lite.style import TargetStyle
from p2uie_training.lite.verdict import HeldOutFrame, compare, true_matches

X, Y = np.meshgrid(np.linspace(-1, 1, 320), np.linspace(-1, 1, 240))
TWO_SPOTS = (0.4 + sum(np.exp(-7 * ((X - side) ** 2 + Y**2)) for side in (-0.5, 0.5)))[..., None]


def survey(light=TWO_SPOTS):
    beds = [samples.gravel()[20 * i :, 15 * i :][:240, :320, None] for i in range(12)]
    return [np.uint8((85 + 0.25 * bed) * light * np.ones(3)) for bed in beds]


class Model:
    def __init__(self, change):
        self.still = lambda frame: Packed(change(frame.pixels).clip(0, 255).astype(np.uint8), rgb=True)


def test_a_rigs_pattern_is_found_and_taken_out():
    frames = survey()
    out = cv2.blur(evenly_lit(frames[0], lamp_pattern(frames, 0), TargetStyle()), (40, 40))
    raw = cv2.blur(frames[0], (40, 40))
    assert raw.max() / raw.min() > 3
    assert np.percentile(out, 95) / np.percentile(out, 5) < 1.4


def test_daylight_and_open_water_have_no_pattern():
    assert lamp_pattern(survey(light=1), 0) is None
    assert lamp_pattern(survey(), 0.4) is None


def test_noise_gives_no_true_matches():
    assert true_matches(np.random.default_rng(0).integers(0, 255, (480, 640), np.uint8)) < 5
    assert true_matches(samples.gravel()) > 200


@pytest.mark.parametrize(
    ("change", "gains", "regressions"),
    [
        (lambda raw: raw, [], []),
        (lambda raw: raw * 1.03, [], []),
        (lambda raw: raw / TWO_SPOTS * 1.4, ["a tracker finds more matches", "the light is more even"], []),
        (lambda raw: cv2.blur(raw, (9, 9)), [], ["a tracker finds fewer matches"]),
        (lambda raw: raw * TWO_SPOTS, ["a tracker finds more matches"], ["the light is less even"]),
    ],
    ids=["the same", "a little brighter", "evened", "blurred", "harder spots"],
)
def test_the_verdict_needs_a_real_change(change, gains, regressions):
    frames = [HeldOutFrame(pixels, np.zeros((240, 320))) for pixels in survey()[:4]]
    verdict = compare(frames, Model(lambda raw: raw), Model(change))
    assert verdict.gains == gains
    assert verdict.regressions == regressions


def test_noisier_open_water_is_worse():
    water, random = np.full((240, 320, 3), 90), np.random.default_rng(0)
    frames = [HeldOutFrame(np.uint8(random.normal(water, 2)), np.ones((240, 320))) for _ in range(3)]
    verdict = compare(frames, Model(lambda raw: raw), Model(lambda raw: 1.5 * raw - 45))
    assert (verdict.gains, verdict.regressions) == ([], ["open water is noisier"])
