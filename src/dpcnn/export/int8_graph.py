"""The same graph with its convolutions, shortcuts, pools and large linear layers in 8 bits.

Scales are static, from the ranges seen on sample texts, so that a text's answer does not depend on its batch.
"""

from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto
from torch import fx

from dpcnn.export.graph import OPSET, GraphWriter
from dpcnn.export.tracing import Trace
from dpcnn.network import operations

_MICROSOFT = "com.microsoft"  # its operators take the packed matrix as it is, channels last
_LARGEST_WEIGHT = 63  # two products with 255 then fit AVX2's 16-bit sums, so every processor gives the same bytes
_SMALLEST_MATRIX = 4096  # weights of a linear layer; a smaller one takes no time in float32
_TINY = 1e-12  # for a scale of something that is all zeros


class Bytes(NamedTuple):
    """A uint8 tensor that stands for `scale * (value - zero)`."""

    name: str
    scale: np.float32
    zero: np.uint8


class Int8GraphWriter(GraphWriter):
    """A value may also be `Bytes`. A step that has no 8-bit form here reads it as float32."""

    domains = {"": OPSET, _MICROSOFT: 1}  # noqa: RUF012

    def __init__(self, trace: Trace, weights: dict[str, np.ndarray]) -> None:
        super().__init__(trace, weights)
        self._exact = weights

    def convolution(self, x: Any, name: str) -> Bytes:
        x, (scale, zero) = self._bytes(x), self._grid(self.step)
        weight, weight_scales = self._rounded(f"{name}.weight")
        kernel = self.node("Transpose", weight, perm=[0, 2, 1])
        bias = self._rounded_bias(name, x, weight_scales)
        line = self.node("Unsqueeze", x.name, [0])
        inputs = line, x.scale, x.zero, kernel, weight_scales, np.int8(0), scale, zero, bias
        line = self.node("QLinearConv", *inputs, domain=_MICROSOFT, channels_last=1, pads=[1, 1])
        return Bytes(self.node("Squeeze", line, [0]), scale, zero)

    def linear(self, x: Any, name: str) -> Any:
        if self._exact[f"{name}.weight"].size < _SMALLEST_MATRIX:
            return super().linear(x, name)
        x, (weight, weight_scales) = self._bytes(x), self._rounded(f"{name}.weight")
        zeros = np.zeros(self.trace.observed[self.step].width, np.int8)
        bias = [self._rounded_bias(name, x, weight_scales)] if f"{name}.bias" in self.weights else []
        return self.node("QGemm", *x, weight, weight_scales, zeros, *bias, domain=_MICROSOFT, transB=1)

    def add(self, left: Any, right: Any) -> Any:
        if not isinstance(left, Bytes) and not isinstance(right, Bytes):
            return super().add(left, right)
        scale, zero = self._grid(self.step)
        terms = *self._bytes(left), *self._bytes(right, 1)
        return Bytes(self.node("QLinearAdd", *terms, scale, zero, domain=_MICROSOFT), scale, zero)

    def zero_gaps(self, x: Any, depth: int) -> Bytes:
        x = self._bytes(x)
        return x._replace(name=self.fill_gaps(x.name, depth, x.zero))

    def activate(self, x: Any, depth: int) -> Bytes:
        x = self._bytes(x)
        return self.zero_gaps(x._replace(name=self.node("Clip", x.name, x.zero)) if x.zero else x, depth)

    def pool(self, x: Any, depth: int) -> Bytes:
        x = self._bytes(x)
        line = self.node("Unsqueeze", self.node("Gather", x.name, self.level(depth, "pool")), [0])
        line = self.node("NhwcMaxPool", line, domain=_MICROSOFT, kernel_shape=[3], strides=[2])
        return x._replace(name=self.node("Squeeze", line, [0]))

    def document_max(self, x: Any, depth: int) -> Any:
        if not isinstance(x, Bytes):
            return super().document_max(x, depth)
        return x._replace(name=self.reduce(x.name, depth, "max", np.uint8(0)))

    def tensor(self, value: Any) -> str:
        return self.node("DequantizeLinear", *value) if isinstance(value, Bytes) else super().tensor(value)

    def _bytes(self, value: Any, argument: int = 0) -> Bytes:
        """That argument of the current step, in 8 bits."""
        if isinstance(value, Bytes):
            return value
        grid = self._grid(self.step.all_input_nodes[argument])
        return Bytes(self.node("QuantizeLinear", value, *grid), *grid)

    def _grid(self, step: fx.Node) -> tuple[np.float32, np.uint8]:
        """The scale and zero point that span a step's results. A zero point of 0 does the job of a following ReLU."""
        observed = self.trace.observed[step]
        rectified = all(reader.target is operations.activate for reader in step.users)
        low, high = 0.0 if rectified else min(observed.low, 0.0), max(observed.high, 0.0)
        scale = max((high - low) / 255, _TINY)
        return np.float32(scale), np.uint8(round(-low / scale))

    def _rounded(self, name: str) -> tuple[str, str]:
        """A weight as int8, and its scale for each output."""
        exact = self._exact[name]
        rows = exact.reshape(len(exact), -1)
        scales = np.maximum(np.abs(rows).max(1) / _LARGEST_WEIGHT, np.float32(_TINY))
        self.weights[name] = np.rint(rows / scales[:, None]).astype(np.int8).reshape(exact.shape)
        self.weights[f"{name}.scale"] = scales
        return self.weight(name), self.weight(f"{name}.scale")

    def _rounded_bias(self, layer: str, x: Bytes, weight_scales: str) -> str:
        """A layer's bias in the units of its 32-bit sums. ONNX Runtime works this out once, as it loads the graph."""
        steps = self.node("Div", self.weight(f"{layer}.bias"), self.node("Mul", weight_scales, x.scale))
        return self.node("Cast", self.node("Round", steps), to=TensorProto.INT32)
