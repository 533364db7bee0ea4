"""Frames sampled evenly from any footage, for calibrating, masking and adapting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from p2uie_edge.correction.frames import Frame
from p2uie_edge.errors import P2uieError
from p2uie_edge.media.files import check_readable, walk
from p2uie_edge.media.plan import kind_of


def footage_in(inputs: Sequence[Path]) -> list[Path]:
    found = []
    for source in inputs:
        if source.is_dir() and not kind_of(source):
            inside = [path for path in walk(source) if kind_of(path)]
            if not inside:
                raise P2uieError(f"{source}: no photos or videos in this folder")
            found += inside
        else:
            if not source.is_dir():
                check_readable(source)
            if not kind_of(source):
                raise P2uieError(f"{source}: not a kind of photo or video that is known by its extension")
            found.append(source)
    return found


def frames_of(path: Path, wanted: int | None = None) -> Iterator[tuple[int, float, Frame]]:
    """Index, seconds and frame: of all the frames in one file, or of about `wanted`, evenly spread."""
    if kind_of(path) == "photo":
        from p2uie_edge.media.photo import read_photo

        yield 0, 0.0, read_photo(path).frame
        return
    from p2uie_edge.media.video_frames import as_yuv
    from p2uie_edge.media.video_reader import VideoReader

    with closing(VideoReader(path)) as reader:
        step = max(1, (reader.expected_frames or 30 * wanted) // wanted) if wanted else 1
        for index, timed in enumerate(reader.frames()):
            if index % step == 0:
                yield index, float(timed.time), as_yuv(timed.frame)


def evenly(items: Sequence[object], count: int) -> list[int]:
    return sorted({int((i + 0.5) * len(items) / count) for i in range(count)})


def sample_images(inputs: Sequence[Path], count: int, size: tuple[int, int]) -> list[np.ndarray]:
    """At most `count` RGB uint8 images of `size`."""
    paths = footage_in(inputs)
    paths = [paths[i] for i in evenly(paths, count)]
    frames = (frame for path in paths for _, _, frame in frames_of(path, -(-count // len(paths))))
    images = [(frame.thumbnail(*size) * 255).round().astype(np.uint8) for frame in frames]
    return [images[i] for i in evenly(images, count)]
