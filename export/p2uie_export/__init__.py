"""Export of trained models to ONNX bundles."""

import p2uie_edge  # noqa: F401  (it turns telemetry off before any module here loads ONNX Runtime)
