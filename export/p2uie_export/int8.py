"""INT8 as Quantize and Dequantize pairs, with SmoothQuant (Xiao et al. 2023).

An activation has one scale for all its channels, and a few channels are far larger than the rest.
SmoothQuant divides each channel by a factor and multiplies the weights that read it by the same one.

TensorRT wants signed values about zero, float weights and biases, and float outputs. ONNX Runtime
fuses an integer convolution only for unsigned inputs, integer weights and biases, and a quantised output.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from p2uie_export.graph import add, array_of, constant
from p2uie_export.ranges import Ranges

ALPHA = 0.8  # how much of the channels' imbalance moves into the weights
HEADROOM = 1.1  # other footage will give larger values than the samples
NARROW = 16  # layers with fewer channels are a network's first and last, where errors show most
FLOAT = ir.DataType.FLOAT


@dataclass
class Layer:
    """A convolution or a product with constant weights, after smoothing."""

    graph: ir.Graph
    node: ir.Node
    source: ir.Value
    weights: np.ndarray
    factors: np.ndarray  # for each input channel
    low: float
    high: float

    @property
    def axis(self) -> int:
        """Of the weights' output channels."""
        return 0 if self.node.op_type == "Conv" else 1

    def constant(self, role: str, array: np.ndarray | float, dtype: type = np.float32) -> ir.Value:
        return constant(self.graph, f"{self.node.name}.{role}", np.asarray(array, dtype))

    def add(
        self, op: str, role: str, inputs: list[ir.Value], dtype: ir.DataType = FLOAT, **attributes: int
    ) -> ir.Value:
        return add(self.graph, op, f"{self.node.name}.{role}", inputs, dtype, **attributes)

    def scale_and_zero(
        self, role: str, step: np.ndarray | float, zero: np.ndarray | float, dtype: type
    ) -> list[ir.Value]:
        zeros = np.broadcast_to(zero, np.shape(step)).copy()
        return [self.constant(f"{role}.step", step), self.constant(f"{role}.zero", zeros, dtype)]

    def round_trip(
        self, role: str, value: ir.Value, encoding: list[ir.Value], decoding: list[ir.Value], axis: int
    ) -> ir.Value:
        codes = self.add("QuantizeLinear", f"{role}.codes", [value, *encoding], encoding[1].dtype or FLOAT, axis=axis)
        return self.add("DequantizeLinear", f"{role}.rounded", [codes, *decoding], axis=axis)

    def smoothed_input(self) -> ir.Value:
        shape = (-1, 1, 1) if self.node.op_type == "Conv" else (-1,)
        return self.add("Mul", "smoothed", [self.source, self.constant("factors", 1 / self.factors.reshape(shape))])

    def weight_steps(self) -> np.ndarray:
        return np.maximum(_largest(self.weights, self.axis) / 127, 1e-6)


def _largest(weights: np.ndarray, axis: int) -> np.ndarray:
    return np.abs(weights).max(axis=tuple(i for i in range(weights.ndim) if i != axis))


def _along(vector: np.ndarray, axis: int, rank: int) -> np.ndarray:
    return vector.reshape([-1 if i == axis else 1 for i in range(rank)])


def _layer(graph: ir.Graph, node: ir.Node, ranges: Ranges) -> Layer | None:
    """None for what stays in float: narrow layers, shortcuts, depthwise filters, and attention's own products."""
    if node.op_type not in ("Conv", "MatMul") or node.attributes.get_int("group", 1) != 1:
        return None
    source, stored = node.inputs[:2]
    weights = array_of(stored)
    if source is None or stored is None or weights is None or weights.ndim not in (2, 4):
        return None
    pooled = node.op_type == "Conv" and source.shape is not None and source.shape[-1] == 1
    if min(weights.shape[:2]) <= NARROW or "shortcut" in str(stored.name) or pooled:
        return None
    inputs = 1 if node.op_type == "Conv" else 0
    seen = ranges[str(source.name)] * HEADROOM
    input_peaks, weight_peaks = np.abs(seen).max(axis=0), _largest(weights, inputs)
    # The floors keep a channel that was near zero in the samples usable.
    factors = np.maximum(input_peaks, input_peaks.max() / 100 + 1e-6) ** ALPHA
    factors = factors / np.maximum(weight_peaks, weight_peaks.max() / 100 + 1e-9) ** (1 - ALPHA)
    factors *= max((input_peaks / factors).max(), 1e-6) / 8  # smoothed inputs peak at 8, where FP16 steps are fine
    low, high = min((seen[0] / factors).min(), 0), max((seen[1] / factors).max(), 1e-3)
    return Layer(graph, node, source, weights * _along(factors, inputs, weights.ndim), factors, low, high)


def _for_tensorrt(layer: Layer) -> None:
    qparams = layer.scale_and_zero("input", max(layer.high, -layer.low) / 127, 0, np.int8)
    layer.node.replace_input_with(0, layer.round_trip("input", layer.smoothed_input(), qparams, qparams, 1))
    qparams = layer.scale_and_zero("weights", layer.weight_steps(), 0, np.int8)
    weights = layer.constant("weights", layer.weights, np.float16)  # which is what the graph is about to become
    layer.node.replace_input_with(1, layer.round_trip("weights", weights, qparams, qparams, layer.axis))


def _for_cpu(layer: Layer, ranges: Ranges) -> None:
    node, step = layer.node, (layer.high - layer.low) / 255
    zero, weight_steps = round(-layer.low / step), layer.weight_steps()
    codes = np.round(layer.weights / _along(weight_steps, layer.axis, layer.weights.ndim))
    plain = layer.scale_and_zero("input", step, zero, np.uint8)
    # Smoothing is a product of its own: quantising with a step for each channel is many times slower.
    node.replace_input_with(0, layer.round_trip("input", layer.smoothed_input(), plain, plain, 1))
    if node.op_type == "Conv":
        # The convolution must see one output step, but the Dequantize of that pair may have one for each
        # channel. That gives every output channel all 256 codes, for free.
        result = node.outputs[0]
        low, high = ranges[str(result.name)]
        output_steps = np.maximum(high - low, (high - low).max() / 100 + 1e-6) * (2 * HEADROOM - 1) / 255
        centres = np.round((high + low) / 2 / output_steps).clip(-127, 127)
        steps_that_fit = np.maximum(high / (127 + centres + 1e-3), -low / (127 - centres + 1e-3))
        output_steps = np.maximum(output_steps, steps_that_fit)
        weight_steps = weight_steps / output_steps
        bias = array_of(node.inputs[2]) if len(node.inputs) > 2 else None
        bias = (0 if bias is None else bias) / output_steps - centres
        stored = layer.constant("bias", np.round(bias / (step * weight_steps)).clip(-2e9, 2e9), np.int32)
        node.resize_inputs(3)
        qparams = layer.scale_and_zero("bias", step * weight_steps, 0, np.int32)
        node.replace_input_with(2, layer.add("DequantizeLinear", "bias.rounded", [stored, *qparams], axis=0))
        readers = list(result.uses())
        encoding = layer.scale_and_zero("output", 1, 128, np.uint8)
        decoding = layer.scale_and_zero("spread", output_steps, 128 - centres, np.uint8)
        restored = layer.round_trip("output", result, encoding, decoding, 1)
        for reader, index in readers:
            reader.replace_input_with(index, restored)
    stored = layer.constant("weights", codes, np.int8)
    qparams = layer.scale_and_zero("weights", weight_steps, 0, np.int8)
    node.replace_input_with(1, layer.add("DequantizeLinear", "weights.rounded", [stored, *qparams], axis=layer.axis))


def quantise(graph: ir.Graph, ranges: Ranges, target: str, kept: set[ir.Node]) -> int:
    """Returns how many layers now run in INT8."""
    count = 0
    for node in reversed(list(graph)):  # a layer's input keeps its name until the layer before is done
        if node not in kept and not node.outputs[0].is_graph_output() and (layer := _layer(graph, node, ranges)):
            if target == "cpu":
                _for_cpu(layer, ranges)
            else:
                _for_tensorrt(layer)
            count += 1
    return count
