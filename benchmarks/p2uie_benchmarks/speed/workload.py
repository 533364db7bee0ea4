"""What every interface's benchmark is given."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from p2uie_benchmarks.machine import megabytes
from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.frames import as_picture
from p2uie_edge.io.sampling import all_frames
from p2uie_edge.io.video.pixels import planar
from p2uie_edge.models.resolve import resolve

FRAMES = 24
HD, FULL_HD = (1280, 720), (1920, 1080)
GRAIN = 0.6  # pixels over which a colour camera's demosaicing spreads its noise
MEMORY_POLL = 0.02  # seconds; looking more often takes a core's time from the command that is being timed


@dataclass
class Subject:
    """A model on a backend."""

    model: str
    backend: str
    threads: int | None

    def load(self) -> Enhancer:
        return Enhancer(self.model, self.backend, threads=self.threads)

    def labels(self, backend: str | None = None) -> dict[str, Any]:
        model, backend = resolve(self.model), backend or self.load().backend
        if backend != "torch" and model.bundle:
            return {"backend": backend, "precision": model.bundle.precision}
        import torch

        return {"backend": backend, "precision": model.estimator.gpu_precision if torch.cuda.is_available() else "fp32"}

    def options(self) -> list[str]:
        threads = ["--threads", str(self.threads)] if self.threads else []
        return ["--model", self.model, "--backend", self.backend, *threads]


@dataclass
class Workload:
    subjects: list[Subject]
    footage: Path
    topic: str | None  # the camera, if the footage is a bag with several
    sizes: list[tuple[int, int]]  # empty where each interface is to choose its own
    seconds: float | None  # for each measurement, where the user has said
    scratch: Path
    peers: list[Path] = field(default_factory=list)
    noise: float = 0  # added to the frames, in levels of 255

    def frames(self, size: tuple[int, int], count: int = FRAMES) -> list[np.ndarray]:
        """BGR frames of the footage that play forward and back, so that they loop with no cut."""
        frames = [
            cv2.resize(as_picture(sample.frame)[..., ::-1], size, interpolation=cv2.INTER_CUBIC)
            for sample in islice(all_frames([self.footage], self.topic), count)
        ]
        if not frames:
            raise P2uieError(f"{self.footage}: it has no frame that can be read")
        if self.noise:
            _add_noise(frames, self.noise)
        return frames + frames[-2:0:-1]  # a repeated frame would look like a camera with no noise

    def video_frames(self, size: tuple[int, int]) -> list[av.VideoFrame]:
        return [planar(av.VideoFrame.from_ndarray(frame, "bgr24")) for frame in self.frames(size)]


def _add_noise(frames: list[np.ndarray], levels: float) -> None:
    """Each frame gets the same grain from another starting place, which is far quicker than drawing it afresh."""
    random = np.random.default_rng(0)
    grain = cv2.GaussianBlur(random.standard_normal(frames[0].shape, np.float32), (0, 0), GRAIN)
    grain = np.rint(grain * (levels / grain[:64].std())).astype(np.int16)
    for frame in frames:
        cv2.add(frame, np.roll(grain, random.integers(grain.shape[:2]), (0, 1)), frame, dtype=cv2.CV_8U)


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def _children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _peak_megabytes(child: subprocess.Popen[str]) -> float:
    """The kernel's own count for an ended child is no use here: it includes the memory of the parent."""
    peak = 0.0
    while child.returncode is None:
        peak = max(peak, megabytes(child.pid))
        time.sleep(MEMORY_POLL)
    return peak


def run_python(*arguments: object) -> Usage:
    """Runs a fresh process to its end."""
    command, started, cpu = [sys.executable, *map(str, arguments)], time.perf_counter(), _children_cpu_seconds()
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace") as child,
    ):
        peak = pool.submit(_peak_megabytes, child)
        _, said = child.communicate()
        seconds = time.perf_counter() - started
    if child.returncode:
        raise P2uieError(f"a timed command failed: {said.strip().rpartition(os.linesep)[2]}")
    return Usage(seconds, _children_cpu_seconds() - cpu, peak.result())
