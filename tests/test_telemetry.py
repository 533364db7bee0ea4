"""Each child has no network, an empty home folder, and none of the variables that turn telemetry off."""

import os
import subprocess
import sys

import pytest
from helpers import isolated

SESSION = "import p2uie_edge; p2uie_edge.Enhancer()"


def run(code, home):
    hidden = ("TELEMETRY", "DO_NOT_TRACK", "XDG_", "GITHUB_ACTIONS")
    env = {name: value for name, value in os.environ.items() if name != "CI" and not any(h in name for h in hidden)}
    subprocess.run(isolated([sys.executable, "-c", code]), env=env | {"HOME": str(home)}, check=True)


@pytest.mark.parametrize(
    "code",
    [
        SESSION,
        "import p2uie_edge, subprocess, sys; subprocess.run([sys.executable, '-c', 'import onnxruntime'], check=True)",
        "import p2uie_export, onnxruntime",
    ],
    ids=["library", "child process", "export"],
)
def test_onnx_runtime_leaves_no_device_id_or_upload_queue(tmp_path, code):
    run(code, tmp_path)
    assert not list(tmp_path.rglob("*onnxruntime*"))


def test_onnx_runtime_is_told_directly_if_the_host_program_loaded_it_first(tmp_path):
    code = """
from unittest.mock import patch
import onnxruntime
with patch.object(onnxruntime, "disable_telemetry_events", wraps=onnxruntime.disable_telemetry_events) as disable:
    import p2uie_edge
disable.assert_called_once_with()
"""
    run(code, tmp_path)


@pytest.mark.parametrize("order", ["p2uie_edge, huggingface_hub.constants", "huggingface_hub.constants, p2uie_edge"])
def test_hugging_face_is_told_whichever_loads_first(tmp_path, order):
    run(f"import {order}; assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", tmp_path)
