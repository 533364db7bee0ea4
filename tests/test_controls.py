"""Brightness, saturation and snow removal in the colour picture."""

import cv2
import numpy as np
import pytest
from helpers import difference, dive, enhance, ffmpeg, read_frames
from rendered_dives import HEIGHT, WIDTH, cruise, film

from p2uie_edge import Enhancer, P2uieError, Stereo


def test_brightness_and_saturation_are_factors_and_can_change_between_frames(enhancer):
    plain = enhancer.still(dive()).astype(float)
    enhancer.brightness = 0.5
    assert difference(enhancer.still(dive()), plain / 2).mean() < 1
    enhancer.brightness, enhancer.saturation = 1, 0
    assert np.ptp(enhancer.still(dive()), axis=2).mean() < 1
    enhancer.saturation = 1.5
    assert np.ptp(enhancer.still(dive()), axis=2).mean() == pytest.approx(1.5 * np.ptp(plain, axis=2).mean(), rel=0.1)
    enhancer.brightness = 4
    assert (enhancer.still(dive()) == 255).sum() <= (plain == 255).sum()
    enhancer.strength, enhancer.desnow = 0, True
    assert np.array_equal(enhancer(dive()), dive())


@pytest.mark.parametrize("options", [{"brightness": 0}, {"brightness": float("nan")}, {"saturation": 2.5}])
def test_a_value_out_of_range_is_named(options):
    with pytest.raises(P2uieError, match=f"{next(iter(options))} is between"):
        Enhancer(**options)


def green_water(specks):
    """The same sea bed under white specks, or none."""
    plain, snowy = (film(cruise(12), contrast=8, noise=0, specks=count) for count in (0, specks))
    noise = np.random.default_rng(0).normal(0.5, 1, (12, HEIGHT, WIDTH, 1))
    glints = (np.float32(snowy) - plain)[..., None]
    return np.uint8((np.array(plain)[..., None] * [0.8, 1, 0.4] + glints + noise).clip(0, 255))


def specks_left(frame, clean):
    return (cv2.medianBlur(np.uint8(difference(frame, clean).max(axis=2) > 15), 3) > 0).sum()


@pytest.mark.parametrize("interface", ["python", "16 bits", "stereo", "video"])
def test_desnow_removes_most_snow_and_is_off_by_default(tmp_path, interface):
    def last(frames, **options):
        enhancer = Enhancer(**options)
        if interface == "video":
            (tmp_path / "raw").write_bytes(frames.tobytes())
            source = "-f", "rawvideo", "-pix_fmt", "bgr24", "-s", f"{WIDTH}x{HEIGHT}", "-i", tmp_path / "raw"
            ffmpeg(*source, "-pix_fmt", "yuv420p", "-c:v", "ffv1", tmp_path / "a.mkv")
            assert enhance(tmp_path / "a.mkv", output=tmp_path / "b.mkv", overwrite=True, strength=0.01, **options) == 0
            return read_frames(tmp_path / "b.mkv")[-1]
        enhancer.strength = 0.01  # or the model's answer to the snow would count too
        if interface == "stereo":
            stereo = Stereo(enhancer)
            return [stereo(frame[::-1], frame)[1] for frame in frames][-1]
        if interface == "16 bits":
            return [enhancer(frame * np.uint16(257)) for frame in frames][-1] / 257
        return [enhancer(frame) for frame in frames][-1]

    clean, snowy = last(green_water(0)), green_water(100)
    assert specks_left(last(snowy, desnow=True), clean) < specks_left(last(snowy), clean) / 3 > 200
