"""A diffusion model's networks alone, beside plain diffusers, with the columns of the paper's Table 9."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from p2uie_benchmarks.speed.rows import Row, against, row
from p2uie_benchmarks.speed.timing import Method, take_turns
from p2uie_benchmarks.speed.workload import Workload
from p2uie_edge import P2uieError
from p2uie_edge.backends import open_runner
from p2uie_edge.backends.tensorrt.cuda import Gpu
from p2uie_edge.frames import Packed
from p2uie_edge.models.estimators import to_batch
from p2uie_edge.models.resolve import resolve

TABLE_9 = 256, 256


class TimedNetwork(NamedTuple):
    name: str
    run: Method
    columns: dict[str, Any]


def _gpu_megabytes() -> float | None:
    """In use on the whole GPU."""
    with suppress(P2uieError):
        gpu = Gpu()
        gpu.open()  # and left open, or the next reading would lack the context
        free, total = gpu.call("cuMemGetInfo")
        return (total - free) / 1e6
    return None


def _gpu_growth(before: float | None) -> float | None:
    after = _gpu_megabytes()
    return None if before is None or after is None else round(after - before)


def _plain(folder: Path | None, image: np.ndarray) -> TimedNetwork:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from p2uie_benchmarks.speed.plain_diffusers import PlainPipeline

    before = _gpu_megabytes()
    pipeline = PlainPipeline(folder)
    with FlopCounterMode(display=False) as counter:
        pipeline(torch.from_numpy(image))
    parameters = pipeline.checkpoint.unet.num_parameters() + pipeline.checkpoint.vae.num_parameters()
    columns = {
        "backend": "torch",
        "precision": "fp16" if pipeline.device == "cuda" else "fp32",
        "parameters_m": round(parameters / 1e6, 2),
        "multiply_adds_g": round(counter.get_total_flops() / 2e9, 2),  # what Table 9 calls FLOPs
        "gpu_mb": _gpu_growth(before),
    }
    return TimedNetwork("plain diffusers", lambda image: pipeline(torch.from_numpy(image)), columns)


def network(workload: Workload) -> Iterator[Row]:
    """The baseline needs a checkpoint among the models; bundles are compared with the first one."""
    models = [
        (subject, model) for subject in workload.subjects if (model := resolve(subject.model)).estimator.draws_picture
    ]
    checkpoints = [model for _, model in models if model.has_weights]
    sizes = {(m.bundle.width, m.bundle.height) for _, m in models if m.bundle} or {TABLE_9 for _ in checkpoints}
    for size in sorted(sizes):
        image = to_batch(Packed(workload.frames(size, 1)[0]).thumbnail(*size))
        entries = [_plain(checkpoints[0].folder, image)] if checkpoints else []
        for subject, model in models:
            if not model.bundle or (model.bundle.width, model.bundle.height) == size:
                before = _gpu_megabytes()
                runner = open_runner(model, subject.backend, size, subject.threads)
                runner.run(image)
                columns = subject.labels(runner.name) | {"gpu_mb": _gpu_growth(before)}
                entries.append(TimedNetwork(subject.model, runner.run, columns))
        timings = take_turns([entry.run for entry in entries], [image], workload.seconds or 3)
        rows = [
            row("network", entry.name, size, timing.seconds, **timing.columns(), **entry.columns)
            for entry, timing in zip(entries, timings, strict=True)
        ]
        yield from against(rows[0], rows[1:]) if checkpoints else rows
