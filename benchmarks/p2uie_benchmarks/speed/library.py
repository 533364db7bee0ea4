"""The Python interface: frame by frame, alternating with CLAHE and any peers on the same frames."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any

import numpy as np

from p2uie_benchmarks.baselines import Clahe, Peer
from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.timing import CAMERA_HZ, Method, Timing, camera_clock, take_turns
from p2uie_benchmarks.speed.workload import Subject, Workload, run_python
from p2uie_edge import Enhancer
from p2uie_edge.correction import THUMBNAIL
from p2uie_edge.frames import Packed
from p2uie_edge.threads import cores

_START = """
import sys, numpy
from p2uie_edge import Enhancer
Enhancer(*sys.argv[1:3])(numpy.full((int(sys.argv[4]), int(sys.argv[3]), 3), 90, "u1"))
"""


def _stages(enhancer: Enhancer, frames: list[np.ndarray], seconds: float) -> dict[str, float]:
    """Mean milliseconds a frame in each stage. A frame on which the model ran shows its cost."""
    spent, ran, end = list[np.ndarray](), [], time.perf_counter() + seconds
    enhancer.reset()
    for frame in cycle(frames):
        runs, marks = enhancer.model_runs, [time.perf_counter()]
        correction = enhancer.estimate(frame)
        marks.append(time.perf_counter())
        enhancer.apply(frame, correction)
        marks.append(time.perf_counter())
        Packed(frames[len(spent) * 7 % len(frames)]).thumbnail(THUMBNAIL, THUMBNAIL)  # not in the CPU's cache
        spent.append(np.diff([*marks, time.perf_counter()]) * 1e3)
        ran.append(enhancer.model_runs > runs)
        if marks[0] > end:
            break
    estimate, apply, thumbnail = np.transpose(spent)
    without_model = estimate[np.logical_not(ran)].mean() if not all(ran) else thumbnail.mean()
    parts = {
        "thumbnail": thumbnail.mean(),
        "steady": without_model - thumbnail.mean(),
        "model": estimate.mean() - without_model,
        "apply": apply.mean(),
    }
    return {f"{name}_ms": round(max(float(value), 0.0), 3) for name, value in parts.items()}


def _start_up(subject: Subject, size: tuple[int, int]) -> dict[str, Any]:
    seconds, peak = run_python("-c", _START, subject.model, subject.backend, *size)
    return {"startup_s": round(seconds, 2), "host_mb": peak}


def python(workload: Workload) -> Iterator[Row]:
    enhancers, seconds = [subject.load() for subject in workload.subjects], workload.seconds or 0.6
    peers = [Peer(path, cores()) for path in workload.peers]
    for size in workload.sizes:
        frames = workload.frames(size)
        baseline, *timings = take_turns([Clahe(), *enhancers, *peers], frames, seconds)
        rows = []
        for subject, enhancer, timing in zip(workload.subjects, enhancers, timings, strict=False):
            more = subject.labels(enhancer.backend) | _start_up(subject, size) | _stages(enhancer, frames, seconds / 3)
            rows.append(row("python", subject.model, size, timing.seconds, **timing.columns(), **more))
        for peer, timing in zip(peers, timings[len(enhancers) :], strict=True):
            rows.append(row("python", peer.path.name, size, timing.seconds, backend="onnx", **timing.columns()))
        yield from against(row("python", "CLAHE", size, baseline.seconds, **baseline.columns()), rows)


def tracking(workload: Workload) -> Iterator[Row]:
    """The tracking picture, which uses no model."""
    enhancer = Enhancer(purpose="tracking", threads=workload.subjects[0].threads)
    for size in workload.sizes:
        timings = take_turns([Clahe(), enhancer], workload.frames(size), workload.seconds or 0.6)
        baseline, ours = (
            row("tracking", name, size, timing.seconds, **timing.columns())
            for name, timing in zip(("CLAHE", "tracking picture"), timings, strict=True)
        )
        yield from against(baseline, [ours])


def busy(workload: Workload) -> Iterator[Row]:
    """Two 1080p cameras at 30 Hz, while another process holds a core."""
    size = 1920, 1080
    frames, seconds = workload.frames(size), workload.seconds or 2

    def camera(method: Method) -> list[float]:
        times, end = [], time.perf_counter() + seconds
        for index, started in camera_clock(round(seconds * CAMERA_HZ)):
            method(frames[index % len(frames)])
            times.append(time.perf_counter() - started)
            if time.perf_counter() > end:  # a method that is slower than the camera
                break
        return times

    def measure(name: str, methods: list[Any], **labels: Any) -> Row:
        for method in methods:
            method(frames[0])
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog, ThreadPoolExecutor(2) as pool:
            try:
                cpu = time.process_time()
                times = [one for each in pool.map(camera, methods) for one in each]
                return row("busy", name, size, times, **Timing(times, time.process_time() - cpu).columns(), **labels)
            finally:
                hog.kill()

    rows = [
        measure(subject.model, [subject.load(), subject.load()], **subject.labels()) for subject in workload.subjects
    ]
    yield from against(measure("CLAHE", [Clahe(), Clahe()]), rows)
