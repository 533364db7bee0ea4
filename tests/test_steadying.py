"""Corrections on video: they stay calm where the scene does, and keep up where it changes."""

import cv2
import numpy as np
import pytest
from helpers import difference, read_frames

from p2uie_edge.correction import CELLS, Correction
from p2uie_edge.correction.steadying.kernels import warp
from p2uie_edge.correction.steadying.temporal_filter import TemporalFilter
from p2uie_edge.frames import Packed, Yuv

ROWS, COLUMNS = np.mgrid[:180, :320]


def first_frame(data, clip):
    frame = read_frames(data / f"dev/clips/{clip}.mp4", 1)[0]
    return cv2.resize(frame, (320, 180), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("clip", ["green_260", "coral_reef_1080p"])
@pytest.mark.parametrize("lit_at_first", [False, True])
@pytest.mark.parametrize("frames_lit", [4, 8])
def test_a_blinking_light_does_not_pump_the_far_corner(enhancer, data, clip, lit_at_first, frames_lit):
    dark = first_frame(data, clip)
    lit = cv2.rectangle(dark.copy(), (22, 17), (56, 51), (255, 255, 255), -1)
    frames = [lit if index // frames_lit % 2 != lit_at_first else dark for index in range(90)]
    corner = [enhancer(frame)[90:, 160:].mean(axis=(0, 1)) for frame in frames]
    assert np.ptp(corner[20:], axis=0).max() <= 5


@pytest.mark.parametrize("growth", [3, 8, 20], ids="{} pixels a frame".format)
def test_a_silt_cloud_does_not_turn_orange(enhancer, data, growth):
    def red_over_blue(frame):
        return frame[..., 2].mean() - frame[..., 0].mean()

    reef = first_frame(data, "coral_reef_1080p")
    for index in range(60):
        radius = 1 + max(0, index - 10) * growth
        cover = (1.3 * np.exp(-((COLUMNS - 160) ** 2 + (ROWS - 133) ** 2) / 2 / radius**2)).clip(0, 0.95)[..., None]
        frame = np.uint8(reef * (1 - cover) + cover * (120, 130, 110))
        assert red_over_blue(enhancer(frame)) - red_over_blue(enhancer.still(frame)) <= 15


def sea_bed(seed):
    noise = np.random.default_rng(seed).standard_normal((180, 1000)).astype(np.float32)
    texture = cv2.GaussianBlur(noise, (0, 0), 5)
    return 0.4 + 0.06 * texture / texture.std()


def steadied_gains(pictures, gains):
    """The filter's gains at each frame, where a perfect model gives `gains` on every fifth."""
    steady = TemporalFilter()
    for index, (picture, gain) in enumerate(zip(pictures, gains, strict=True)):
        steady.advance(Packed(np.uint8(picture * 255)).cells(), (320, 180), 1 / 30 if index else None)
        wanted = cv2.resize(np.float32(gain), (CELLS, CELLS), interpolation=cv2.INTER_AREA)
        if index % 5 == 0:
            steady.mark_keyframe()
            steady.update(Correction(np.eye(3, dtype=np.float32), np.dstack([wanted] * 3 + [0 * wanted] * 3)))
        yield steady.current().grid[..., 0] / wanted


@pytest.mark.parametrize("speed", [1, 4, 10], ids="{} pixels a frame".format)
def test_the_gain_that_evens_a_lamp_stays_with_the_lamp(speed):
    beam = 0.25 + np.exp(-((COLUMNS - 160) ** 2 + (ROWS - 100) ** 2) / 2 / 55**2)
    bed = sea_bed(speed)
    pictures = [bed[:, speed * index : speed * index + 320] * beam for index in range(60)]
    ratios = np.array(list(steadied_gains(pictures, [1 / beam] * 60)))
    assert np.abs(ratios[30:] - 1).mean() < 0.02


@pytest.mark.parametrize("speed", [2, 6], ids="{} pixels a frame".format)
def test_a_gain_that_belongs_to_the_sea_bed_moves_with_it(speed):
    bed, gain = sea_bed(0), np.tile(1.5 + 0.5 * np.sin(np.arange(1000) / 30), (180, 1))
    views = [np.s_[:, speed * index : speed * index + 320] for index in range(60)]
    ratios = np.array(list(steadied_gains([bed[view] for view in views], [gain[view] for view in views])))
    assert np.abs(ratios[30:, :, :20] - 1).mean() < 0.05  # new sea bed comes in on the right


@pytest.mark.parametrize("shade", [0.06, -0.06])
def test_a_fish_leaves_no_ghost_where_the_model_evens_out_patches(shade):
    def estimate(cells):  # it multiplies fine detail by 4, and a patch as large as a cell by less
        offsets = 0.4 - 4 * (0.2 * cells.mean() + 0.8 * cv2.GaussianBlur(cells.transpose(1, 2, 0), (0, 0), 0.8))
        return Correction(np.eye(3, dtype=np.float32), np.dstack([np.full_like(offsets, 4), offsets]))

    steady, bed = TemporalFilter(), 0.2 + 0.5 * sea_bed(0)[:, :320]
    for index in range(40):
        fish = cv2.ellipse(np.zeros_like(bed), (60 + 4 * index, 90), (20, 8), 0, 0, 360, shade, -1)
        cells = Packed(np.uint8((bed + fish) * 255)).cells()
        steady.advance(cells, (320, 180), 1 / 30 if index else None)
        if index % 5 == 0:
            steady.mark_keyframe()
            steady.update(estimate(cells))
        error = steady.current().grid[..., 3] - estimate(cells).grid[..., 3]
    assert np.abs(error).max() < 0.2 * 4 * abs(shade)


def test_bars_stay_black_beside_a_picture_that_flickers(enhancer, data):
    picture = first_frame(data, "green_260")
    for index in range(12):
        frame = cv2.copyMakeBorder(np.uint8(picture * (1 - 0.04 * (index % 2))), 0, 0, 80, 80, cv2.BORDER_CONSTANT)
        assert enhancer(frame)[:, :45].max() <= 1


@pytest.mark.parametrize("seed", range(8))
def test_cells_are_the_means_of_the_frame(seed):
    rng = np.random.default_rng(seed)
    dtype, (width, height) = (np.uint8, np.uint16)[seed % 2], 2 * rng.integers(100, 500, 2)
    picture = cv2.resize(rng.uniform(0.3, 0.7, (5, 5, 3)), (width, height))
    pixels = (picture * np.iinfo(dtype).max).astype(dtype)
    planes = [np.pad(plane, ((0, 0), (0, 7))) for plane in (pixels[..., 0], *pixels[::2, ::2, 1:].transpose(2, 0, 1))]
    video = Yuv(tuple(planes), width, (0.2126, 0.0722), 8 * pixels.itemsize, True)
    for frame in Packed(pixels), Packed(pixels, rgb=True), Packed(pixels[..., 0]), video:
        assert difference(frame.cells(), frame.thumbnail(CELLS, CELLS).transpose(2, 0, 1)).max() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_warp_is_bilinear_sampling(seed):
    rng = np.random.default_rng(seed)
    grid = rng.random((2, CELLS, CELLS), np.float32)
    sources = np.float32(rng.integers(-40, 8 * CELLS + 40, (2, CELLS, CELLS)) / 8)  # OpenCV rounds finer places
    wanted = [cv2.remap(plane, *sources, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for plane in grid]
    assert difference(warp(grid, sources), wanted).max() < 1e-5
