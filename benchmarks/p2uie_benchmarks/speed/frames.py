"""The Python interface: frame by frame, taking turns with CLAHE and any peers on the same frames."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any

import numpy as np

from p2uie_benchmarks.baselines import Clahe, Peer
from p2uie_benchmarks.machine import sensors
from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.setup import Setup, Subject, run_python
from p2uie_edge import Enhancer
from p2uie_edge.correction import THUMBNAIL
from p2uie_edge.frames import Packed
from p2uie_edge.threads import cores

TURNS = 3
CAMERA_HZ = 30
Method = Callable[[np.ndarray], Any]
_START = """
import sys, numpy
from p2uie_edge import Enhancer
Enhancer(*sys.argv[1:3])(numpy.full((int(sys.argv[4]), int(sys.argv[3]), 3), 90, "u1"))
"""


def take_turns(methods: list[Method], frames: list[Any], seconds: float) -> list[tuple[list[float], dict[str, Any]]]:
    """For each method: its times, and its CPU time and the sensors. Turns share out a machine's moods."""
    times: list[list[float]] = [[] for _ in methods]
    cpu, felt, feeds = [0.0] * len(methods), [dict[str, float]() for _ in methods], [cycle(frames) for _ in methods]
    for method, feed in zip(methods, feeds, strict=True):
        method(next(feed))
    for _ in range(TURNS):
        for index, (method, feed) in enumerate(zip(methods, feeds, strict=True)):
            cpu[index] -= time.process_time()
            end = time.perf_counter() + seconds / TURNS
            while (started := time.perf_counter()) < end:
                method(next(feed))
                times[index].append(time.perf_counter() - started)
            cpu[index] += time.process_time()
            felt[index] = sensors()
    return [(t, {"cpu_ms": round(1e3 * c / len(t), 3), **f}) for t, c, f in zip(times, cpu, felt, strict=True)]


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
        Packed(frames[len(spent) * 7 % len(frames)]).thumbnail(THUMBNAIL, THUMBNAIL)  # one that is not in the cache
        spent.append(np.diff([*marks, time.perf_counter()]) * 1e3)
        ran.append(enhancer.model_runs > runs)
        if marks[0] > end:
            break
    estimate, apply, thumbnail = np.transpose(spent)
    idle = estimate[np.logical_not(ran)].mean() if not all(ran) else thumbnail.mean()
    parts = {
        "thumbnail": thumbnail.mean(),
        "steady": idle - thumbnail.mean(),
        "model": estimate.mean() - idle,
        "apply": apply.mean(),
    }
    return {f"{name}_ms": round(max(float(value), 0.0), 3) for name, value in parts.items()}


def _start_up(subject: Subject, size: tuple[int, int]) -> dict[str, Any]:
    seconds, peak = run_python("-c", _START, subject.model, subject.backend, *size)
    return {"startup_s": round(seconds, 2), "host_mb": peak}


def python(setup: Setup) -> Iterator[Row]:
    enhancers, seconds = [subject.load() for subject in setup.subjects], setup.seconds or 0.6
    peers = [Peer(path, cores()) for path in setup.peers]
    for size in setup.sizes:
        frames = setup.frames(size)
        baseline, *results = take_turns([Clahe(), *enhancers, *peers], frames, seconds)
        rows = []
        for subject, enhancer, (times, more) in zip(setup.subjects, enhancers, results, strict=False):
            more |= subject.labels(enhancer.backend) | _start_up(subject, size) | _stages(enhancer, frames, seconds / 3)
            rows.append(row("python", subject.model, size, times, **more))
        for peer, (times, more) in zip(peers, results[len(enhancers) :], strict=True):
            rows.append(row("python", peer.path.name, size, times, backend="onnx", **more))
        yield from against(row("python", "CLAHE", size, baseline[0], **baseline[1]), rows)


def _paced(method: Method, frames: list[np.ndarray], seconds: float) -> list[float]:
    times, start, feed = [], time.perf_counter(), cycle(frames)
    while (now := time.perf_counter()) < start + seconds:
        method(next(feed))
        times.append(time.perf_counter() - now)
        time.sleep(max(0.0, start + len(times) / CAMERA_HZ - time.perf_counter()))
    return times


def busy(setup: Setup) -> Iterator[Row]:
    """Two 1080p cameras at 30 Hz, while another process holds a core."""
    size = 1920, 1080
    frames = setup.frames(size)

    def measure(name: str, methods: list[Any], **labels: Any) -> Row:
        for method in methods:
            method(frames[0])
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog, ThreadPoolExecutor(2) as pool:
            try:
                cpu = time.process_time()
                times = [t for one in pool.map(lambda m: _paced(m, frames, setup.seconds or 2), methods) for t in one]
                return row(
                    "busy", name, size, times, cpu_ms=round(1e3 * (time.process_time() - cpu) / len(times), 3), **labels
                )
            finally:
                hog.kill()

    rows = [measure(subject.model, [subject.load(), subject.load()], **subject.labels()) for subject in setup.subjects]
    yield from against(measure("CLAHE", [Clahe(), Clahe()]), rows)
