"""Photos whose samples are not plain colour: hidden pixels, premultiplied alpha and stated depths."""

import cv2
import numpy as np
import pytest
import tifffile
from helpers import difference, dive, enhance, ffmpeg
from photo_helpers import read_tags, rgb, stored, write_tags
from PIL import Image

from p2uie_edge import Enhancer
from p2uie_edge.frames import Packed
from p2uie_edge.pipelines.photo import enhance_photo

ROWS, COLUMNS = np.mgrid[:90, :160]
HIDDEN = abs(COLUMNS - 80) / 80 + abs(ROWS - 45) / 45 > 1
ALPHA = np.where(HIDDEN, 0, 255).astype(np.uint8)


def filled(value):
    return np.where(HIDDEN[..., None], np.uint8(value), rgb().clip(1, 254))


def no_data(value):
    return [(42113, "s", 0, str(value))]


def with_mask_page(path, value):
    with tifffile.TiffWriter(path) as file:
        file.write(filled(value))
        file.write(~HIDDEN, subfiletype=4, photometric="mask")


HIDERS = {
    "alpha.png": lambda path, value: Image.fromarray(np.dstack([filled(value), ALPHA])).save(path),
    "key.png": lambda path, value: Image.fromarray(filled(value)).save(path, transparency=(value,) * 3),
    "alpha.webp": lambda path, value: Image.fromarray(np.dstack([filled(value), ALPHA])).save(
        path, lossless=True, exact=True
    ),
    "alpha.tif": lambda path, value: tifffile.imwrite(path, np.dstack([filled(value), ALPHA])),
    "no-data.tif": lambda path, value: tifffile.imwrite(path, filled(value), extratags=no_data(value)),
    "mask.tif": with_mask_page,
}


@pytest.mark.parametrize("name", HIDERS)
def test_hidden_pixels_neither_steer_nor_change(tmp_path, name):
    results = []
    for value in 0, 255:
        HIDERS[name](source := tmp_path / f"{value} {name}", value)
        output = tmp_path / f"out {value} {name}"
        assert enhance(source, output=output) == 0
        pixels = stored(output)
        assert (pixels[HIDDEN, :3] == value).all()
        if name == "no-data.tif":
            assert read_tags(output, "GDALNoData") == {"GDALNoData": value}
        else:
            assert np.array_equal(pixels[..., 3], ALPHA)
        results.append(pixels[~HIDDEN, :3])
    assert difference(*results).max() <= (1 if name == "no-data.tif" else 0)
    assert difference(results[0], rgb()[~HIDDEN]).mean() > 10


@pytest.mark.parametrize("value", [0, 100, 255])
def test_no_valid_sample_becomes_the_no_data_value(tmp_path, value):
    tifffile.imwrite(tmp_path / "a.tif", np.full((8, 8, 3), 50, np.uint8), extratags=no_data(value))
    enhance_photo(tmp_path / "a.tif", tmp_path / "b.tif", lambda frame: Packed(np.full_like(frame.pixels, value)))
    assert (difference(stored(tmp_path / "b.tif"), value) == 1).all()


def test_a_tile_with_no_data_stays_empty(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((32, 32, 3), 60, np.uint8), extratags=no_data(60))
    assert enhance(tmp_path / "a.tif", output=tmp_path / "b.tif") == 0
    assert (stored(tmp_path / "b.tif") == 60).all()


def test_premultiplied_colour_is_enhanced_as_the_colour_that_it_shows(tmp_path):
    alpha = np.where(COLUMNS < 80, 128, 255).astype(np.uint8)
    samples = np.dstack([np.uint8(rgb() * (alpha[..., None] / 255) + 0.5), alpha])
    tifffile.imwrite(source := tmp_path / "a.tif", samples, extrasamples=["assocalpha"])
    for name, strength in ("b.tif", 1), ("b.png", 1), ("same.tif", 0):
        assert enhance(source, output=tmp_path / name, strength=strength) == 0
    wanted = Enhancer()(dive())[..., ::-1]
    assert read_tags(tmp_path / "b.tif", "ExtraSamples") == {"ExtraSamples": 1}
    assert difference(stored(tmp_path / "b.tif")[..., :3], wanted * (alpha[..., None] / 255)).mean() < 2
    assert difference(stored(tmp_path / "b.png")[..., :3], wanted).mean() < 2
    assert np.array_equal(stored(tmp_path / "same.tif"), samples)


def write_ppm(path, samples, white):
    path.write_bytes(b"P6\n# camera 2\n160 90\n%d\n" % white + samples.astype(">u2" if white > 255 else "u1").tobytes())


DEPTHS = {
    "maxval.ppm": write_ppm,
    "packed.tif": lambda path, samples, white: tifffile.imwrite(path, samples, bitspersample=white.bit_length()),
    "max-sample.tif": lambda path, samples, white: tifffile.imwrite(
        path, samples, extratags=[(281, "H", 3, [white] * 3)]
    ),
}


@pytest.mark.parametrize(
    ("name", "white"),
    [*((name, white) for name in DEPTHS for white in (1023, 16383)), ("maxval.ppm", 250), ("maxval.ppm", 3000)],
)
def test_a_stated_depth_is_believed_even_of_a_dark_photo(tmp_path, name, white):
    dark = rgb() // 5  # by its values alone, it would be taken for two bits less
    DEPTHS[name](source := tmp_path / name, np.uint16(dark * (white / 255) + 0.5), white)
    output = tmp_path / f"b{source.suffix}"
    assert enhance(source, output=output) == enhance(source, output=tmp_path / "same.png", strength=0) == 0
    for path, wanted in (output, Enhancer()(dark[..., ::-1])[..., ::-1]), (tmp_path / "same.png", dark):
        pixels = stored(path)
        assert difference(pixels * (255 / np.iinfo(pixels.dtype).max), wanted).mean() < 2
    assert read_tags(output, "MaxSampleValue", "MaxVal") in ({}, {"MaxVal": 255 if white < 256 else 65535})


def test_strength_0_keeps_the_samples_and_their_stated_depth(tmp_path):
    write_ppm(tmp_path / "a.ppm", rgb().astype(int) * 16 + 3, 4095)
    assert enhance(tmp_path / "a.ppm", output=tmp_path / "b.ppm", strength=0) == 0
    assert (tmp_path / "b.ppm").read_bytes() == (tmp_path / "a.ppm").read_bytes()


def test_twelve_bits_in_sixteen_look_right_in_both_halves_of_a_comparison(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.uint16(dive()) * 16)
    assert enhance(tmp_path / "a.png", output=tmp_path / "b.png", compare=True) == 0
    before, after = np.hsplit(stored(tmp_path / "b.png") / 256, 2)
    assert np.array_equal(before, rgb())
    assert difference(after, Enhancer()(dive())[..., ::-1]).mean() < 2


@pytest.mark.parametrize("orientation", [1, 6, 8])
@pytest.mark.parametrize("coding", ["yuv444p", "jpeg"])
def test_ycbcr_tiffs_become_rgb_in_their_stored_order(tmp_path, coding, orientation):
    source = tmp_path / "a.tif"
    if coding == "jpeg":
        tifffile.imwrite(source, rgb(), compression="jpeg", subsampling=(1, 1))
    else:
        cv2.imwrite(str(tmp_path / "a.png"), dive())
        ffmpeg("-i", tmp_path / "a.png", "-pix_fmt", coding, source)
    write_tags(source, f"-Orientation#={orientation}")
    assert enhance(source, output=tmp_path / "b.png", strength=0) == 0
    assert difference(stored(tmp_path / "b.png"), rgb()).mean() < 3
