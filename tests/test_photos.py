"""Photos as cameras write them, checked with exiftool, tifffile and OpenCV."""

import shlex
import struct
import tracemalloc
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from heic_files import write_heic
from helpers import difference, dive, enhance, ffmpeg, p2uie, tool
from photo_helpers import ICC, deep, read_tags, rgb, stored
from PIL import Image

from p2uie_edge import Enhancer
from p2uie_edge.errors import P2uieError
from p2uie_edge.io.photo.reader import read_photo
from p2uie_edge.pipelines.photo import enhance_photo

TAGS = ["-Make=Canon", "-GPSLatitude=12.5", "-GPSLatitudeRef=S", "-Orientation#=6", "-XMP-dc:Subject=transect 4"]
TAGS += ["-DateTimeOriginal=2024:05:06 07:08:09", "-FocalLength=24"]
MAKER_NOTE = b"\1\0\1\0\3\0\1\0\0\0\7\0\0\0\0\0\0\0"


def tags(path):
    wanted = "Make GPS:all Orientation XMP-dc:all DateTimeOriginal FocalLength ProfileDescription"
    return read_tags(path, *wanted.split())


@pytest.mark.parametrize("target", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("kind", ["jpg", "png", "tif"])
def test_exif_gps_xmp_icc_and_stored_order_survive(tmp_path, kind, target):
    source, output = tmp_path / f"a.{kind}", tmp_path / f"b.{target}"
    Image.fromarray(rgb()).save(source, icc_profile=ICC)
    tool("exiftool", "-overwrite_original", *TAGS, source)
    assert enhance(source, output=output) == 0
    assert tags(output) == tags(source)
    assert len(tags(output)) >= 8
    wanted = Enhancer()(stored(source)[..., ::-1])[..., ::-1]
    assert difference(stored(output), wanted).mean() < (4 if target == "jpg" else 0.1)


def test_a_jpeg_keeps_its_exif_byte_for_byte_and_its_quality(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x927C] = MAKER_NOTE
    Image.fromarray(dive(640, 360)).save(tmp_path / "a.jpg", exif=exif, quality=97, subsampling=0, comment="dive 3")
    enhance(tmp_path / "a.jpg", output=tmp_path / "b.jpg", strength=0)
    before, after = (Image.open(tmp_path / name) for name in ("a.jpg", "b.jpg"))
    assert MAKER_NOTE in after.info["exif"]
    assert after.applist == before.applist
    assert cv2.PSNR(np.asarray(before), np.asarray(after)) > 44


WRITERS = {
    "16-bit.png": lambda path: cv2.imwrite(str(path), deep(3)),
    "16-bit grey.png": lambda path: cv2.imwrite(str(path), deep(1)),
    "16-bit alpha.png": lambda path: cv2.imwrite(str(path), deep(4)),
    "16-bit.pgm": lambda path: cv2.imwrite(str(path), deep(1)),
    "16-bit.tif": lambda path: tifffile.imwrite(path, deep(3), compression="lzw"),
    "big-endian.tif": lambda path: tifffile.imwrite(path, deep(3), byteorder=">", tile=(32, 32)),
    "16-bit grey.tif": lambda path: tifffile.imwrite(path, deep(1)),
    "alpha.tif": lambda path: tifffile.imwrite(path, deep(4), extrasamples=["unassalpha"]),
    "alpha.png": lambda path: cv2.imwrite(str(path), np.uint8(deep(4) >> 8)),
    "grey.png": lambda path: cv2.imwrite(str(path), dive()[..., 1]),
    "palette.png": lambda path: Image.fromarray(rgb()).quantize().save(path),
    "16-bit.ppm": lambda path: cv2.imwrite(str(path), deep(3)),
    "text.ppm": lambda path: cv2.imwrite(str(path), deep(3), [cv2.IMWRITE_PXM_BINARY, 0]),
    "alpha.webp": lambda path: cv2.imwrite(str(path), np.uint8(deep(4) >> 8)),
    "big.tif": lambda path: tifffile.imwrite(path, deep(3), bigtiff=True),
    "plain.bmp": lambda path: cv2.imwrite(str(path), dive()),
    "plain.ppm": lambda path: cv2.imwrite(str(path), dive()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_lossless_formats_keep_their_depth_and_alpha(tmp_path, name):
    source, same, better = (tmp_path / f"{prefix} {name}" for prefix in "abc")
    WRITERS[name](source)
    assert enhance(source, output=same, strength=0) == enhance(source, output=better) == 0
    before, after = stored(source), stored(better)
    assert np.array_equal(stored(same), before)
    assert (after.shape, after.dtype.itemsize) == (before.shape, before.dtype.itemsize)
    assert not np.array_equal(after, before)
    assert np.array_equal(np.atleast_3d(after)[..., 3:], np.atleast_3d(before)[..., 3:])


def test_planar_and_palette_tiffs_and_grey_jpegs(tmp_path):
    tifffile.imwrite(tmp_path / "planar.tif", np.moveaxis(deep(3), 2, 0), planarconfig="separate", photometric="rgb")
    palette = Image.fromarray(rgb()).quantize()
    palette.save(tmp_path / "palette.tif", tiffinfo={274: 6})
    cv2.imwrite(str(tmp_path / "grey.jpg"), dive()[..., 1])
    assert enhance(tmp_path, output=tmp_path / "out", strength=0) == 0
    assert np.array_equal(stored(tmp_path / "out/planar.tif"), deep(3))
    assert np.array_equal(stored(tmp_path / "out/palette.tif"), palette.convert("RGB"))
    assert stored(tmp_path / "out/grey.jpg").shape == (90, 160)


def test_what_a_format_cannot_hold_is_named(tmp_path, capsys):
    cv2.imwrite(str(tmp_path / "a.png"), deep(4))
    assert enhance(tmp_path / "a.png", output=tmp_path / "b.jpg") == 0
    message = capsys.readouterr().err
    assert "alpha" in message
    assert "8 bits, not 16" in message


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_compare_shows_before_on_the_left_as_viewed(tmp_path, orientation):
    from PIL.ImageOps import exif_transpose

    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(rgb()).save(tmp_path / "a.png", exif=exif)
    enhance(tmp_path / "a.png", output=tmp_path / "b.png", compare=True)
    before, both = (np.asarray(exif_transpose(Image.open(tmp_path / name))) for name in ("a.png", "b.png"))
    left, right = np.hsplit(both, 2)
    assert np.array_equal(left, before)
    assert difference(right, before).mean() > 10


def huge_png():
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 40_000, 40_000, 8, 2, 0, 0, 0))
        + chunk(b"IDAT", b"x")
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.jpg", None, "no such file"),
        ("empty.jpg", lambda: b"", "empty"),
        ("text.png", lambda: b"hello", "not a readable photo"),
        ("cut.jpg", lambda: cv2.imencode(".jpg", dive())[1][:3000].tobytes(), "cut off"),
        ("cut.png", lambda: cv2.imencode(".png", dive())[1][:3000].tobytes(), "damaged"),
        ("huge.png", huge_png, "250 megapixels"),
        ("raw.CR2", lambda: b"II*\0", "RAW is not supported: develop it to 16-bit TIFF"),
        ("cut.ppm", lambda: cv2.imencode(".ppm", dive())[1][:3000].tobytes(), "cut off"),
        ("cut.webp", lambda: cv2.imencode(".webp", dive())[1][:3000].tobytes(), "damaged"),
        ("cut.tif", lambda: cv2.imencode(".tif", dive())[1][:3000].tobytes(), "damaged"),
        ("notes.txt", lambda: b"x", "not a kind of photo"),
        ("text.mp4", lambda: b"hello", "not a readable video"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, capsys, name, content, cause):
    if content:
        (tmp_path / name).write_bytes(content())
    assert enhance(tmp_path / name, output=tmp_path / "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line
    assert cause in line
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: Image.fromarray(rgb()).convert("CMYK").save(path), "CMYK"),
        (lambda path: tifffile.imwrite(path, np.float32(rgb()[..., 0])), "not supported"),
        (lambda path: tifffile.imwrite(path, np.stack([rgb()] * 2)), "several pictures"),
        (lambda path: tifffile.imwrite(path, deep(3), photometric="minisblack", planarconfig="contig"), "3 bands"),
        (lambda path: Image.fromarray(rgb()).convert("CMYK").save(path, "JPEG"), "CMYK"),
    ],
)
def test_unusual_pixels_are_refused_by_name(tmp_path, capsys, write, cause):
    write(source := tmp_path / "it's a {dive}.tif")
    assert enhance(source, output=None) == 1
    message, command = capsys.readouterr().err.split("Convert it with: ")
    assert cause in message
    assert str(source) in shlex.split(command)


@pytest.mark.parametrize("bits", [8, 10])
def test_heic_comes_out_upright_with_its_tags(tmp_path, capfd, bits):
    exif = Image.Exif()
    exif.update({271: "Apple", 274: 6, 0x8769: {0xA002: 160, 0xA003: 90}})
    write_heic(tmp_path / "a.heic", dive(), bits, quarter_turns=3, exif=exif.tobytes(), icc=ICC)
    assert read_tags(tmp_path / "a.heic", "Orientation", "ImageWidth") == {"Orientation": 6, "ImageWidth": 160}
    enhance_photo(tmp_path / "a.heic", tmp_path / "same.png", lambda frame: frame)
    same = stored(tmp_path / "same.png")
    assert same.itemsize == (1 if bits == 8 else 2)
    error = difference(same * (255 / np.iinfo(same.dtype).max), np.rot90(rgb(), 3))
    assert error.mean() < 4  # what 4:2:0 costs at this size
    assert error[0, :8].max() < 20  # freed memory is overwritten from its start
    outcome = enhance_photo(tmp_path / "a.heic", tmp_path / "b.jpg", Enhancer().still)
    assert outcome.notes == ([] if bits == 8 else ["JPEG holds 8 bits, not 16; PNG and TIFF hold both"])
    assert difference(stored(tmp_path / "b.jpg"), Enhancer()(np.rot90(dive(), 3))[..., ::-1]).mean() < 6
    wanted = {"Make": "Apple", "Orientation": 1, "ExifImageWidth": 90, "ProfileDescription": "sRGB built-in"}
    assert read_tags(tmp_path / "b.jpg", *wanted) == wanted
    (tmp_path / "cut.heic").write_bytes((tmp_path / "a.heic").read_bytes()[:-3000])
    with pytest.raises(P2uieError, match="damaged"):
        read_photo(tmp_path / "cut.heic")
    assert not capfd.readouterr().err


def test_heic_in_a_folder_becomes_jpeg(tmp_path):
    write_heic(tmp_path / "IMG_1.HEIC", dive())
    assert enhance(tmp_path, output=tmp_path / "out") == 0
    assert difference(stored(tmp_path / "out/IMG_1.HEIC.jpg"), rgb()).mean() > 10


@pytest.mark.parametrize("kind", ["jpg", "png", "tif", "bmp", "webp", "ppm"])
def test_pillows_size_guard_stays_on_and_does_not_limit_us(tmp_path, monkeypatch, kind):
    Image.fromarray(rgb()).save(source := tmp_path / f"a.{kind}")
    assert Image.MAX_IMAGE_PIXELS
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert enhance(source, output=tmp_path / f"b.{kind}") == 0
    with pytest.raises(Image.DecompressionBombError):
        Image.open(source)


def test_a_huge_file_is_refused_from_its_header(tmp_path):
    tifffile.imwrite(tmp_path / "mosaic.tif", shape=(20_000, 20_000), dtype="uint8")  # a sparse file
    tracemalloc.start()
    with pytest.raises(P2uieError, match="250 megapixels"):
        read_photo(tmp_path / "mosaic.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_libraries_say_nothing_of_harmless_quirks(tmp_path):
    (folder := tmp_path / "in").mkdir()
    image = Image.fromarray(rgb())
    image.save(folder / "exif.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0broken")
    image.save(folder / "profile.png", icc_profile=b"not a profile" * 20)
    (folder / "padded.jpg").write_bytes((folder / "exif.jpg").read_bytes()[:-2] + bytes(300) + b"\xff\xd9")
    ffmpeg("-i", folder / "exif.jpg", "-flags", "+ildct", "-pix_fmt", "rgb24", folder / "interlaced.png")
    tifffile.imwrite(folder / "tags.tif", rgb(), extratags=[(274, "H", 1, 99), (42113, "s", 0, "none")])
    assert not p2uie("enhance", folder, "-o", tmp_path / "out").stderr
    assert len(list(tmp_path.glob("out/[!.]*"))) == 5
