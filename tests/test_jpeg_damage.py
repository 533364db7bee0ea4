"""Damage in a JPEG is reported, and the quirks of real cameras are not."""

import cv2
import numpy as np
import pytest
from helpers import dive, enhance
from photo_helpers import stored

from p2uie_edge.io.photo.jpeg import decode_jpeg, jpeg_damage

CODINGS = {
    "baseline": [],
    "progressive": [cv2.IMWRITE_JPEG_PROGRESSIVE, 1],
    "restart markers": [cv2.IMWRITE_JPEG_RST_INTERVAL, 20],
}


def jpeg(coding="baseline"):
    return cv2.imencode(".jpg", dive(320, 180), CODINGS[coding])[1].tobytes()


def overwritten(data, filling):
    at = len(data) * 2 // 5
    return data[:at] + filling + data[at + 2048 :]


def before(data, marker, extra):
    return data.replace(marker, extra + marker, 1)


def without_huffman_tables(data):
    return data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :]


QUIRKS = {
    "zeros before the end marker": lambda data: data[:-2] + bytes(700) + data[-2:],
    "a few bytes before the end marker": lambda data: data[:-2] + b"stray" + data[-2:],
    "bytes between segments": lambda data: before(data, b"\xff\xdb", b"stray"),
    "bytes before a restart marker": lambda data: before(data, b"\xff\xd1", bytes(8)),
    "no end marker": lambda data: data[:-2],
    "bytes after the end marker": lambda data: data + b"trailer",
    "an unknown JFIF version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\7"),
    "zeros in the scan's header": lambda data: data.replace(b"\x11\0\x3f\0", b"\x11\0\0\0", 1),
    "no Huffman tables, as in MJPEG": without_huffman_tables,
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_quirk_is_not_damage_and_hides_none(quirk):
    clean = jpeg("restart markers" if "restart" in quirk else "baseline")
    odd = QUIRKS[quirk](clean)
    assert odd != clean
    pixels, damage = decode_jpeg(odd, grey=False)
    assert damage == jpeg_damage(odd) == ""
    assert np.array_equal(pixels, decode_jpeg(clean, grey=False)[0])
    assert jpeg_damage(overwritten(odd, bytes(2048)))


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("filling", [bytes(2048), b"\xff" * 2048, np.random.default_rng(0).bytes(2048), b""], ids=len)
def test_overwritten_and_missing_bytes_are_damage(coding, filling):
    assert not jpeg_damage(jpeg(coding))
    assert jpeg_damage(overwritten(jpeg(coding), filling))


@pytest.mark.parametrize("data", [b"", b"text", b"\xff\xd8\xff\xd9"])
def test_no_picture_is_damage(data):
    assert jpeg_damage(data)


def test_a_damaged_photo_is_written_and_reported(tmp_path, capsys):
    (tmp_path / "a.jpg").write_bytes(overwritten(jpeg(), bytes(2048)))
    assert enhance(tmp_path / "a.jpg", output=tmp_path / "b.jpg") == 1
    assert "a.jpg: part of the picture is damaged" in capsys.readouterr().err
    assert stored(tmp_path / "b.jpg").shape == (180, 320, 3)
