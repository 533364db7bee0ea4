from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import difference, dive

from p2uie_edge import P2uieError
from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.io import ros_images

BGR = cv2.blur(dive(64, 48), (5, 5))


def image(pixels, encoding, padding=0, big=False, height=48):
    rows = (
        np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">" if big else "<"))
        .view(np.uint8)
        .reshape(len(pixels), -1)
    )
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    return SimpleNamespace(
        width=64, height=height, encoding=encoding, step=rows.shape[1], is_bigendian=big, data=rows.tobytes()
    )


def as_bgr(message):
    return ros_images.pixels_in(ros_images.decode(message), "bgr8")


@pytest.mark.parametrize(("padding", "big"), [(0, False), (3, False), (8, True)])
@pytest.mark.parametrize("encoding", ros_images.PLAIN)
def test_plain_encodings_come_back_as_they_came(encoding, padding, big):
    order, bits = ros_images.PLAIN[encoding]
    channels = dict(zip("bgr", cv2.split(BGR), strict=True)) | {"a": BGR[::-1, :, 0]}
    pixels = BGR[..., 1] if order == "mono" else np.dstack([channels[name] for name in order])
    pixels = pixels if bits == 8 else pixels.astype(np.uint16) * 256 + 100
    message = image(pixels, encoding, padding, big)
    out = ros_images.raw_fields(ros_images.decode(message))
    assert (out["encoding"], out["step"], out["data"].tobytes()) == (encoding, pixels[0].nbytes, pixels.tobytes())
    assert difference(as_bgr(message), BGR[..., [1, 1, 1]] if order == "mono" else BGR).max() <= 1


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer(pattern, bits):
    mosaic = np.empty((48, 64), np.uint8)
    for index, colour in enumerate(pattern):
        mosaic[index // 2 :: 2, index % 2 :: 2] = BGR[index // 2 :: 2, index % 2 :: 2, "bgr".index(colour)]
    message = image(mosaic if bits == 8 else mosaic.astype(np.uint16) * 257, f"bayer_{pattern}{bits}", 2)
    assert ros_images.raw_fields(ros_images.decode(message))["encoding"] == "bgr8"
    assert difference(as_bgr(message), BGR).mean() < 2


@pytest.mark.parametrize("encoding", ["yuv422", "uyvy", "yuv422_yuy2", "yuyv", "nv12", "nv21"])
def test_yuv(encoding):
    b, g, r = cv2.split(BGR / 255)
    y, u, v = (
        16 + 65.48 * r + 128.55 * g + 24.97 * b,
        128 - 37.8 * r - 74.2 * g + 112 * b,
        128 + 112 * r - 93.8 * g - 18.2 * b,
    )
    chroma = np.dstack([u, v][:: -1 if encoding == "nv21" else 1])[:, ::2].reshape(48, 64)
    layout = np.dstack([chroma, y] if encoding in ("yuv422", "uyvy") else [y, chroma])
    pixels = np.vstack([y, chroma[::2]]) if encoding.startswith("nv") else layout
    assert difference(as_bgr(image(pixels.round().astype(np.uint8), encoding, 4)), BGR).mean() < 2


@pytest.mark.parametrize(
    ("form", "encoding"),
    [("jpeg", "bgr8"), ("rgb8; jpeg compressed bgr8", "rgb8"), ("rgb8; jpeg compressed rgb8", "rgb8"), ("png", "bgr8")],
)
def test_compressed_both_ways(form, encoding):
    data = cv2.imencode(".png" if form == "png" else ".jpg", BGR[..., ::-1] if form.endswith("rgb8") else BGR)[1]
    picture = ros_images.decode(SimpleNamespace(format=form, data=data.tobytes()))
    out = ros_images.compressed_fields(picture)
    assert out["format"] == f"{encoding}; {'png' if form == 'png' else 'jpeg'} compressed bgr8"
    assert difference(cv2.imdecode(out["data"], cv2.IMREAD_COLOR), BGR).mean() < 2.5


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("encoding", ["mono16", "bayer_rggb16"])
def test_a_sensor_s_bits_become_eight_steadily_and_stay_as_they_are_in_sixteen(encoding, bits):
    depth, grey = BitDepth(), BGR[..., 1]
    for light in 1.0, 0.1:
        samples = (grey * light * (2**bits - 1) / 255).astype(np.uint16)
        (picture,) = ros_images.with_bits([ros_images.decode(image(samples, encoding))], depth)
        assert difference(ros_images.pixels_in(picture, "mono8"), grey * light).mean() < 1.5
        assert difference(ros_images.pixels_in(picture, "mono16"), samples).mean() < 2**bits / 200


def test_a_dark_bayer_frame_that_was_shifted_up_is_not_shifted_again():
    samples = np.random.default_rng(0).integers(0, 1000, (48, 64), np.uint16) << 2
    (picture,) = ros_images.with_bits([ros_images.decode(image(samples, "bayer_rggb16"))], BitDepth())
    assert picture.frame.bits == 16


def test_a_dark_eye_is_read_at_the_bright_eye_s_depth():
    pair = [ros_images.decode(image(BGR[..., 1].astype(np.uint16) * gain, "mono16")) for gain in (3, 15)]
    assert [picture.frame.bits for picture in ros_images.with_bits(pair, BitDepth())] == [12, 12]


def test_transparent_pixels_neither_steer_nor_change(enhancer):
    results = []
    for hidden in 0, 200:
        pixels = cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA)
        pixels[:, :24] = hidden, 0, hidden, 0
        picture = ros_images.decode(image(pixels, "bgra8"))
        results.append(ros_images.pixels_in(picture.showing(enhancer.still(picture.frame)), "bgra8"))
        assert np.array_equal(results[-1][:, :24], pixels[:, :24])
    assert np.array_equal(results[0][:, 24:], results[1][:, 24:])
    assert difference(results[0][:, 24:, :3], BGR[:, 24:]).mean() > 10


def test_a_jpeg_with_a_hole_is_a_bad_frame():
    data = cv2.imencode(".jpg", dive(320, 180))[1].tobytes()
    middle = len(data) // 2
    with pytest.raises(P2uieError, match="damaged"):
        ros_images.decode(SimpleNamespace(format="jpeg", data=data[:middle] + data[middle + 1400 :]))


def test_another_encoding_can_be_asked_for():
    out = ros_images.raw_fields(ros_images.decode(image(BGR[..., ::-1], "rgb8")), "mono8")
    assert out["data"].tobytes() == cv2.cvtColor(BGR, cv2.COLOR_BGR2GRAY).tobytes()


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (image(BGR[:40], "bgr8"), "cannot be held"),
        (image(BGR[..., 0], "bgr8"), "cannot be held"),
        (image(BGR, "bgr8", height=0), "empty"),
        (image(BGR, "32FC1"), "'32FC1' is not supported"),
        (SimpleNamespace(format="jpeg", data=cv2.imencode(".jpg", BGR)[1][:800].tobytes()), "cut off"),
        (SimpleNamespace(format="jpeg", data=b""), "not a readable"),
    ],
)
def test_bad_frames_are_named(message, cause):
    with pytest.raises(P2uieError, match=cause):
        ros_images.decode(message)


@pytest.mark.parametrize(("encoding", "kind"), [("bayer_rggb8", "png"), ("mono8", "tiff")])
def test_what_came_compressed_without_loss_stays_so(encoding, kind):
    data = cv2.imencode(f".{kind}", dive()[..., 1])[1].tobytes()
    picture = ros_images.decode(SimpleNamespace(format=f"{encoding}; {kind} compressed ", data=data))
    written = cv2.imdecode(ros_images.compressed_fields(picture)["data"], cv2.IMREAD_UNCHANGED)
    assert np.array_equal(written, picture.frame.pixels)
