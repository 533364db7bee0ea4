"""Backends run the networks, and nothing else."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Protocol

from p2uie_edge.errors import P2uieError, extra

if TYPE_CHECKING:
    import numpy as np

    from p2uie_edge.models.bundle import Bundle
    from p2uie_edge.models.estimators import Outputs
    from p2uie_edge.models.resolve import Model

BACKENDS = ("auto", "onnx", "tensorrt", "torch")
log = logging.getLogger(__name__)


class Runner(Protocol):
    name: str

    def working_size(self, frame_size: tuple[int, int]) -> tuple[int, int]:
        """The width and height of the image that `run` takes for such a frame."""

    def run(self, image: np.ndarray) -> Outputs:
        """From (1, 3, height, width) float32 RGB in [0, 1] to new arrays. Any thread may call this."""

    def close(self) -> None: ...


def open_runner(
    model: Model, backend: str, size: tuple[int, int] | None = None, threads: int | None = None, build: bool = True
) -> Runner:
    if backend not in BACKENDS:
        raise P2uieError(f"backend is one of {', '.join(BACKENDS)}, not {backend!r}")
    if backend == "torch" or (backend == "auto" and not model.bundle):
        if not model.has_weights:
            raise P2uieError(f"{model.name}: a bundle runs on the onnx or tensorrt backend, not on torch")
        with extra("torch", "the torch backend"):
            from p2uie_edge.backends.torch import TorchRunner

            runner: Runner = TorchRunner(model, size, threads)
    elif not model.bundle:
        raise P2uieError(f"{model.name}: the {backend} backend needs a bundle; make one with `p2uie export`")
    else:
        fixed = model.bundle.width, model.bundle.height
        if size and tuple(size) != fixed:
            raise P2uieError(f"{model.name}: its working size was fixed at export, to {fixed[0]}x{fixed[1]}")
        runner = _open_bundle(model, model.bundle, backend, threads, build)
    log.info("%s runs on the %s backend", model.name, runner.name)
    return runner


def _open_bundle(model: Model, bundle: Bundle, backend: str, threads: int | None, build: bool) -> Runner:
    from p2uie_edge.backends.tensorrt.engines import cache_of

    # A model that is fast on a CPU takes the GPU only once its user has built an engine.
    cpu_by_default = bundle.estimator.fast and backend == "auto"
    if backend != "onnx" and (not cpu_by_default or cache_of(bundle).exists()):
        from p2uie_edge.backends.tensorrt.runner import open_engines

        try:
            return open_engines(bundle, build and not cpu_by_default)
        except P2uieError as error:
            if backend != "auto":
                raise
            log.warning("%s cannot use TensorRT: %s", model.name, error)
    from p2uie_edge.backends.onnx import OnnxRunner

    return OnnxRunner(bundle, threads)
