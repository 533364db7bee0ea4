"""What a photo holds besides its pixels is kept or named, and no tag is left false. exiftool is the reader."""

import io
import struct

import numpy as np
import pytest
import tifffile
from helpers import difference, enhance, tool
from photo_helpers import ICC, deep, read_tags, rgb, stored, write_tags
from PIL import Image, PngImagePlugin

from p2uie_edge.io.files import DEMO_CLIP

GEOTIFF = [
    (33550, "d", 3, (0.01, 0.01, 0)),
    (33922, "d", 6, (0, 0, 0, 500_000, 4_000_000, 0)),
    (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633)),
]


@pytest.fixture
def convert(capsys):
    def run(source, name, **options):
        output = source.with_name(name)
        assert enhance(source, output=output, **options) == 0
        return output, capsys.readouterr().err

    return run


@pytest.mark.parametrize("target", ["jpg", "tif"])
@pytest.mark.parametrize("kind", ["jpg", "tif", "big-endian.tif"])
def test_iptc_and_accented_text_survive(tmp_path, convert, kind, target):
    source = tmp_path / f"a.{kind}"
    if kind == "big-endian.tif":
        tifffile.imwrite(source, deep(3), byteorder=">")
    else:
        Image.fromarray(rgb()).save(source)
    write_tags(source, "-IPTC:Keywords=transect4", "-IPTC:Caption-Abstract=reef", "-Artist=Søren", "-LensModel=Ø8")
    output, notes = convert(source, f"b.{target}")
    wanted = {"Keywords": "transect4", "Caption-Abstract": "reef", "Artist": "Søren", "LensModel": "Ø8"}
    assert read_tags(output, *wanted, "Warning") == wanted
    assert "not kept" not in notes
    assert "not kept in the PNG: IPTC\n" in convert(source, "c.png")[1]


@pytest.mark.parametrize("target", ["png", "tif", "webp"])
def test_maker_notes_stay_readable_in_another_format(tmp_path, convert, target):
    # Olympus's older notes, like many, count their offsets from the start of the EXIF block.
    def exif(note):
        tags = Image.Exif()
        tags.update({271: "OLYMPUS", 0x8769: {0x927C: note}})
        return tags.tobytes()

    def note(offset):
        return b"OLYMP\0\1\0" + struct.pack(">HHHIII", 1, 0x0404, 2, 8, offset + 26, 0) + b"SN12345\0"

    Image.fromarray(rgb()).save(source := tmp_path / "a.jpg", exif=exif(note(exif(note(0)).index(b"OLYMP\0") - 6)))
    output, notes = convert(source, f"b.{target}")
    assert read_tags(output, "SerialNumber") == read_tags(source, "SerialNumber") == {"SerialNumber": "SN12345"}
    assert not notes


def test_tags_too_large_for_a_jpeg_are_split_or_named(tmp_path, convert):
    large = [(37724, "B", 70_000, bytes(70_000)), (65000, "B", 70_000, bytes(70_000)), (271, "s", 0, "Canon")]
    tifffile.imwrite(source := tmp_path / "a.tif", rgb(), extratags=large, iccprofile=ICC + bytes(70_000))
    write_tags(source, "-XMP:Description=" + "a" * 70_000)
    output, notes = convert(source, "b.jpg")
    wanted = {"Make": "Canon", "Description": "a" * 70_000}
    assert read_tags(output, *wanted) == wanted
    assert Image.open(output).info["icc_profile"] == ICC + bytes(70_000)
    assert notes.endswith("not kept in the JPEG: Photoshop's layers; the tag 65000\n")
    assert read_tags(convert(output, "c.png")[0], *wanted) == wanted


def test_a_motion_photo_keeps_its_video_or_stops_claiming_one(tmp_path, convert):
    Image.fromarray(rgb()).save(source := tmp_path / "a.jpg")
    video = DEMO_CLIP.read_bytes()
    write_tags(source, "-XMP-GCamera:MicroVideo=1", f"-XMP-GCamera:MicroVideoOffset={len(video)}", "-XMP:Title=reef")
    source.write_bytes(source.read_bytes() + video)
    output, notes = convert(source, "b.jpg")
    assert output.read_bytes()[-read_tags(output, "MicroVideoOffset")["MicroVideoOffset"] :] == video
    assert "copied without enhancement: the motion photo's video" in notes
    for name, options in ("c.png", {}), ("d.jpg", {"compare": True}):
        output, notes = convert(source, name, **options)
        assert read_tags(output, "XMP-GCamera:all", "Title") == {"Title": "reef"}
        assert "not kept" in notes
        assert "the motion photo's video" in notes


def test_appended_pictures_are_still_found_by_their_index(tmp_path, convert):
    image = Image.fromarray(rgb())
    image.save(source := tmp_path / "a.jpg", "MPO", save_all=True, append_images=[image.convert("L").reduce(2)])
    output, notes = convert(source, "b.jpg")
    second = tool("exiftool", "-b", "-MPImage2", output)
    assert second == tool("exiftool", "-b", "-MPImage2", source)
    assert Image.open(io.BytesIO(second)).size == (80, 45)
    assert "copied without enhancement: the appended pictures" in notes
    assert "not kept in the TIFF: the appended pictures" in convert(source, "c.tif")[1]


def test_png_text_is_kept_in_png_and_named_elsewhere(tmp_path, convert):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Depth", "31 m", zip=True)
    chunks.add(b"sBIT", b"\5\6\5")
    Image.fromarray(rgb()).save(source := tmp_path / "a.png", pnginfo=chunks)
    output, notes = convert(source, "b.png")
    assert (read_tags(output, "Depth", "SignificantBits"), notes) == ({"Depth": "31 m"}, "")
    assert "not kept in the JPEG: the text 'Depth'" in convert(source, "c.jpg")[1]


def test_a_format_without_tags_names_each_kind(tmp_path, convert):
    Image.fromarray(rgb()).save(source := tmp_path / "a.jpg", icc_profile=ICC, comment="dive 3")
    write_tags(source, "-Make=Canon", "-GPSLatitude=12.5", "-XMP:Title=reef")
    notes = convert(source, "b.bmp")[1]
    assert all(name in notes for name in ("EXIF", "GPS", "XMP", "ICC", "comment"))


def test_a_geotiff_keeps_its_position_and_drops_its_statistics(tmp_path, convert):
    items = '<Item name="STATISTICS_MEAN" sample="0">31</Item><Item name="SITE">reef</Item>'
    gdal = (42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")
    tifffile.imwrite(source := tmp_path / "a.tif", rgb(), extratags=[*GEOTIFF, gdal])
    output, notes = convert(source, "b.tif")
    names = "PixelScale", "ModelTiePoint", "ProjectedCSType"
    assert read_tags(output, *names) == read_tags(source, *names)
    assert (len(read_tags(output, *names)), notes) == (3, "")
    assert [word in read_tags(output, "GDALMetadata")["GDALMetadata"] for word in ("SITE", "MEAN")] == [True, False]
    for name, options in ("c.jpg", {}), ("d.tif", {"compare": True}):
        output, notes = convert(source, name, **options)
        assert not read_tags(output, *names)
        assert "the GeoTIFF position" in notes


@pytest.mark.parametrize("layout", ["pages", "unflagged pages", "subdirectories", "preview first"])
def test_overviews_are_made_again_from_the_result(tmp_path, convert, layout):
    with tifffile.TiffWriter(source := tmp_path / "a.tif") as file:
        if layout == "preview first":
            file.write(rgb()[::2, ::2], subfiletype=1)
        file.write(rgb(), tile=(32, 32), subifds=1 if layout == "subdirectories" else 0)
        if layout != "preview first":
            file.write(rgb()[::2, ::2], subfiletype=0 if layout == "unflagged pages" else 1)
    output, notes = convert(source, "b.tif")
    image = Image.open(output)
    whole = image.copy()
    image.seek(1)
    assert (whole.size, image.tag_v2[254], notes) == ((160, 90), 1, "")
    assert difference(image, whole.reduce(2)).max() <= 1 < difference(whole, rgb()).mean()
    assert "the overviews" in convert(source, "c.png")[1]


def test_a_band_that_is_not_alpha_stays_a_band(tmp_path, convert):
    band = np.zeros((90, 160), np.uint8)
    band[:, 80:] = 200
    tifffile.imwrite(source := tmp_path / "a.tif", np.dstack([rgb(), band]), extrasamples=["unspecified"])
    output, notes = convert(source, "b.tif")
    assert (read_tags(output, "ExtraSamples"), notes) == ({"ExtraSamples": 0}, "")
    assert np.array_equal(stored(output)[..., 3], band)
    plain, notes = convert(source, "c.png")
    assert np.array_equal(stored(plain), stored(output)[..., :3])
    assert difference(stored(plain), rgb())[:, :80].mean() > 10
    assert "extra bands" in notes


def test_a_comparison_states_its_own_size(tmp_path, convert):
    Image.fromarray(rgb()).save(source := tmp_path / "a.jpg")
    write_tags(source, "-ExifImageWidth=160")
    assert read_tags(convert(source, "b.jpg", compare=True)[0], "ExifImageWidth") == {"ExifImageWidth": 320}


@pytest.mark.parametrize("options", [{"compare": True}, {"purpose": "tracking"}], ids=str)
@pytest.mark.parametrize("ending", ["jpg", "png"])
def test_comparisons_and_tracking_pictures_keep_the_tags_that_still_hold(tmp_path, convert, ending, options):
    Image.fromarray(rgb()).save(source := tmp_path / f"a.{ending}", icc_profile=ICC, dpi=(300, 300))
    write_tags(source, "-Comment=dive 3", "-EXIF:Make=Canon", "-XMP:Title=reef", "-PNG:Gamma=1")
    output, notes = convert(source, f"b.{ending}", **options)
    names = "Comment", "Make", "Title", "Gamma", "JFIF:XResolution", "PixelsPerUnitX", "Validate"
    assert read_tags(output, *names) == read_tags(source, *names)
    if "compare" in options:
        assert (Image.open(output).info["icc_profile"], notes) == (ICC, "")
    else:
        assert notes.endswith("G: the ICC profile\n")


def test_a_grey_png_has_no_rgb_background(tmp_path, convert):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"bKGD", b"\0\xff" * 3)
    Image.fromarray(rgb()).save(source := tmp_path / "a.png", pnginfo=chunks)
    assert read_tags(convert(source, "b.png")[0], "BackgroundColor") == {"BackgroundColor": "255 255 255"}
    output, notes = convert(source, "c.png", purpose="tracking")
    assert not read_tags(output, "BackgroundColor")
    assert "bKGD" in notes
