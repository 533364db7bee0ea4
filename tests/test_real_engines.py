"""Real engines on a real GPU. It needs no torch, so it runs on a Jetson. P2UIE_BUNDLE adds a bundle of your own."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from gpu_helpers import need_gpu
from helpers import difference, dive

from p2uie_edge import Enhancer
from p2uie_edge.backends import open_runner
from p2uie_edge.models.reference import Reference
from p2uie_edge.models.resolve import resolve


@pytest.mark.parametrize("model", ["lite", "mini", *filter(None, [os.environ.get("P2UIE_BUNDLE")])])
def test_an_engine_matches_the_cpu_from_any_thread_and_its_graph_replays(model):
    need_gpu()
    frames = [dive(640, 360, index) for index in (0, 40, 80)]
    on_gpu = Enhancer(model, "tensorrt")
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(on_gpu.still, frames))
    on_gpu.close()
    assert np.array_equal(Enhancer(model, "tensorrt", build=False).still(frames[0]), outputs[0])
    assert difference(outputs, list(map(Enhancer(model, "onnx").still, frames))).mean() < 2

    # A captured graph holds addresses, not values: each launch must see the new input, and nothing of the last.
    source = resolve(model)
    reference = Reference.load(source.bundle)
    with closing(open_runner(source, "tensorrt", build=False)) as runner:
        first, other, again = map(runner.run, (reference.batch, 1 - reference.batch, reference.batch))
    reference.check(model, first, source.bundle.precision)
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not any(np.array_equal(first[name], other[name]) for name in first)
