"""The Python interface: frame by frame, alternating with CLAHE and any peers on the same frames."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, cycle
from typing import Any

import numpy as np

from p2uie_benchmarks.baselines import Clahe, Peer
from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.timing import CAMERA_HZ, TURNS, Method, Timing, camera_clock, take_turns, warm_up
from p2uie_benchmarks.speed.workload import FULL_HD, HD, Subject, Workload, run_python
from p2uie_edge import Enhancer
from p2uie_edge.frames import Packed
from p2uie_edge.threads import cores

SIZES = [(640, 480), HD, FULL_HD, (3840, 2160)]
NOISY = 6.0  # levels of 255: a camera at high gain, under its own lamps
QUICK_LOOK = 0.4  # seconds for each method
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
        cleaned = enhancer.clean(frame, correction)
        marks.append(time.perf_counter())
        enhancer.apply(cleaned, correction)
        marks.append(time.perf_counter())
        Packed(frames[len(spent) * 7 % len(frames)]).cells()  # not in the CPU's cache
        spent.append(np.diff([*marks, time.perf_counter()]) * 1e3)
        ran.append(enhancer.model_runs > runs)
        if marks[0] > end:
            break
    estimate, denoise, apply, thumbnail = np.transpose(spent)
    without_model = estimate[np.logical_not(ran)].mean() if not all(ran) else thumbnail.mean()
    parts = {
        "thumbnail": thumbnail.mean(),
        "steady": without_model - thumbnail.mean(),
        "model": estimate.mean() - without_model,
        "denoise": denoise.mean(),
        "apply": apply.mean(),
    }
    return {f"{name}_ms": round(max(float(value), 0.0), 3) for name, value in parts.items()}


def _start_up(subject: Subject, size: tuple[int, int]) -> dict[str, Any]:
    usage = run_python("-c", _START, subject.model, subject.backend, *size)
    return {"startup_s": round(usage.seconds, 2), "host_mb": usage.peak_mb}


def python(workload: Workload) -> Iterator[Row]:
    enhancers, seconds = [subject.load() for subject in workload.subjects], workload.seconds or QUICK_LOOK
    peers = [Peer(path, cores()) for path in workload.peers]
    for size in workload.sizes or SIZES:
        frames = workload.frames(size)
        baseline, *timings = take_turns([Clahe(), *enhancers, *peers], frames, seconds)
        rows = []
        for subject, enhancer, timing in zip(workload.subjects, enhancers, timings, strict=False):
            more = subject.labels(enhancer.backend) | _start_up(subject, size) | _stages(enhancer, frames, seconds / 3)
            rows.append(row("python", subject.model, size, timing.seconds, **timing.columns(), **more))
        for peer, timing in zip(peers, timings[len(enhancers) :], strict=True):
            rows.append(row("python", peer.path.name, size, timing.seconds, backend="onnx", **timing.columns()))
        yield from against(row("python", "CLAHE", size, baseline.seconds, **baseline.columns()), rows)


def _beside_clahe(interface: str, workload: Workload, subjects: list[Subject]) -> Iterator[Row]:
    """The colour picture of each of `subjects`, and the tracking picture."""
    enhancers = [subject.load() for subject in subjects]
    methods: list[Method] = [Clahe(), *enhancers, Enhancer(purpose="tracking", threads=workload.subjects[0].threads)]
    names = ["CLAHE", *(subject.model for subject in subjects), "tracking picture"]
    labels = [{}, *(subject.labels(each.backend) for subject, each in zip(subjects, enhancers, strict=True)), {}]
    for size in workload.sizes or SIZES:
        timings = take_turns(methods, workload.frames(size), workload.seconds or QUICK_LOOK)
        baseline, *ours = (
            row(interface, name, size, timing.seconds, **timing.columns(), **more, noise=workload.noise)
            for name, timing, more in zip(names, timings, labels, strict=True)
        )
        yield from against(baseline, ours)


def tracking(workload: Workload) -> Iterator[Row]:
    """The tracking picture, which uses no model."""
    return _beside_clahe("tracking", workload, [])


def noisy(workload: Workload) -> Iterator[Row]:
    """Both pictures, of footage with sensor noise."""
    return _beside_clahe("noisy", replace(workload, noise=workload.noise or NOISY), workload.subjects)


def _as_camera(method: Method, frames: Iterator[np.ndarray], seconds: float) -> list[float]:
    times, end = [], time.perf_counter() + seconds
    for _, started in camera_clock(max(1, round(seconds * CAMERA_HZ))):
        method(next(frames))
        times.append(time.perf_counter() - started)
        if time.perf_counter() > end:  # a method that is slower than the camera
            break
    return times


def _two_cameras(pairs: list[list[Method]], frames: list[np.ndarray], seconds: float) -> list[Timing]:
    """The pairs take turns, and the two methods of a pair run at once."""
    timings, feeds = [Timing() for _ in pairs], [[cycle(frames) for _ in pair] for pair in pairs]
    for method, frames_of_one in zip(chain(*pairs), chain(*feeds), strict=True):
        warm_up(method, frames_of_one)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog, ThreadPoolExecutor(2) as pool:
        try:
            for _ in range(TURNS):
                for pair, feed, timing in zip(pairs, feeds, timings, strict=True):
                    cpu = time.process_time()
                    timing.seconds += chain(*pool.map(partial(_as_camera, seconds=seconds / TURNS), pair, feed))
                    timing.cpu_seconds += time.process_time() - cpu
        finally:
            hog.kill()
    return timings


def busy(workload: Workload) -> Iterator[Row]:
    """Two cameras at 30 Hz, while another process holds a core."""
    pairs: list[list[Method]] = [[Clahe(), Clahe()]]
    for subject in workload.subjects:
        pairs.append([subject.load(), subject.load()])
    for size in workload.sizes or [FULL_HD]:
        baseline, *timings = _two_cameras(pairs, workload.frames(size), workload.seconds or 2)
        rows = [
            row("busy", subject.model, size, timing.seconds, **timing.columns(), **subject.labels())
            for subject, timing in zip(workload.subjects, timings, strict=True)
        ]
        yield from against(row("busy", "CLAHE", size, baseline.seconds, **baseline.columns()), rows)
