"""FP16, written into the graph as TensorRT's strongly typed networks need it."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from p2uie_export.graph import add, array_of, constant, is_float
from p2uie_export.ranges import Ranges

HALF, FULL = ir.DataType.FLOAT16, ir.DataType.FLOAT
SAFE = float(np.finfo(np.float16).max) / 8  # headroom: other footage will give larger values than the samples
_ALWAYS_FULL = {("Resize", 2)}  # inputs whose type the operator fixes


def overflowing(graph: ir.Graph, ranges: Ranges) -> set[ir.Node]:
    """The nodes that read or write a value that FP16 might not hold."""

    def large(value: ir.Value | None) -> bool:
        if value is None or not is_float(value):
            return False
        known = ranges.get(str(value.name), array_of(value))
        return known is not None and known.size > 0 and not max(known.max(), -known.min()) < SAFE

    return {node for node in graph if any(map(large, [*node.inputs, *node.outputs]))}


def needing_precision(graph: ir.Graph) -> set[ir.Node]:
    """What needs FP32's digits whatever its range: normalisations, which square and sum their input in its own
    type, and the colour arithmetic before the first convolution and after the last."""
    after_conv, before_conv = set[ir.Node](), set[ir.Node]()
    for node in graph:
        if node.op_type == "Conv" or after_conv.intersection(node.predecessors()):
            after_conv.add(node)
    for node in reversed(graph):
        if node.op_type == "Conv" or before_conv.intersection(node.successors()):
            before_conv.add(node)
    return {node for node in graph if "Normalization" in node.op_type} | (set(graph) - (after_conv & before_conv))


def attention_scores(graph: ir.Graph) -> set[ir.Node]:
    """Every softmax and the nodes back to the matrix product that feeds it: what `upcast_attention` means."""
    found = set()
    for node in graph:
        step: ir.Node | None = node if node.op_type == "Softmax" else None
        while step:
            found.add(step)
            sources = [source for value in step.inputs if value and (source := value.producer())]
            step = sources[0] if sources and step.op_type != "MatMul" else None
    return found


def to_half(graph: ir.Graph, kept: set[ir.Node]) -> None:
    """Every node but the `kept` ones computes in FP16. The graph's inputs and outputs stay FP32."""
    nodes = [node for node in graph if node.op_type != "Constant"]
    floats = {value for node in nodes for value in [*node.inputs, *node.outputs] if value and is_float(value)}
    converted: dict[ir.Value, ir.Value] = {}

    def as_type(value: ir.Value, dtype: ir.DataType) -> ir.Value:
        if value.dtype != dtype and value not in converted:
            name, array = f"{value.name}.{dtype.name.lower()}", array_of(value)
            if array is None:
                converted[value] = add(graph, "Cast", name, [value], dtype, to=dtype)
            else:
                converted[value] = constant(graph, name, array.astype(dtype.numpy()))
        return value if value.dtype == dtype else converted[value]

    for node in nodes:
        dtype = FULL if node in kept else HALF
        for index, value in enumerate(node.inputs):
            if value is not None and value in floats and (node.op_type, index) not in _ALWAYS_FULL:
                node.replace_input_with(index, as_type(value, dtype))
        for value in floats.intersection(node.outputs):
            value.type = ir.TensorType(dtype)
            if node.op_type == "Cast":
                node.attributes["to"] = ir.AttrInt64("to", dtype)
    for index, value in enumerate(graph.outputs):
        if value.dtype != FULL:
            output = graph.outputs[index] = as_type(value, FULL)
            output.shape = value.shape
            value.name, output.name = f"{value.name}.float16", value.name  # the graph's output keeps its name
