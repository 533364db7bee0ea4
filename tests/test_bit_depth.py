import cv2
import numpy as np
import pytest
from helpers import difference, dive

from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.frames import Packed


def sensor(bits, light=1.0, index=0):
    """A frame as a camera of that depth gives it: in the low bits, with noise in the lowest."""
    noise = np.random.default_rng(index).random((90, 160, 3))
    return np.uint16((dive(index=index) + noise) * light * 2 ** (bits - 8))


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("grey", [False, True])
def test_low_bits_look_as_they_would_shifted_up(bits, grey):
    frame = sensor(bits)[..., 1] if grey else sensor(bits)
    wanted = Enhancer()(frame << (16 - bits))
    enhancer = Enhancer()
    assert np.array_equal(enhancer.still(frame), Enhancer().still(frame << (16 - bits)))
    assert np.array_equal(enhancer.apply(frame, enhancer.estimate(frame)), wanted)
    assert np.array_equal(Enhancer()(frame), wanted)
    assert np.array_equal(Enhancer(strength=0)(frame), frame)


def test_a_dark_stretch_keeps_the_depth_that_earlier_frames_showed():
    found, stated = Enhancer(), Enhancer(bits=12)
    for index, light in enumerate([1, 0.5, 0.2, 0.05, 0.2, 1]):
        frame = sensor(12, light, index)
        assert np.array_equal(found(frame), stated(frame))


@pytest.mark.parametrize(
    "frame",
    [sensor(12, 0.2) << 4, sensor(14, 0.05) << 2, np.uint16(dive() // 8) << 8, np.uint16(dive() // 8) * 257],
    ids=["12 bits", "14 bits", "8 bits", "8 bits widened"],
)
def test_dark_data_that_was_shifted_up_is_left_at_its_level(frame):
    assert frame.max() < 2**14
    assert np.array_equal(Enhancer()(frame), Enhancer(bits=16)(frame))


def test_a_counter_in_the_first_row_is_not_taken_for_light():
    frame = sensor(12)
    frame[0, :2] = 60_000
    assert np.array_equal(Enhancer()(frame), Enhancer(bits=12)(frame))


@pytest.mark.parametrize("bits", [7, 17, 12.5, "12"])
def test_a_bad_depth_is_named(bits):
    with pytest.raises(P2uieError, match="from 8 to 16"):
        Enhancer(bits=bits)


@pytest.mark.parametrize("picture", [dive(640, 360), sensor(12), dive()[..., 1]], ids=["colour", "12 bits", "grey"])
def test_hidden_pixels_neither_steer_the_result_nor_change(enhancer, picture):
    height, width = picture.shape[:2]
    mask = cv2.circle(np.zeros((height, width), np.uint8), (width // 2, height // 2), width // 3, 1, -1) > 0
    results = []
    for filling in 0, np.iinfo(picture.dtype).max:
        frame = picture.copy()
        frame[~mask] = filling
        results.append(enhancer.still(Packed(frame, disposable=True, mask=mask)).pixels)
        assert (results[-1][~mask] == filling).all()
    assert np.array_equal(results[0][mask], results[1][mask])
    whole = enhancer.still(picture)
    assert difference(results[0], whole)[mask].mean() < 0.7 * difference(picture, whole)[mask].mean()
