"""Builds one engine: `python -m p2uie_edge.backends.tensorrt.builder ONNX ENGINE`.

It has a process to itself because the UNet's build needs nearly all of an 8 GB board.
"""

from __future__ import annotations

import sys
from pathlib import Path

from p2uie_edge.backends.tensorrt import import_tensorrt


def main(onnx: str, engine: str) -> None:
    trt = import_tensorrt()
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    # The file says which layers are FP16 and INT8. The flag's value differs between versions.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(onnx):
        sys.exit("; ".join(parser.get_error(i).desc() for i in range(parser.num_errors)) or "it could not be parsed")
    plan = builder.build_serialized_network(network, builder.create_builder_config())
    if plan is None:
        sys.exit(1)  # the logger has said why
    Path(engine).write_bytes(memoryview(plan))


if __name__ == "__main__":
    main(*sys.argv[1:])
