"""ONNX Runtime and the Hugging Face libraries report usage to their makers unless they are told not to."""

import os
import sys


def disable_telemetry() -> None:
    """For this process and its children. Importing p2uie_edge calls this."""
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    # The variables are read as each library loads. One that the host program has loaded already is told directly.
    if disable_events := getattr(sys.modules.get("onnxruntime"), "disable_telemetry_events", None):
        disable_events()
    if hub_settings := sys.modules.get("huggingface_hub.constants"):
        vars(hub_settings)["HF_HUB_DISABLE_TELEMETRY"] = True
