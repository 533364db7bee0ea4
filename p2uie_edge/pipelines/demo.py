"""The demo: a synthetic dive under lamps, raw beside both pictures."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np

from p2uie_edge.enhancer import Enhancer
from p2uie_edge.io.files import DEMO_CLIP
from p2uie_edge.io.video.pixels import as_bgr, planar
from p2uie_edge.io.video.reader import VideoReader
from p2uie_edge.io.video.tracks import open_output
from p2uie_edge.io.video.writer import VideoWriter
from p2uie_edge.pipelines.outcome import Progress

LAMP_LIT_CLIP = DEMO_CLIP.with_name("lamp_lit_dive.mp4")
CAPTIONS = "Raw: a synthetic dive", "Viewing: the colour picture", "Tracking: the picture for SLAM"
CAPTION_HEIGHT, BAR_LEVEL = 44, 24


def _captioned(picture: np.ndarray, caption: str) -> np.ndarray:
    bar = np.full((CAPTION_HEIGHT, picture.shape[1], 3), BAR_LEVEL, np.uint8)
    cv2.putText(bar, caption, (14, 30), cv2.FONT_HERSHEY_DUPLEX, 0.8, (240, 240, 240), 1, cv2.LINE_AA)
    return np.vstack([bar, picture])


def three_pictures(raw: np.ndarray, seconds: float, viewing: Enhancer, tracking: Enhancer) -> np.ndarray:
    """The next BGR frame beside what each Enhancer makes of it."""
    pictures = raw, viewing(raw, seconds), cv2.cvtColor(tracking(raw, seconds), cv2.COLOR_GRAY2BGR)
    return np.hstack([_captioned(picture, caption) for picture, caption in zip(pictures, CAPTIONS, strict=True)])


def write_demo(output: Path, viewing: Enhancer, progress: Progress) -> None:
    with (
        closing(VideoReader(LAMP_LIT_CLIP)) as reader,
        Enhancer(purpose="tracking") as tracking,
        open_output(output, {}) as container,
    ):
        camera, writer = reader.cameras[reader.stream.index], None
        for count, timed in enumerate(reader.frames(), 1):
            pictures = three_pictures(as_bgr(timed.frame), float(timed.time), viewing, tracking)
            frame = planar(av.VideoFrame.from_ndarray(pictures, "bgr24"))
            writer = writer or VideoWriter(container, frame, camera.rate, camera.tick)
            writer.write(replace(timed, frame=frame))
            progress(count, reader.expected_frames)
        if writer:
            writer.flush()
