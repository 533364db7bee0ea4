"""Whole commands on files, start-up included, alternating with a command that only decodes and re-encodes."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np

from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.workload import FULL_HD, Usage, Workload, run_python
from p2uie_edge.io.files import DEMO_CLIP, kind_of
from p2uie_edge.io.sampling import all_frames
from p2uie_edge.io.video.reader import Timed
from p2uie_edge.io.video.writer import VideoWriter

TWELVE_MEGAPIXELS = 4000, 3000


def _columns(runs: list[Usage], frames: int) -> Row:
    cpu_ms = 1e3 * sum(run.cpu_seconds for run in runs) / (len(runs) * frames)
    return {"cpu_ms": round(cpu_ms, 3), "host_mb": max(run.peak_mb for run in runs), "frames": frames}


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
        row(kind, name, size, [run.seconds / frames for run in result], **_columns(result, frames))
        for name, result in zip(names, results, strict=True)
    ]
    yield from against(baseline, [entry | each.labels() for entry, each in zip(ours, workload.subjects, strict=True)])


def _count(workload: Workload, quick: int, each_second: int) -> int:
    return max(1, round(workload.seconds * each_second)) if workload.seconds else quick


def photo(workload: Workload) -> Iterator[Row]:
    for size in workload.sizes or [FULL_HD]:
        cv2.imwrite(str(path := workload.scratch / "photo.jpg"), workload.frames(size, 1)[0])
        options = workload.subjects[0].options()
        run_python("-m", "p2uie_edge", "enhance", path, "--overwrite", *options)  # warms the caches
        yield from _time_commands(workload, "photo", path, size, 1)


def folder(workload: Workload) -> Iterator[Row]:
    (path := workload.scratch / "photos").mkdir()
    count = _count(workload, 16, 20)
    for size in workload.sizes or [TWELVE_MEGAPIXELS]:
        photos = [cv2.imencode(".jpg", frame)[1] for frame in workload.frames(size, 2)]
        for index, data in zip(range(count), cycle(photos)):
            data.tofile(path / f"{index}.jpg")
        yield from _time_commands(workload, "folder", path, size, count)


def video(workload: Workload) -> Iterator[Row]:
    """The user's own video as it is, unless a size or noise was asked for; or else one made from the footage."""
    path, tick = workload.footage, Fraction(1, 30)
    if kind_of(path) == "video" and path != DEMO_CLIP and not (workload.sizes or workload.noise):
        sizes = [sample.frame.size for sample in all_frames([path])]
        yield from _time_commands(workload, "video", path, sizes[0], len(sizes))
        return
    for size in workload.sizes or [FULL_HD]:
        frames, count = workload.video_frames(size), _count(workload, 90, 30)
        with av.open(str(path := workload.scratch / "video.mp4"), "w") as container:
            writer = VideoWriter(container, frames[0], 1 / tick, tick, {"preset": "ultrafast"})
            for index, frame in enumerate(islice(cycle(frames), count)):
                writer.write(Timed(frame, index * tick, tick))
            writer.flush()
        yield from _time_commands(workload, "video", path, size, count)


def _write_bag(path: Path, frames: Iterable[np.ndarray]) -> None:
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store, kind = get_typestore(Stores.ROS2_HUMBLE), "sensor_msgs/msg/Image"
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        topic = writer.add_connection("/image_raw", kind, typestore=store)
        for index, frame in enumerate(frames, 1):
            height, width = frame.shape[:2]
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(time := index * 33_333_333, 10**9))  # type: ignore[call-arg]
            header = store.types["std_msgs/msg/Header"](stamp, "camera")  # type: ignore[call-arg]
            image = store.types[kind](header, height, width, "bgr8", 0, 3 * width, frame.ravel())  # type: ignore[call-arg]
            writer.write(topic, time, store.serialize_cdr(image, kind))


def bag(workload: Workload) -> Iterator[Row]:
    path, count = workload.scratch / "bag", _count(workload, 30, 30)
    for size in workload.sizes or [FULL_HD]:
        _write_bag(path, islice(cycle(workload.frames(size)), count))
        yield from _time_commands(workload, "bag", path, size, count)
        shutil.rmtree(path)
