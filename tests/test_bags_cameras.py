"""Choosing a bag's camera, reading its bit depth, and pairing two."""

import shutil

import cv2
import numpy as np
import pytest
from bag_helpers import START, contents, pictures, record_images, run
from helpers import difference, dive
from rosbags import rosbag2

from p2uie_edge import Enhancer
from p2uie_edge.pipelines.bag import BagOptions, enhance_bag

PERIOD = 33_333_333
LEFT, RIGHT = "/left/image_raw", "/right/image_raw"


def pixels(encoding):
    grey = dive()[..., 1]
    made = {"bgr8": dive(), "mono8": grey, "32FC1": grey.astype(np.float32)}
    return made.get(encoding, grey.astype(np.uint16) * 20)


@pytest.mark.parametrize(
    ("topics", "chosen"),
    [
        ({"/depth_camera/color/image_raw": "bgr8", "/sonar/image": "mono8"}, "/depth_camera/color"),
        ({"/oak/rgb/image_raw": "bgr8", "/oak/stereo/image_raw": "16UC1", "/range/image": "32FC1"}, "/oak/rgb"),
        ({"/cam/image_raw": "bgr8", "/cam/depth/image_raw": "mono16"}, "/cam"),
        ({"/depth_camera/infra/image_raw": "mono8"}, "/depth_camera/infra"),
        ({"/oak/stereo/image_raw": "16UC1"}, None),
        ({"/cam/depth/image_raw": "mono16"}, None),
        ({"/front/image_raw": "bgr8", "/fls/image": "mono8"}, None),
        ({"/depth/infra/image_raw": "mono8", "/fls/image": "mono8"}, None),
    ],
)
def test_the_camera_is_chosen_by_encoding_and_listed_in_doubt(tmp_path, capsys, topics, chosen):
    source = record_images(tmp_path / "dive", [(name, START, pixels(kind), kind) for name, kind in topics.items()])
    if chosen:
        assert set(contents(run(source))) == {*topics, f"{chosen}/enhanced/image"}
    else:
        assert not run(source, 1).exists()
        error = capsys.readouterr().err
        assert all(f"--topic {name}" in error and kind in error for name, kind in topics.items())


def test_16uc1_is_enhanced_when_asked_for(tmp_path):
    source = record_images(tmp_path / "dive", [("/cam/image_raw", START, pixels("16UC1"), "16UC1")])
    assert "/cam/enhanced/image" in contents(run(source, topic=["cam/image_raw"]))


def test_a_plugins_packets_are_refused_with_the_command_that_converts_them(tmp_path, capsys):
    with rosbag2.Writer(tmp_path / "dive", version=8) as writer:
        kind = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
        writer.write(writer.add_connection("/cam/ffmpeg", kind, msgdef="uint8[] data", rihs01="RIHS01_0"), 1, b"\0\1")
    run(tmp_path / "dive", 1)
    assert "republish ffmpeg raw --ros-args -r in/ffmpeg:=/cam/ffmpeg" in capsys.readouterr().err


def sensor(encoding, bits, light):
    """Noisy samples of `bits` bits, in a scene lit to `light`."""
    scene = dive() / 255 * light
    plane = scene[..., 1].copy()
    if encoding == "bayer_rggb16":
        plane[::2, ::2], plane[1::2, 1::2] = scene[::2, ::2, 2], scene[1::2, 1::2, 0]
    return (plane * (2**bits - 4)).astype(np.uint16) + np.random.default_rng(0).integers(0, 4, plane.shape, np.uint16)


@pytest.mark.parametrize(
    ("encoding", "bits"), [("mono16", 10), ("mono16", 12), ("bayer_rggb16", 12), ("bayer_rggb16", 14)]
)
def test_few_bits_look_like_sixteen_even_when_the_dive_starts_dark(tmp_path, encoding, bits):
    results = []
    for shift in 0, 16 - bits:
        frames = [sensor(encoding, bits, 0.2 if index < 5 else 1) << shift for index in range(12)]
        images = [("/cam/image_raw", START + index * PERIOD, frame, encoding) for index, frame in enumerate(frames)]
        (tmp_path / str(shift)).mkdir()
        output = run(record_images(tmp_path / f"{shift}/dive", images))
        results.append(np.array(pictures(contents(output)["/cam/enhanced/image"])))
    white = np.iinfo(results[0].dtype).max
    assert results[0][-1].mean() > 0.2 * white
    assert difference(*results).mean(axis=(1, 2, 3)).max() < white / 255


def test_a_dark_bayer_dive_that_was_shifted_up_is_not_shifted_again(tmp_path):
    images = [("/cam/image_raw", START, sensor("bayer_rggb16", 12, 0.2) << 4, "bayer_rggb16")]
    (result,) = pictures(contents(run(record_images(tmp_path / "dive", images), strength=0))["/cam/enhanced/image"])
    assert difference(result, dive() * 0.2).mean() < 2


@pytest.mark.parametrize(("bits", "brightness"), [(None, 1), (14, 0.25)])
def test_stated_bits_win(tmp_path, bits, brightness):
    source = record_images(
        tmp_path / "dive", [("/cam/image_raw", START, sensor("bayer_rggb16", 12, 1), "bayer_rggb16")]
    )
    enhance_bag(source, tmp_path / "out", lambda: Enhancer(strength=0), BagOptions(bits=bits), lambda *_: None)
    (result,) = pictures(contents(tmp_path / "out")["/cam/enhanced/image"])
    assert result.mean() == pytest.approx(dive().mean() * brightness, abs=1)


def rig(offset, missing=()):
    scene = cv2.resize(dive(), (200, 90))
    left, right = scene[:, 10:170], (scene[:, 18:178] * 0.85).astype(np.uint8)
    for index in range(12):
        yield LEFT, START + index * PERIOD, left, "bgr8"
        if index not in missing:
            yield RIGHT, START + index * PERIOD + offset, right, "bgr8"


def test_free_running_cameras_are_paired_across_split_files(tmp_path, capsys):
    synchronised = contents(run(record_images(tmp_path / "same", rig(0)), topic=[LEFT, RIGHT], stereo=True))
    (source := tmp_path / "late/dive").mkdir(parents=True)
    images = list(rig(15_000_000))
    for part, (start, end) in enumerate([(0, 1), (1, 11), (11, 23), (23, 24)]):  # each split parts a pair
        (file,) = record_images(tmp_path / f"part{part}", images[start:end]).glob("*.mcap")
        shutil.move(file, source / f"dive_{part}.mcap")
    free = contents(run(source, topic=[LEFT, RIGHT], stereo=True))
    notes = capsys.readouterr().out
    assert "stereo pairs: 12, with an offset of +15.0 ms" in notes
    assert "unpaired" not in notes
    for eye in "/left/enhanced/image", "/right/enhanced/image":
        assert np.array_equal(pictures(free[eye]), pictures(synchronised[eye]))


def test_unpaired_frames_are_enhanced_and_counted(tmp_path, capsys):
    after = contents(run(record_images(tmp_path / "dive", rig(15_000_000, [7, 11])), topic=[LEFT, RIGHT], stereo=True))
    assert f"unpaired frames of {LEFT}, enhanced alone: 2" in capsys.readouterr().out
    assert [len(after[f"/{eye}/enhanced/image"][1]) for eye in ("left", "right")] == [12, 10]
