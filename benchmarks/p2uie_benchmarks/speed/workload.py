"""What every interface's benchmark is given."""

from __future__ import annotations

import subprocess
import sys
import time
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from p2uie_benchmarks.machine import peak_megabytes
from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.frames import as_picture
from p2uie_edge.io.sampling import all_frames
from p2uie_edge.models.resolve import resolve

FRAMES = 24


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
    sizes: list[tuple[int, int]]
    seconds: float | None  # for each measurement, where the user has said
    scratch: Path
    peers: list[Path] = field(default_factory=list)

    def frames(self, size: tuple[int, int], count: int = FRAMES) -> list[np.ndarray]:
        """BGR frames of the footage that play forward and back, so that they loop with no cut."""
        frames = [
            cv2.resize(as_picture(sample.frame)[..., ::-1], size, interpolation=cv2.INTER_CUBIC)
            for sample in islice(all_frames([self.footage], self.topic), count)
        ]
        if not frames:
            raise P2uieError(f"{self.footage}: it has no frame that can be read")
        return frames + frames[::-1]


class Usage(NamedTuple):
    seconds: float
    peak_mb: float | None


def run_python(*arguments: object) -> Usage:
    """Runs a fresh process to its end."""
    started, peak = time.perf_counter(), None
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        while child.poll() is None:
            peak = peak_megabytes(child.pid) or peak
            time.sleep(0.005)
        if child.returncode and child.stderr:
            raise P2uieError(f"a timed command failed: {child.stderr.read().decode().strip().splitlines()[-1:]}")
    return Usage(time.perf_counter() - started, peak)
