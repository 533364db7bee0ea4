"""Real engines on a real GPU. It needs no torch, so it runs on a Jetson. P2UIE_BUNDLE adds a bundle of your own."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import difference, dive

from p2uie_edge import Enhancer, P2uieError
from p2uie_edge.backends.tensorrt import import_tensorrt
from p2uie_edge.backends.tensorrt.cuda import Gpu


@pytest.fixture(autouse=True)
def gpu():
    try:
        Gpu()
        import_tensorrt()
    except P2uieError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("model", ["lite", *filter(None, [os.environ.get("P2UIE_BUNDLE")])])
def test_an_engine_matches_the_cpu_from_any_thread_and_loads_again(model):
    frames = [dive(640, 360, index) for index in (0, 40, 80)]
    on_gpu = Enhancer(model, "tensorrt")
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(on_gpu.still, frames))
    on_gpu.close()
    assert np.array_equal(Enhancer(model, "tensorrt", build=False).still(frames[0]), outputs[0])
    assert difference(outputs, list(map(Enhancer(model, "onnx").still, frames))).mean() < 2
