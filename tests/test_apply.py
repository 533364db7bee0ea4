"""The fused kernels, against the differentiable version that training uses."""

from functools import cache

import numpy as np
import pytest
import torch
from helpers import difference

from p2uie_edge.correction import LUMA, Correction, fixed_point
from p2uie_edge.correction.fit import fit
from p2uie_edge.frames import Packed, Yuv
from p2uie_edge.lanes import Program
from p2uie_edge.networks.apply import affine, limit
from p2uie_edge.threads import Bands

BT709 = 0.2126, 0.0722


def random_correction(rng):
    cells = *rng.integers(1, 33, 2), 3
    grid = np.dstack([rng.uniform(0.5, 3, cells), rng.uniform(-0.6, 0.2, cells)])
    return Correction(np.float32(np.eye(3) + rng.normal(0, 0.2, (3, 3))), np.float32(grid))


def in_torch(rgb, correction):
    """Before the limits, and after."""
    image, grid = (torch.tensor(a, dtype=torch.float32).permute(2, 0, 1)[None] for a in (rgb, correction.grid))
    free = affine(image, torch.tensor(correction.matrix)[None], grid)
    return [t[0].permute(1, 2, 0).numpy() for t in (free, limit(image, free))]


@pytest.mark.parametrize("seed", range(24))
def test_colour_matches_training_to_one_level(seed):
    rng = np.random.default_rng(seed)
    dtype, rgb, strength = (np.uint8, np.uint16)[seed % 2], seed % 3 == 0, rng.choice([1, 0.4])
    white, shape = np.iinfo(dtype).max, (700, 1001) if seed < 2 else rng.integers(1, 120, 2)
    frame, correction = rng.integers(0, white + 1, (*shape, 3), dtype), random_correction(rng)
    order = slice(None, None, 1 if rgb else -1)
    wanted = in_torch(frame[..., order] / white, correction)[1][..., order] * white
    out = Packed(frame, rgb).corrected(correction, strength, Bands(3)).pixels
    assert difference(out, frame + strength * (wanted - frame)).max() < (1 if white == 255 else 4)


@pytest.mark.parametrize("most_gain", [1.1, 4, 7, 15, 40])
@pytest.mark.parametrize("seed", range(4))
def test_no_gain_overflows_on_either_side_of_the_range_of_fixed_point(most_gain, seed):
    rng = np.random.default_rng(seed)
    frame, gains = rng.integers(0, 256, (90, 200, 3), np.uint8), rng.uniform(0.2, most_gain, (5, 7, 3))
    frame[::3] = rng.choice([0, 255], frame[::3].shape)
    grid = np.dstack([gains, 0.4 - gains * rng.random(gains.shape)])
    correction = Correction(np.float32(np.eye(3) + rng.normal(0, 0.03 * seed, (3, 3))), np.float32(grid))
    out = Packed(frame, rgb=True).corrected(correction, 1.0, Bands(1)).pixels
    assert difference(out, in_torch(frame / 255, correction)[1] * 255).max() < 1


def for_cpu(feature):
    return cache(lambda trace: Program(trace, fixed_point.ARGUMENTS[trace], [feature]))


@pytest.mark.parametrize("feature", ["avx512bw", "avx2", "ssse3", "none"])
def test_video_in_fixed_point_is_within_a_level_of_float(monkeypatch, feature):
    monkeypatch.setattr(fixed_point, "compiled", for_cpu(feature))
    for seed in range(8):
        rng = np.random.default_rng(seed)
        width, height = (1024, 540) if seed == 0 else (32 * rng.integers(1, 6), 2 * rng.integers(1, 40))
        chroma = rng.integers(20, 236, (2, height // 2, width // 2 + seed), np.uint8)  # many are past RGB's range
        frame = Yuv((rng.integers(0, 256, (height, width + 5), np.uint8), *chroma), width, BT709, 8, seed % 2 == 0)
        correction, strength = random_correction(rng), rng.choice([1, 0.4])
        fixed = frame.corrected(correction, strength, Bands(2)).visible()
        with monkeypatch.context() as patch:
            patch.setattr(fixed_point, "yuv", lambda *_: None)
            floating = frame.corrected(correction, strength, Bands(2)).visible()
        assert max(difference(a, b).max() for a, b in zip(fixed, floating, strict=True)) == 1


@pytest.mark.parametrize("feature", ["avx2", "ssse3", "none"])
def test_fixed_point_gives_the_same_pixels_on_any_cpu_and_writes_nothing_else(monkeypatch, feature):
    rng, program = np.random.default_rng(0), for_cpu(feature)
    for width in 32, 33, 47, 64, 95, 641:
        room, correction = rng.integers(0, 256, (12, width, 3), np.uint8), random_correction(rng)
        wanted = room.copy()
        wanted[1:-1] = Packed(room[1:-1]).corrected(correction, 0.7, Bands(1)).pixels
        with monkeypatch.context() as patch:
            patch.setattr(fixed_point, "compiled", program)
            Packed(room[1:-1], disposable=True).corrected(correction, 0.7, Bands(1))
        assert np.array_equal(room, wanted)


@pytest.mark.parametrize("shape", [(128, 128), (64, 64), (16, 16), (48, 71), (3, 1), (1, 1)])
@pytest.mark.parametrize("seed", range(4))
def test_a_float_thumbnail_is_corrected_as_the_kernel_does_it(seed, shape):
    rng = np.random.default_rng(seed)
    frame, correction = rng.integers(0, 65536, (*shape, 3), np.uint16), random_correction(rng)
    out = correction.apply_to_thumbnail(frame / np.float32(65535))
    assert (out.shape, out.dtype) == (frame.shape, np.float32)
    assert difference(out * 65535, Packed(frame, rgb=True).corrected(correction, 1.0, Bands(1)).pixels).max() < 1


@pytest.mark.parametrize("seed", range(6))
def test_grey_is_the_brightness_of_colour(seed):
    rng = np.random.default_rng(seed)
    frame, correction = rng.integers(0, 256, rng.integers(1, 120, 2), np.uint8), random_correction(rng)
    free = in_torch(np.dstack([frame] * 3) / 255, correction)[0] @ LUMA
    wanted = limit(torch.tensor(frame / 255), torch.tensor(free)).numpy() * 255
    assert difference(Packed(frame).corrected(correction, 1.0, Bands(1)).pixels, wanted).max() < 1


@pytest.mark.parametrize("sub", [1, 2])
@pytest.mark.parametrize(("bits", "full"), [(8, False), (8, True), (10, False)])
def test_yuv_matches_a_trip_through_rgb(sub, bits, full):
    rng, scale = np.random.default_rng(sub), 2 ** (bits - 8)
    y_span, c_span, black = (255, 255, 0) if full else (219 * scale, 224 * scale, 16 * scale)
    y = rng.integers(60 * scale, 200 * scale, (48, 64))
    u, v = rng.integers(112 * scale, 144 * scale, (2, 48 // sub, 64 // sub))
    luma, cb, cr = (y - black) / y_span, *((np.kron(c, np.ones((sub, sub))) - 128 * scale) / c_span for c in (u, v))
    rgb = np.dstack([luma + 1.5748 * cr, luma - 0.1873 * cb - 0.4681 * cr, luma + 1.8556 * cb])
    correction = random_correction(rng)
    wanted = in_torch(rgb, correction)[1]
    wanted_y = wanted @ (0.2126, 0.7152, 0.0722)
    wanted_u, wanted_v = (
        ((wanted[..., channel] - wanted_y) / span).reshape(48 // sub, sub, -1, sub).mean(axis=(1, 3))
        for channel, span in ((2, 1.8556), (0, 1.5748))
    )
    planes = tuple(np.pad(p, ((0, 0), (0, 5))).astype(np.uint8 if bits == 8 else np.uint16) for p in (y, u, v))
    out = Yuv(planes, 64, BT709, bits, full).corrected(correction, 1.0, Bands(1)).visible()
    assert difference(out[0], wanted_y * y_span + black).max() < 1
    assert difference(out[1], wanted_u * c_span + 128 * scale).max() < 1
    assert difference(out[2], wanted_v * c_span + 128 * scale).max() < 1


@pytest.mark.parametrize("interlaced", [False, True])
def test_yuv_at_strength_zero_keeps_every_code_even_illegal_ones(interlaced):
    rng = np.random.default_rng(0)
    planes = tuple(rng.integers(0, 256, shape, np.uint8) for shape in ((48, 64), (24, 32), (24, 32)))
    out = Yuv(planes, 64, BT709, 8, False, interlaced).corrected(random_correction(rng), 0.0, Bands(1))
    assert all(np.array_equal(a, b) for a, b in zip(out.planes, planes, strict=True))


def test_a_malformed_correction_is_refused():
    with pytest.raises(ValueError, match="rows, columns, 6"):
        Correction(np.eye(3), np.ones((4, 4, 3)))


def fitted(before, after):
    frame = Packed((before * 65535).astype(np.uint16), rgb=True)
    return frame.corrected(fit(before, after), 1.0, Bands(1)).pixels / 65535


def test_a_fit_takes_the_colours_and_leaves_invented_texture():
    rng = np.random.default_rng(0)
    before = np.float32(np.kron(rng.uniform(0.3, 0.5, (8, 8, 3)), np.ones((32, 32, 1))))
    clean = np.float32(before @ np.array([[1.5, 0.3, 0], [0, 1.4, 0], [0, -0.2, 1.6]]).T - 0.15)
    assert difference(fitted(before, clean + np.float32(rng.normal(0, 0.08, clean.shape))), clean).mean() < 0.006


def test_a_fit_draws_no_halo_round_an_object():
    before, after = np.full((256, 256, 3), (0.1, 0.4, 0.6), "f"), np.full((256, 256, 3), (0.15, 0.4, 0.55), "f")
    before[90:170, 90:170], after[90:170, 90:170] = (0.2, 0.3, 0.3), (0.6, 0.5, 0.3)
    assert difference(fitted(before, after), after).max() < 2 / 255
