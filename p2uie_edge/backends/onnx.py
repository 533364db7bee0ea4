"""ONNX Runtime on the CPU."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnxruntime
from llvmlite.binding import get_host_cpu_features

from p2uie_edge.models.bundle import INPUT, Bundle
from p2uie_edge.models.estimators import Outputs
from p2uie_edge.threads import cores


def session(model: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # A stated count also stops it pinning threads, which fails on a Jetson with cores switched off.
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    cpu = get_host_cpu_features()
    if cpu.get("sse2") and not (cpu.get("avx512vnni") or cpu.get("avxvnni")):
        options.add_session_config_entry("session.x64quantprecision", "1")  # slower, but INT8 would saturate here
    # A product that is fused with its bias is no longer run in integers, and unpacks its weights at every call.
    return onnxruntime.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
    )


class OnnxRunner:
    name = "onnx"

    def __init__(self, bundle: Bundle, threads: int | None = None) -> None:
        self._size = bundle.width, bundle.height
        threads = 1 if bundle.estimator.fast else threads or cores()
        self._sessions = [session(bundle.folder / name, threads) for name in bundle.graphs]
        self._tensors = bundle.output_tensors({out.name: tuple(out.shape) for out in self._sessions[-1].get_outputs()})

    def working_size(self, frame_size: tuple[int, int]) -> tuple[int, int]:
        return self._size

    def run(self, image: np.ndarray) -> Outputs:
        *earlier, last = self._sessions
        for graph in earlier:
            (image,) = graph.run(None, {INPUT: image})
        return dict(zip(self._tensors, last.run(list(self._tensors.values()), {INPUT: image}), strict=True))

    def close(self) -> None:
        del self._sessions
