"""A trained network as the predictor's tables and ONNX graph.

The graph is traced from the network's own `forward`, so this file spells single operations and knows no architecture.
"""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, fx, nn

from dpcnn.inference.paths import PyramidPath
from dpcnn.inference.tables import Table
from dpcnn.network import operations
from dpcnn.network.dpcnn import DPCNN


def export(network: DPCNN) -> PyramidPath:
    tables = {}
    for name, table in network.tables.items():
        projection = None
        if table.projection:
            projection = _array(table.projection.weight.T / (1 if table.divisors is None else table.divisors))
        tables[name] = Table.of(network.vocabularies[name], _array(table.weight), projection)
    return PyramidPath(network.config, tables, _Graph(_Dense(network)).serialise())


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()


class _Dense(nn.Module):
    """Everything after the table lookups."""

    def __init__(self, network: DPCNN) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.network.classify(self.network.regions(inputs), inputs)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, operations.Convolution) or super().is_leaf_module(module, name)


class _Graph:
    """Values are names. A method that is named after one of `operations` gives that operation in ONNX."""

    def __init__(self, module: nn.Module) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self.inputs: set[str] = set()
        self.outputs = ["scores"]
        spelling = {operator.add: "Add", operator.mul: "Mul", torch.relu: "Relu"}
        values: dict[fx.Node, str] = {}
        for node in _Tracer(autowrap_functions=operations.STEPS).trace(module).nodes:
            arguments: Any = fx.map_arg(node.args, values.__getitem__)
            if node.op == "placeholder":
                values[node] = ""
            elif node.op == "output":
                self.nodes.append(helper.make_node("Identity", arguments, ["scores"]))
            elif node.op == "get_attr":
                values[node] = self.constant(_array(module.get_parameter(str(node.target))))
            elif node.op == "call_module":
                values[node] = self.layer(module.get_submodule(str(node.target)), *arguments)
            elif node.target is operator.getitem:
                self.inputs.add(values.setdefault(node, arguments[1]))
            elif node.target in spelling:
                values[node] = self.node(spelling[node.target], *arguments)
            else:
                values[node] = getattr(self, node.target.__name__)(*arguments)  # type: ignore[union-attr]

    def serialise(self) -> bytes:
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, [None])
            if name.startswith(("pool", "owners"))
            else helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None])
            for name in sorted(self.inputs & {name for node in self.nodes for name in node.input})
        ]
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "dpcnn", inputs, outputs, list(self.constants.values()))
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(np.asarray(value)) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, array: np.ndarray) -> str:
        tensor = numpy_helper.from_array(array, f"c{len(self.constants)}")
        return self.constants.setdefault((array.shape, array.dtype, array.tobytes()), tensor).name

    def layer(self, layer: nn.Module, x: str) -> str:
        if isinstance(layer, nn.Dropout):
            return x
        if isinstance(layer, nn.ReLU):
            return self.node("Relu", x)
        assert isinstance(layer, nn.Linear | operations.Convolution)
        weight = _array(layer.weight.flatten(1).T)
        if isinstance(layer, operations.Convolution):  # row -1 and the one past the end both become the last gap row
            last = self.node("Sub", self.node("Gather", self.node("Shape", x), 0), 1)
            rows = self.node("Add", self.node("Range", 0, self.node("Add", last, 1), 1), [[-1], [0], [1]])
            windows = self.node("Gather", x, self.node("Transpose", self.node("Min", rows, last)))
            x = self.node("Reshape", windows, [-1, len(weight)])
        return self.node("Gemm", x, weight, *([] if layer.bias is None else [_array(layer.bias)]))

    def activate(self, x: str, mask: str) -> str:
        return self.node("Mul", self.node("Relu", x), mask)

    def pool(self, x: str, rows: str) -> str:
        thirds = (self.node("Slice", rows, [i], [end], [0], [2]) for i, end in enumerate([-1, 2**62, 2**62]))
        return self.node("Max", *(self.node("Gather", x, third) for third in thirds))

    def document_max(self, x: str, bounds: str, owners: str) -> str:
        return self._reduce("document_max", "max", x, owners)

    def document_sum(self, x: str, bounds: str, owners: str, shares: str) -> str:
        return self.node("Mul", self._reduce("document_sum", "add", x, owners), shares)

    def squash(self, z: str) -> str:
        squares = self.node("ReduceSumSquare", z, [1])
        return self.node("Div", z, self.node("Sqrt", self.node("Add", squares, np.float32(1))))

    def join(self, left: str, right: str) -> str:
        return self.node("Concat", left, right, axis=1)

    def _reduce(self, name: str, reduction: str, x: str, owners: str) -> str:
        """The running value is an input and an output, so that a long document can be read in windows."""
        reduced = self.node("ScatterND", name, self.node("Unsqueeze", owners, [1]), x, reduction=reduction)
        self.nodes.append(helper.make_node("Identity", [reduced], [f"next_{name}"]))
        self.inputs.add(name)
        self.outputs.append(f"next_{name}")
        return self.node("Slice", reduced, [0], [-1])
