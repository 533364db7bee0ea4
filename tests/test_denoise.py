"""Noise is averaged out of colour video, and nothing else is."""

import subprocess
import sys
from functools import cache

import cv2
import numpy as np
import pytest
from helpers import difference, enhance, ffmpeg, read_frames
from rendered_dives import HEIGHT, WIDTH, cruise, film, view

from p2uie_edge import Correction, Enhancer, Stereo
from p2uie_edge.frames import Packed, Yuv
from p2uie_edge.temporal.scenes import Scenes

FRAMES, NOISE = 14, 3
INSIDE = np.s_[24:-24, 24:-24]  # what has just come into view has no past


def lift(gain):
    return Correction(gain * np.eye(3, dtype=np.float32), Correction.identity().grid)


def green(frames):
    return np.array(frames)[..., None] * np.float32([0.8, 1, 0.5])


@cache
def scene(seed=0):
    return green(film(cruise(FRAMES), seed, contrast=8, noise=0))


def noisy(frames, noise=NOISE, seed=0):
    grain = np.random.default_rng(seed).standard_normal(frames.shape, np.float32)
    return np.uint8((frames + noise * grain + 0.5).clip(0, 255))


def cleaned(frames, gain=2, rate=30, **options):
    enhancer = Enhancer(**options)
    return [enhancer.clean(frame, lift(gain), index / rate) for index, frame in enumerate(frames)]


def error(frame, truth):
    return np.sqrt(np.square(difference(frame, truth))[INSIDE].mean())


def planar(frame, bits=8, **more):
    """Its channels stand in for Y, U and V. Rows are padded, as a decoder's are."""
    planes = frame[..., 1], frame[::2, ::2, 0], frame[::2, ::2, 2]
    padded = tuple(np.pad(plane * np.uint16(4) if bits == 10 else plane, ((0, 0), (0, 24))) for plane in planes)
    return Yuv(padded, frame.shape[1], (0.2126, 0.0722), bits, True, **more)


# Name: from BGR to the layout, and from the layout to planes of 8-bit levels.
LAYOUTS = {
    "colour": (np.asarray, lambda frame: [frame]),
    "odd size": (lambda frame: frame[:-3, :-5], lambda frame: [frame]),
    "grey": (lambda frame: frame[..., 1], lambda frame: [frame]),
    "16 bits": (lambda frame: frame * np.uint16(257), lambda frame: [frame / 257]),
    "12 bits in 16": (lambda frame: frame * np.uint16(16) + 1, lambda frame: [frame / 16]),
    "yuv": (planar, Yuv.visible),
    "10-bit yuv": (lambda frame: planar(frame, 10), lambda frame: [plane / 4 for plane in frame.visible()]),
    "interlaced": (lambda frame: planar(frame, interlaced=True), Yuv.visible),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_most_of_the_noise_goes_in_every_layout(name):
    layout, planes = LAYOUTS[name]
    frames = [layout(frame) for frame in noisy(scene())]
    result, raw, truth = (planes(f) for f in (cleaned(frames)[-1], frames[-1], layout(noisy(scene(), 0)[-1])))
    for after, before, true in zip(result, raw, truth, strict=True):
        assert error(after, true) < 0.6 * error(before, true)
        assert abs(np.mean(after - np.float32(before))) < 0.1


@pytest.mark.parametrize("interface", ["python", "halves", "stereo", "video"])
def test_it_is_on_by_default_and_0_turns_it_off(tmp_path, interface):
    def last(frames, **options):
        enhancer = Enhancer(**options)
        if interface == "video":
            (tmp_path / "raw").write_bytes(frames.tobytes())
            source = "-f", "rawvideo", "-pix_fmt", "bgr24", "-s", f"{WIDTH}x{HEIGHT}", "-i", tmp_path / "raw"
            ffmpeg(*source, "-pix_fmt", "yuv420p", "-c:v", "ffv1", tmp_path / "a.mkv")
            assert enhance(tmp_path / "a.mkv", output=tmp_path / "b.mkv", overwrite=True, **options) == 0
            return read_frames(tmp_path / "b.mkv")[-1]
        if interface == "stereo":
            stereo = Stereo(enhancer)
            return [stereo(frame[:, ::-1], frame)[1] for frame in frames][-1]
        if interface == "halves":
            for frame in frames:
                correction = enhancer.estimate(frame)
                result = enhancer.apply(enhancer.clean(frame, correction), correction)
            return result
        return [enhancer(frame) for frame in frames][-1]

    def grain(frame):
        return cv2.Laplacian(frame, cv2.CV_32F)[INSIDE].std()

    frames = noisy(scene(), 5)
    assert grain(last(frames)) < 0.7 * grain(last(frames, denoise=0))


def test_it_acts_by_the_noise_that_would_show():
    def acts(noise, gain, **options):
        frames = list(noisy(scene(), noise))
        return any(after is not before for after, before in zip(cleaned(frames, gain, **options), frames, strict=True))

    assert not acts(0, 2)
    assert not acts(0.8, 1)
    assert acts(0.8, 4)
    assert acts(0.8, 1, brightness=4)
    assert not acts(5, 4, denoise=0)
    assert not acts(5, 4, strength=0)
    assert not acts(5, 4, rate=1)
    errors = [error(cleaned(noisy(scene()), denoise=amount)[-1], scene()[-1]) for amount in (0, 0.3, 1)]
    assert errors[0] > 1.1 * errors[1] > 1.2 * errors[2]


def test_fine_texture_is_not_taken_for_noise():
    sand = cv2.GaussianBlur(np.random.default_rng(0).normal(120, 30, (HEIGHT, 2 * WIDTH)), (0, 0), 0.7)
    frames = [np.uint8(sand[:, 3 * index : 3 * index + WIDTH]) for index in range(FRAMES)]
    assert all(after is before for after, before in zip(cleaned(frames), frames, strict=True))


def test_it_follows_the_noise_as_it_comes_and_goes():
    still = np.broadcast_to(scene()[0, :128, :160], (30, 128, 160, 3))
    frames = [*noisy(still, 0.3), *noisy(still), *noisy(still, 0.3)]
    acts = [after is not before for after, before in zip(cleaned(frames, rate=10), frames, strict=True)]
    assert (any(acts[:30]), all(acts[37:60]), any(acts[80:])) == (False, True, False)


MOVERS = {
    "fish": lambda mask, i: cv2.ellipse(mask, (120 + 7 * i, 150), (30, 11), 0, 0, 360, 1, -1),
    "fry": lambda mask, i: cv2.ellipse(mask, (380 - 6 * i, 80 + 3 * i), (4, 2), 0, 0, 360, 1, -1),
    "line": lambda mask, i: cv2.line(mask, (150 + 5 * i, 40), (200 + 4 * i, 260), 1, 1),
    "rope": lambda mask, i: cv2.line(mask, (60, 200 - 4 * i), (400, 200 - 4 * i), 1, 1),
}


@pytest.mark.parametrize("contrast", [(16, 16, 16), (-16, -16, -16), (0, -25, 25)])
@pytest.mark.parametrize("name", MOVERS)
def test_what_moves_on_its_own_stays_whole_and_leaves_no_trail(name, contrast):
    masks = np.array([MOVERS[name](np.zeros((HEIGHT, WIDTH), np.uint8), index) for index in range(FRAMES)])
    marked, plain = (
        np.float32(cleaned(noisy(scene() + shown * masks[..., None]))) for shown in (np.float32(contrast), 0)
    )
    share = (marked - plain)[8:] @ np.divide(contrast, np.dot(contrast, contrast))
    behind = [masks[index - 3 : index].any(axis=0) & ~masks[index].astype(bool) for index in range(8, FRAMES)]
    assert share[masks[8:] > 0].mean() > 0.85
    assert share[np.array(behind)].mean() < 0.08


@pytest.mark.parametrize("event", ["cut", "fast turn", "lamp"])
def test_where_the_past_is_no_help_it_is_no_worse_than_the_frame(event):
    after = {
        "cut": lambda: scene(1)[:3],
        "fast turn": lambda: green(film([view(90 * i, 0, turn=0.2 * i) for i in (1, 2, 3)], contrast=8, noise=0)),
        "lamp": lambda: 1.5 * scene()[-3:],
    }[event]()
    truth = np.concatenate([scene()[:-3], after])
    for result, true in zip(cleaned(noisy(truth))[-3:], after, strict=True):
        assert error(result, true) < 1.05 * NOISE


def test_edges_stay_sharp_and_in_place():
    def detail(image):
        return (image - cv2.GaussianBlur(image, (0, 0), 1))[INSIDE]

    frames = green(film(cruise(FRAMES), contrast=25, noise=0))
    truth, result = np.float32(frames[-1, ..., 1]), np.float32(cleaned(noisy(frames))[-1][..., 1])
    assert np.vdot(detail(result), detail(truth)) > 0.9 * np.square(detail(truth)).sum()
    slopes = [slope[INSIDE] for slope in np.gradient(truth)]
    for slope in slopes:
        assert abs(np.vdot((result - truth)[INSIDE], slope) / np.vdot(slope, slope)) < 0.1  # pixels


def test_black_bars_and_hidden_pixels_neither_change_nor_steer():
    frames = noisy(scene())
    frames[:, :37] = frames[:, :, -50:] = 0
    result = cleaned(frames)[-1]
    assert not result[:30].any()
    assert not result[:, -40:].any()
    visible = frames.any(axis=(0, 3))
    hidden = noisy(np.full(frames.shape, 128), 60)
    one, other = (
        cleaned([Packed(frame, mask=visible) for frame in np.where(visible[..., None], frames, filling)])[-1].pixels
        for filling in (hidden, 255 - hidden)
    )
    assert np.array_equal(one[visible], other[visible])
    assert np.array_equal(one[~visible], hidden[-1][~visible])
    assert error(one[40:, :-50], scene()[-1, 40:, :-50]) < 0.6 * NOISE


@pytest.mark.parametrize("seed", range(6))
def test_any_frames_come_back_near_to_what_they_were(seed):
    """Sizes change, and samples lie at both ends of the range, where an overflow would wrap round."""
    rng = np.random.default_rng(seed)
    dtype, enhancer = (np.uint8, np.uint16)[seed % 2], Enhancer(bits=16)
    white = np.iinfo(dtype).max
    for height, width in [(1, 1), (64, 65), *rng.integers(40, 200, (3, 2))]:
        blocks = cv2.resize(rng.uniform(-0.5, 1.5, (9, 9, 3)), (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST)
        for _ in range(8):
            moved = np.roll(blocks, rng.integers(-9, 9, 2), (0, 1))[:height, :width, : 1 + seed % 3 // 2 * 2]
            frame = (white * rng.normal(moved, 0.02).clip(0, 1)).astype(dtype)
            before, result = frame.copy(), enhancer.clean(frame, lift(4))
            assert (result.shape, result.dtype) == (frame.shape, frame.dtype)
            assert difference(result, frame).max() < 0.5 * white
            assert np.array_equal(frame, before)


def test_the_result_does_not_depend_on_the_threads():
    frames = noisy(np.tile(scene()[:6], (1, 2, 2, 1)))
    assert np.array_equal(cleaned(frames, threads=1), cleaned(frames, threads=3))


def test_two_pictures_that_share_a_history_add_each_frame_once_and_lose_nothing():
    def both(scenes):
        tracking, colour = Enhancer(purpose="tracking", scenes=scenes), Enhancer(desnow=True, scenes=scenes)
        frames = np.uint8(green(film(cruise(6), specks=50)))
        return [(tracking(frame, 0), colour(frame, 0)) for frame in frames][-1], tracking, colour

    (shared, tracking, colour), (apart, *_) = both(Scenes()), both(None)
    assert all(map(np.array_equal, shared, apart))
    assert tracking._picture._scenes._scenes[0] is colour._picture._scenes._scenes[0]


def test_photos_load_none_of_it():
    code = """
import sys, numpy
from p2uie_edge import Enhancer
photo = numpy.random.default_rng(0).integers(40, 90, (200, 300, 3), "u1")
Enhancer().still(photo), Enhancer()(photo)
assert not {"p2uie_edge.temporal.denoise", "p2uie_edge.temporal.motion"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
