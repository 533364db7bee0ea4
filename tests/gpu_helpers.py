"""For the tests that need a GPU. scripts/check-gpu sets P2UIE_GPU, so that none of them is skipped."""

import os

import pytest

from p2uie_edge import P2uieError
from p2uie_edge.backends.tensorrt import import_tensorrt
from p2uie_edge.backends.tensorrt.cuda import Gpu

REHEARSAL = os.environ.get("P2UIE_GPU") == "rehearsal"  # on the stand-in, with torch on the CPU


def need_gpu():
    try:
        Gpu()
        import_tensorrt()
    except P2uieError as error:
        (pytest.fail if os.environ.get("P2UIE_GPU") else pytest.skip)(str(error))
