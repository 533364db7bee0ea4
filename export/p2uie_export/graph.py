"""From torch to an ONNX graph, and small edits to one."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass, TopologicalSortPass

from p2uie_edge.models.bundle import INPUT

OPSET = 19  # the newest that TensorRT 10.3 reads in full
INLINE_BYTES = 1 << 28  # larger weights go into a file of their own


def trace(network: torch.nn.Module, example: np.ndarray, output_names: Sequence[str]) -> ir.Model:
    for noisy in "torch.onnx", "onnxscript", "onnx_ir":
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network,
            (torch.from_numpy(example),),
            dynamo=True,
            opset_version=OPSET,
            input_names=[INPUT],
            output_names=list(output_names),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the exporting machine's paths
    return program.model


def save(model: ir.Model, path: Path) -> None:
    for tidy in TopologicalSortPass(), RemoveUnusedNodesPass(), NameFixPass():
        tidy(model)
    size = sum(value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value)
    ir.save(model, path, external_data=f"{path.name}.data" if size > INLINE_BYTES else None)


def constant(graph: ir.Graph, name: str, array: np.ndarray) -> ir.Value:
    tensor = ir.tensor(array, name=name)
    value = ir.Value(name=name, const_value=tensor, type=ir.TensorType(tensor.dtype), shape=ir.Shape(array.shape))
    graph.register_initializer(value)
    return value


def array_of(value: ir.Value | None) -> np.ndarray | None:
    tensor = ir.convenience.get_const_tensor(value) if value is not None else None
    return None if tensor is None else tensor.numpy()


def add(graph: ir.Graph, op: str, name: str, inputs: list[ir.Value], dtype: ir.DataType, **attributes: Any) -> ir.Value:
    """A new node's output. Nodes are put in order when the graph is saved."""
    output = ir.Value(name=name, type=ir.TensorType(dtype))
    graph.append(ir.node(op, inputs, attributes, outputs=[output], name=f"{name}.node"))
    return output


def is_float(value: ir.Value | None) -> bool:
    return value is not None and value.dtype == ir.DataType.FLOAT
