"""Checkpoints, run as they are: on CUDA in half precision where there is one, else on the CPU."""

from __future__ import annotations

import threading

import numpy as np
import torch
from torch import nn

from p2uie_edge.errors import P2uieError
from p2uie_edge.models.estimators import Outputs
from p2uie_edge.models.resolve import Model
from p2uie_edge.networks.load import as_arrays, load_networks


class TorchRunner:
    name = "torch"

    def __init__(self, model: Model, size: tuple[int, int] | None, threads: int | None) -> None:
        if threads:
            torch.set_num_threads(threads)
        self._networks, self._estimator = load_networks(model), model.estimator
        self._size = size and self._networks.checked_size(size)
        on_gpu = torch.cuda.is_available()
        self._device = torch.device("cuda" if on_gpu else "cpu")
        self._dtype = torch.float16 if on_gpu and model.estimator.gpu_precision == "fp16" else torch.float32
        self._chain = nn.Sequential(*self._networks.parts.values()).to(self._device, self._dtype)
        self._lock = threading.Lock()  # one picture's activations at a time

    def working_size(self, frame_size: tuple[int, int]) -> tuple[int, int]:
        return self._size or self._networks.size_for(frame_size)

    def run(self, image: np.ndarray) -> Outputs:
        with self._lock, torch.inference_mode():
            try:
                outputs = self._chain(torch.from_numpy(image).to(self._device, self._dtype))
            except torch.OutOfMemoryError as error:
                raise P2uieError("the GPU is out of memory: use a smaller working size") from error
            return self._estimator.named(as_arrays(outputs))

    def close(self) -> None:
        del self._chain, self._networks
