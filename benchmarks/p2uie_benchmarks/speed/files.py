"""Whole commands on files, start-up included, taking turns with a command that only decodes and re-encodes."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
import cv2

from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.setup import Setup, run_python
from p2uie_edge.io.files import DEMO_CLIP, kind_of
from p2uie_edge.io.sampling import frames_of
from p2uie_edge.io.video.pixels import planar
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.io.video.writer import VideoWriter

FULL_HD, TWELVE_MEGAPIXELS = (1920, 1080), (4000, 3000)


def _commands(setup: Setup, kind: str, source: Path, size: tuple[int, int], frames: int) -> Iterator[Row]:
    """Times are for the whole command, divided by its frames."""
    output = setup.scratch / "out" / f"{kind}{'.mp4' if kind == 'video' else source.suffix}"
    commands = [["p2uie_benchmarks.speed.plain", kind, source, output]]
    commands += [["p2uie_edge", "enhance", source, "-o", output, *subject.options()] for subject in setup.subjects]
    results: list[list[tuple[float, float | None]]] = [[] for _ in commands]
    for _ in range(3 if setup.seconds else 1):
        for command, result in zip(commands, results, strict=True):
            output.parent.mkdir()
            result.append(run_python("-m", *command))
            shutil.rmtree(output.parent)
    names = ["decode and re-encode" if kind != "bag" else "copy", *(subject.model for subject in setup.subjects)]
    rows = [
        row(kind, name, size, [seconds / frames for seconds, _ in result], host_mb=result[-1][1], frames=frames)
        for name, result in zip(names, results, strict=True)
    ]
    yield from against(
        rows[0], [entry | subject.labels() for entry, subject in zip(rows[1:], setup.subjects, strict=True)]
    )


def _count(setup: Setup, quick: int, each_second: int) -> int:
    return max(1, round(setup.seconds * each_second)) if setup.seconds else quick


def photo(setup: Setup) -> Iterator[Row]:
    cv2.imwrite(str(path := setup.scratch / "photo.jpg"), setup.frames(FULL_HD, 1)[0])
    run_python("-m", "p2uie_edge", "enhance", path, *setup.subjects[0].options())  # warms the caches
    yield from _commands(setup, "photo", path, FULL_HD, 1)


def folder(setup: Setup) -> Iterator[Row]:
    (path := setup.scratch / "photos").mkdir()
    count, photos = (
        _count(setup, 16, 20),
        [cv2.imencode(".jpg", frame)[1] for frame in setup.frames(TWELVE_MEGAPIXELS, 2)],
    )
    for index, data in zip(range(count), cycle(photos)):
        data.tofile(path / f"{index}.jpg")
    yield from _commands(setup, "folder", path, TWELVE_MEGAPIXELS, count)


def video(setup: Setup) -> Iterator[Row]:
    """The user's own video as it is, or else one at 1080p made from the footage."""
    path, tick = setup.footage, Fraction(1, 30)
    if kind_of(path) != "video" or path == DEMO_CLIP:
        frames = [planar(av.VideoFrame.from_ndarray(frame, "bgr24")) for frame in setup.frames(FULL_HD)]
        with av.open(str(path := setup.scratch / "video.mp4"), "w") as container:
            writer = VideoWriter(container, frames[0], 1 / tick, tick, {"preset": "ultrafast"})
            for index, frame in enumerate(islice(cycle(frames), _count(setup, 90, 30))):
                writer.write(Timed(frame, index * tick, tick))
            writer.flush()
    sizes = [frame.size for _, _, frame in frames_of(path)]
    yield from _commands(setup, "video", path, sizes[0], len(sizes))


def bag(setup: Setup) -> Iterator[Row]:
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store, count, kind = get_typestore(Stores.ROS2_HUMBLE), _count(setup, 30, 30), "sensor_msgs/msg/Image"
    with Writer(path := setup.scratch / "bag", version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        topic = writer.add_connection("/image_raw", kind, typestore=store)
        for index, frame in zip(range(1, count + 1), cycle(setup.frames(FULL_HD))):
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(time := index * 33_333_333, 10**9))  # type: ignore[call-arg]
            header = store.types["std_msgs/msg/Header"](stamp, "camera")  # type: ignore[call-arg]
            image = store.types[kind](header, 1080, 1920, "bgr8", 0, 3 * 1920, frame.ravel())  # type: ignore[call-arg]
            writer.write(topic, time, store.serialize_cdr(image, kind))
    yield from _commands(setup, "bag", path, FULL_HD, count)
