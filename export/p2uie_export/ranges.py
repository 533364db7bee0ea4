"""The range of every activation on sample images, which decides what FP16 and INT8 may touch."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime

from p2uie_edge.models.bundle import INPUT
from p2uie_edge.threads import cores
from p2uie_export.graph import add, constant, is_float

Ranges = dict[str, np.ndarray]  # for each tensor, its lowest and highest value in each channel: (2, channels)


def _probed(graph: ir.Graph) -> Iterator[tuple[ir.Value, int | None]]:
    """Each float activation, with its channel axis where a convolution or a matrix product touches it."""
    for value in [*graph.inputs, *(output for node in graph for output in node.outputs)]:
        producer = value.producer()
        if is_float(value) and value.shape and (not producer or producer.op_type != "Constant"):
            feeds = {node.op_type for node, index in value.uses() if index == 0}
            convolved = "Conv" in feeds or (producer and producer.op_type == "Conv")
            yield value, 1 if convolved else len(value.shape) - 1 if "MatMul" in feeds else None


def measure(path: Path, samples: list[np.ndarray]) -> Ranges:
    model = ir.load(path)
    graph, names = model.graph, []
    for value, channel in list(_probed(graph)):
        others = np.array([axis for axis in range(len(value.shape or ())) if axis != channel])
        axes = constant(graph, f"{value.name}.axes", others)
        for op in "ReduceMin", "ReduceMax":
            probe = add(graph, op, f"{value.name}.{op}", [value, axes], ir.DataType.FLOAT, keepdims=0)
            # Straight after its tensor, which can then be freed as it would be without the probe.
            if (producer := value.producer()) and (node := probe.producer()):
                graph.remove(node)
                graph.insert_after(producer, node)
            graph.outputs.append(probe)
        names.append(str(value.name))
    probed = path.with_suffix(".probed.onnx")
    ir.save(model, probed)
    options = onnxruntime.SessionOptions()
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED  # the file's order
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level, options.enable_mem_pattern = cores(), 3, False
    session = onnxruntime.InferenceSession(probed, options, providers=["CPUExecutionProvider"])
    seen = [session.run(None, {INPUT: sample})[-2 * len(names) :] for sample in samples]
    return {
        name: np.stack([np.min([s[2 * i] for s in seen], 0), np.max([s[2 * i + 1] for s in seen], 0)]).reshape(2, -1)
        for i, name in enumerate(names)
    }
