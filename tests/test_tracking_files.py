"""The tracking picture through the command line and in stereo."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from bag_helpers import contents, record
from helpers import difference, dive, enhance, ffmpeg, p2uie, probe, read_frames
from PIL import Image, ImageCms
from rendered_dives import cruise, film

from p2uie_edge import Enhancer, P2uieError, Stereo
from p2uie_edge.io.files import DEMO_CLIP


def grey(frame):
    return cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "bmp", "webp"])
def test_a_photo_comes_out_grey_under_its_own_name_with_no_colour_profile(tmp_path, ending):
    source, profile = tmp_path / f"a.{ending}", ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(dive(320, 180)[..., ::-1]).save(source, icc_profile=profile, quality=98)
    assert enhance(source, output=None, purpose="tracking") == 0
    out = Image.open(tmp_path / f"a_tracking.{ending}")
    assert not out.info.get("icc_profile")
    assert difference(out.convert("L"), Enhancer(purpose="tracking")(cv2.imread(str(source)))).mean() < 2.5


def test_a_comparison_has_the_colour_photo_beside_it(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), dive())
    assert enhance(tmp_path / "a.png", output=tmp_path / "b.png", purpose="tracking", compare=True) == 0
    left, right = np.hsplit(cv2.imread(str(tmp_path / "b.png")), 2)
    assert np.array_equal(left, dive())
    assert np.array_equal(right, np.dstack([Enhancer(purpose="tracking")(dive())] * 3))


@pytest.mark.parametrize(
    "options", [[], ["-vf", "scale=out_range=pc", "-color_range", "pc"], ["-pix_fmt", "yuv420p10le"]]
)
def test_a_video_shows_what_python_gives(tmp_path, options):
    ffmpeg("-i", DEMO_CLIP, "-frames:v", 12, "-crf", 8, "-preset", "ultrafast", *options, tmp_path / "a.mp4")
    p2uie("enhance", tmp_path / "a.mp4", "--purpose", "tracking")
    enhancer, frames = Enhancer(purpose="tracking"), read_frames(tmp_path / "a_tracking.mp4")
    wanted = [enhancer(frame) for frame in read_frames(tmp_path / "a.mp4")]
    assert probe(tmp_path / "a_tracking.mp4")["streams"][0]["nb_frames"] == "12"
    assert np.ptp(frames[-1], axis=2).max() <= 3
    assert (
        difference(grey(frames[-1]), wanted[-1]).mean() < 5 < 20 < difference(wanted[-1], grey(dive(640, 360))).mean()
    )


def test_hlg_video_comes_out_grey(tmp_path):
    tags = "-color_trc", "arib-std-b67", "-color_primaries", "bt2020", "-colorspace", "bt2020nc"
    ffmpeg("-i", DEMO_CLIP, "-frames:v", 3, "-s", "160x90", "-pix_fmt", "yuv420p10le", *tags, tmp_path / "a.mp4")
    assert enhance(tmp_path / "a.mp4", output=tmp_path / "b.mp4", purpose="tracking") == 0
    before, after = (np.ptp(read_frames(tmp_path / name)[-1], axis=2).mean() for name in ("a.mp4", "b.mp4"))
    assert after < before / 4


@pytest.mark.parametrize("kind", ["mcap", "ros1"])
def test_a_bag_gains_the_nodes_topic_also_beside_the_colour_picture(tmp_path, kind):
    source = record(tmp_path / "dive", kind)
    assert enhance(source, output=source.with_stem("colour")) == 0
    assert enhance(source.with_stem("colour"), output=source.with_stem("both"), purpose="tracking") == 0
    topics, enhancer = contents(source.with_stem("both")), Enhancer(purpose="tracking")
    assert len(topics["/cam/enhanced/camera_info"][1]) == len(topics["/cam/enhanced/image"][1]) == 12
    for (*_, raw), (*_, new) in zip(
        topics["/cam/image_raw"][1], topics["/cam/enhanced/image_tracking"][1], strict=True
    ):
        assert (repr(new.header), new.encoding) == (repr(raw.header), "mono8")
        wanted = enhancer(raw.data.reshape(90, 160, 3), raw.header.stamp.sec + raw.header.stamp.nanosec * 1e-9)
        assert np.array_equal(new.data, wanted.ravel())


def test_each_eye_has_a_history_of_its_own():
    stereo, eyes = Stereo(Enhancer(purpose="tracking")), [film(cruise(5), seed) for seed in (1, 2)]
    singles = [Enhancer(purpose="tracking") for _ in eyes]
    for index, pair in enumerate(zip(*eyes, strict=True)):
        wanted = [single(frame, index / 20) for single, frame in zip(singles, pair, strict=True)]
        assert np.array_equal(stereo(*pair, index / 20), wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"purpose": "slam"}, "viewing or tracking"), ({"purpose": "tracking", "consistent": True}, "neither")],
)
def test_bad_options_are_named(tmp_path, options, message):
    with pytest.raises(P2uieError, match=message):
        enhance(DEMO_CLIP, output=tmp_path / "a.mp4", **options)


def test_loading_compiles_every_kernel_that_a_live_frame_needs():
    code = """
import cv2
from p2uie_edge import Enhancer
from p2uie_edge.failsafe import FailsafeEnhancer
from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.temporal import kernels

def compiled():
    return {name: len(getattr(kernel, "signatures", ())) for name, kernel in vars(kernels).items()}

failsafe, clip = FailsafeEnhancer(lambda: Enhancer(purpose="tracking")), cv2.VideoCapture(str(DEMO_CLIP))
failsafe.load_finished.wait()
before = compiled()
for size in (640, 360), (1280, 720), (1920, 1080):
    for _ in range(3):
        assert failsafe([cv2.resize(clip.read()[1], size)], None)[0].ndim == 2
assert compiled() == before, (compiled(), before)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
