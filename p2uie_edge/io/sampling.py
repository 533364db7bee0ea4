"""Frames from any footage (photos, videos, bags and folders of them): all in order, or an even sample.

`topic` names the camera in a bag. Without it, a bag's only camera is taken.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from p2uie_edge.bit_depth import BitDepth
from p2uie_edge.errors import P2uieError
from p2uie_edge.frames import Frame, Packed
from p2uie_edge.io.files import footage_kind, kind_of, walk

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sample:
    path: Path  # the photo, video or bag
    index: int  # of the frame in that file
    time: float  # seconds; 0 for a photo
    frame: Frame  # in SDR, and at full range even if the camera put 10, 12 or 14 bits in 16


def footage_in(inputs: Sequence[Path]) -> list[Path]:
    """The photos, videos and bags among `inputs` and in their folders."""
    found = []
    for source in inputs:
        if source.is_dir() and not kind_of(source):
            inside = [path for path in walk(source) if kind_of(path)]
            if not inside:
                raise P2uieError(f"{source}: no photos, videos or bags in this folder")
            found += inside
        else:
            footage_kind(source)  # which refuses what cannot be read
            found.append(source)
    return found


def evenly(items: Sequence[object], count: int) -> list[int]:
    """The indices of at most `count` items, evenly spread."""
    return sorted({int((i + 0.5) * len(items) / count) for i in range(count)})


def all_frames(inputs: Sequence[Path], topic: str | None = None) -> Iterator[Sample]:
    """Every frame, in order. Each is decoded only when it is asked for."""
    for path in footage_in(inputs):
        yield from _samples(path, None, topic)


def sample_frames(inputs: Sequence[Path], count: int, topic: str | None = None) -> Iterator[Sample]:
    """About `count` frames, evenly spread. A photo gives one, and the videos and bags share the rest."""
    paths = footage_in(inputs)
    paths = [paths[i] for i in evenly(paths, count)]
    photos = sum(kind_of(path) == "photo" for path in paths)
    each = math.ceil((count - photos) / max(1, len(paths) - photos))
    for path in paths:
        yield from _samples(path, each, topic)


def sample_images(
    inputs: Sequence[Path], count: int, size: tuple[int, int], topic: str | None = None
) -> list[np.ndarray]:
    """At most `count` RGB uint8 images of `size`, evenly spread."""
    samples = sample_frames(inputs, count, topic)
    images = [(sample.frame.thumbnail(*size) * 255).round().astype(np.uint8) for sample in samples]
    return [images[i] for i in evenly(images, count)] if images else []


def full_range(frame: Frame, depth: BitDepth) -> Frame:
    """With 10, 12 or 14 bits shifted up to fill 16. Video is at full range as it is read."""
    return depth.expand(frame) if isinstance(frame, Packed) else frame


def _samples(path: Path, wanted: int | None, topic: str | None) -> Iterator[Sample]:
    """All the frames of one file, or about `wanted`. Each kind's libraries load only when that kind turns up."""
    kind, depth = kind_of(path), BitDepth()
    if kind == "photo":
        samples = _photo_samples(path)
    elif kind == "bag":
        samples = _bag_samples(path, wanted, topic)
    else:
        samples = _video_samples(path, wanted)
    for sample in samples:
        yield replace(sample, frame=full_range(sample.frame, depth))


def _photo_samples(path: Path) -> Iterator[Sample]:
    from p2uie_edge.io.photo.reader import read_photo

    yield Sample(path, 0, 0.0, read_photo(path).frame)


def _video_samples(path: Path, wanted: int | None) -> Iterator[Sample]:
    from p2uie_edge.io.video.reader import VideoReader
    from p2uie_edge.io.video.rgb import view_of

    with closing(VideoReader(path)) as reader:
        step = max(1, (reader.expected_frames or 30 * wanted) // wanted) if wanted else 1
        for index, timed in enumerate(reader.frames()):
            if index % step == 0:
                yield Sample(path, index, float(timed.time), view_of(timed.frame).frame)


def _bag_samples(path: Path, wanted: int | None, topic: str | None) -> Iterator[Sample]:
    from p2uie_edge.io.bags.bag import Bag
    from p2uie_edge.io.bags.camera_topic import CameraTopic
    from p2uie_edge.io.bags.cameras import choose_cameras

    with closing(Bag(path)) as bag:
        (name,) = choose_cameras(bag, [topic] if topic else [])
        step, camera, found = 1, CameraTopic(BitDepth()), False
        if wanted:
            step = max(1, (bag.counts[name] if bag.counts else sum(1 for _ in bag.messages(name))) // wanted)
        for index, source in camera.frames(bag.messages(name), step):
            found = True
            yield Sample(path, index, source.message.time * 1e-9, source.frame)
        cause = next(iter(camera.failures), bag.damage)
        if not found:
            raise P2uieError(f"{path}: no frame of {name} could be read" + (f" ({cause})" if cause else ""))
        if cause:
            log.warning("%s: some frames are left out (%s)", path, cause)
