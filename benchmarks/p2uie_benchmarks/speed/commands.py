"""Whole commands on files, start-up included, alternating with a command that only decodes and re-encodes."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
import cv2

from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.workload import Usage, Workload, run_python
from p2uie_edge.io.files import DEMO_CLIP, kind_of
from p2uie_edge.io.sampling import all_frames
from p2uie_edge.io.video.pixels import planar
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.io.video.writer import VideoWriter

FULL_HD, TWELVE_MEGAPIXELS = (1920, 1080), (4000, 3000)


def _time_commands(workload: Workload, kind: str, source: Path, size: tuple[int, int], frames: int) -> Iterator[Row]:
    """Times are for the whole command, divided by its frames."""
    output = workload.scratch / "out" / f"{kind}{'.mp4' if kind == 'video' else source.suffix}"
    commands = [["p2uie_benchmarks.speed.plain", kind, output, source]]
    commands += [["p2uie_edge", "enhance", source, "-o", output, *subject.options()] for subject in workload.subjects]
    results: list[list[Usage]] = [[] for _ in commands]
    for _ in range(3 if workload.seconds else 1):
        for command, result in zip(commands, results, strict=True):
            output.parent.mkdir()
            result.append(run_python("-m", *command))
            shutil.rmtree(output.parent)
    names = ["decode and re-encode" if kind != "bag" else "copy", *(subject.model for subject in workload.subjects)]
    baseline, *ours = [
        row(kind, name, size, [run.seconds / frames for run in result], host_mb=result[-1].peak_mb, frames=frames)
        for name, result in zip(names, results, strict=True)
    ]
    yield from against(baseline, [entry | each.labels() for entry, each in zip(ours, workload.subjects, strict=True)])


def _count(workload: Workload, quick: int, each_second: int) -> int:
    return max(1, round(workload.seconds * each_second)) if workload.seconds else quick


def photo(workload: Workload) -> Iterator[Row]:
    cv2.imwrite(str(path := workload.scratch / "photo.jpg"), workload.frames(FULL_HD, 1)[0])
    run_python("-m", "p2uie_edge", "enhance", path, *workload.subjects[0].options())  # warms the caches
    yield from _time_commands(workload, "photo", path, FULL_HD, 1)


def folder(workload: Workload) -> Iterator[Row]:
    (path := workload.scratch / "photos").mkdir()
    count = _count(workload, 16, 20)
    photos = [cv2.imencode(".jpg", frame)[1] for frame in workload.frames(TWELVE_MEGAPIXELS, 2)]
    for index, data in zip(range(count), cycle(photos)):
        data.tofile(path / f"{index}.jpg")
    yield from _time_commands(workload, "folder", path, TWELVE_MEGAPIXELS, count)


def video(workload: Workload) -> Iterator[Row]:
    """The user's own video as it is, or else one at 1080p made from the footage."""
    path, tick = workload.footage, Fraction(1, 30)
    if kind_of(path) != "video" or path == DEMO_CLIP:
        frames = [planar(av.VideoFrame.from_ndarray(frame, "bgr24")) for frame in workload.frames(FULL_HD)]
        with av.open(str(path := workload.scratch / "video.mp4"), "w") as container:
            writer = VideoWriter(container, frames[0], 1 / tick, tick, {"preset": "ultrafast"})
            for index, frame in enumerate(islice(cycle(frames), _count(workload, 90, 30))):
                writer.write(Timed(frame, index * tick, tick))
            writer.flush()
    sizes = [sample.frame.size for sample in all_frames([path])]
    yield from _time_commands(workload, "video", path, sizes[0], len(sizes))


def bag(workload: Workload) -> Iterator[Row]:
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store, count, kind = get_typestore(Stores.ROS2_HUMBLE), _count(workload, 30, 30), "sensor_msgs/msg/Image"
    with Writer(path := workload.scratch / "bag", version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        topic = writer.add_connection("/image_raw", kind, typestore=store)
        for index, frame in zip(range(1, count + 1), cycle(workload.frames(FULL_HD))):
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(time := index * 33_333_333, 10**9))  # type: ignore[call-arg]
            header = store.types["std_msgs/msg/Header"](stamp, "camera")  # type: ignore[call-arg]
            image = store.types[kind](header, 1080, 1920, "bgr8", 0, 3 * 1920, frame.ravel())  # type: ignore[call-arg]
            writer.write(topic, time, store.serialize_cdr(image, kind))
    yield from _time_commands(workload, "bag", path, FULL_HD, count)
