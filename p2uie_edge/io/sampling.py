"""Frames sampled evenly from any footage, for calibrating, masking and adapting."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Frame
from p2uie_edge.io.files import check_readable, kind_of, walk

log = logging.getLogger(__name__)


def footage_in(inputs: Sequence[Path]) -> list[Path]:
    found = []
    for source in inputs:
        if source.is_dir() and not kind_of(source):
            inside = [path for path in walk(source) if kind_of(path)]
            if not inside:
                raise P2uieError(f"{source}: no photos, videos or bags in this folder")
            found += inside
        else:
            check_readable(source)
            if not kind_of(source):
                raise P2uieError(f"{source}: not a kind of photo, video or bag that is known by its extension")
            found.append(source)
    return found


def _bag_frames(path: Path, wanted: int | None, topic: str | None) -> Iterator[tuple[int, float, Frame]]:
    from p2uie_edge.io import ros_images
    from p2uie_edge.io.bags.bag import Bag
    from p2uie_edge.io.bags.cameras import choose_cameras

    with closing(Bag(path)) as bag:
        (camera,) = choose_cameras(bag, [topic] if topic else [])

        def messages() -> Iterator[Any]:
            return (m for storage in bag.storages.values() for m in bag.messages(storage) if m.topic.name == camera)

        step = max(1, sum(1 for _ in messages()) // wanted) if wanted else 1
        for index, message in enumerate(messages()):
            if index % step == 0:
                try:
                    yield index, message.time * 1e-9, ros_images.decode(bag.unpack(message)).frame
                except P2uieError as error:
                    log.warning("%s: frame %d is left out: %s", path, index, error)


def frames_of(path: Path, wanted: int | None = None, topic: str | None = None) -> Iterator[tuple[int, float, Frame]]:
    """Index, seconds and frame: of all the frames in one file, or of about `wanted`, evenly spread."""
    if kind_of(path) == "photo":
        from p2uie_edge.io.photo.reader import read_photo

        yield 0, 0.0, read_photo(path).frame
        return
    if kind_of(path) == "bag":
        yield from _bag_frames(path, wanted, topic)
        return
    from p2uie_edge.io.video.pixels import as_yuv
    from p2uie_edge.io.video.reader import VideoReader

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
