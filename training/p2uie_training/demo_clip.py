"""Renders the bundled demo clip: `python -m p2uie_training.demo_clip`.

The photo and its disparity are the Middlebury 2014 motorcycle (Scharstein et al.), as scikit-image ships them.
"""

from __future__ import annotations

import math
from fractions import Fraction

import av
import cv2
import numpy as np
import torch
from skimage.data import stereo_motorcycle

from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.video.pixels import planar
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.io.video.writer import VideoWriter
from p2uie_training.data.tensors import rgb
from p2uie_training.data.water import underwater
from p2uie_training.lite.dive import white_balance

WIDTH, HEIGHT, FRAMES, RATE = 640, 360, 90, Fraction(30)
FOCAL_TIMES_BASELINE, DISPARITY_OFFSET = 994.978 * 0.193, 31.086  # the scene's calibration, in metres and pixels


def main() -> None:
    photo, _, disparity = stereo_motorcycle()
    holes = ~np.isfinite(disparity)
    disparity = cv2.inpaint(np.where(holes, 0, disparity).astype(np.float32), holes.astype(np.uint8), 3, cv2.INPAINT_NS)
    distance = torch.from_numpy(FOCAL_TIMES_BASELINE / (disparity + DISPARITY_OFFSET))[None, None]
    clean = white_balance(torch.from_numpy(photo).permute(2, 0, 1)[None] / 255)
    nrer, veil = rgb(0.72, 0.88, 0.86), rgb(0.03, 0.42, 0.46)
    noise, writer = np.random.default_rng(0), None
    with av.open(str(DEMO_CLIP), "w") as container:
        for index in range(FRAMES):
            along = index / FRAMES
            seen = underwater(1.3 * clean, nrer, torch.tensor(1.0), distance * (1.4 - 0.5 * along), veil)
            centre = 370 + 25 * math.sin(5 * along), 235 + 20 * along
            camera = cv2.getRotationMatrix2D(centre, 2 * math.sin(4 * along), 0.98 + 0.25 * along)
            camera[:, 2] += np.array([WIDTH, HEIGHT]) / 2 - centre
            view = cv2.warpAffine(seen[0].permute(1, 2, 0).numpy(), camera, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC)
            pixels = (255 * view + noise.normal(0.5, 1, view.shape)).clip(0, 255).astype(np.uint8)
            frame = planar(av.VideoFrame.from_ndarray(pixels, "rgb24"))
            writer = writer or VideoWriter(container, frame, RATE, 1 / RATE, {"preset": "veryslow", "crf": "19"})
            writer.write(Timed(frame, index / RATE, 1 / RATE))
        if writer:
            writer.flush()


if __name__ == "__main__":
    main()
