import cv2
import numpy as np
from bag_helpers import FRAMES, record
from helpers import difference, dive, dive_frames

from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.sampling import all_frames, sample_frames, sample_images


def test_photos_give_one_frame_each_and_videos_share_the_rest(tmp_path):
    for name in "ab":
        cv2.imwrite(str(tmp_path / f"{name}.png"), dive())
    samples = list(sample_frames([tmp_path, DEMO_CLIP], 5))
    assert [sample.path.name for sample in samples[:3]] == ["a.png", "b.png", DEMO_CLIP.name]
    indices = [sample.index for sample in samples[2:]]
    assert len(indices) in (3, 4)
    assert indices[-1] >= len(dive_frames()) // 2


def test_a_topic_chooses_the_camera(tmp_path):
    source = record(tmp_path / "dive", "mcap", ["/left/image_raw", "/right/image_raw"])
    assert [sample.index for sample in all_frames([source], "/right/image_raw")] == list(range(FRAMES))
    assert len(sample_images([source], 5, (32, 18), "/left/image_raw")) == 5


def test_twelve_bits_are_sampled_at_full_range(tmp_path):
    noise = np.random.default_rng(0).integers(0, 16, (90, 160, 3), np.uint16)
    cv2.imwrite(str(tmp_path / "a.png"), dive().astype(np.uint16) * 16 + noise)
    (image,) = sample_images([tmp_path], 1, (160, 90))
    assert difference(image[..., ::-1], dive()).max() <= 1
