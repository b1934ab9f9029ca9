"""A traced network as the predictor's ONNX graph, in float32. inference/graph.py lists its inputs and outputs.

This file spells single steps, and knows no architecture.
"""

import operator
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, fx, nn

from dpcnn.errors import DPCNNError
from dpcnn.export.tracing import Trace
from dpcnn.inference.graph import Graph
from dpcnn.network import Convolution, operations
from dpcnn.network.embedding import BagEmbedding

OPSET = 18
_LEVEL_FIELDS = {"gaps": (np.int64, 2), "owners": (np.int64, 2), "pool": (np.int64, 1), "shares": (np.float32, 2)}
_UNARY = {"relu": "Relu", "tanh": "Tanh", "sigmoid": "Sigmoid", "dropout": "Identity", "identity": "Identity"}
_BINARY = {"sub": "Sub", "mul": "Mul", "truediv": "Div"}
_OPERATIONS = ("zero_gaps", "activate", "pool", "document_max", "document_sum", "squash")
_EXPORTABLE = "Linear, Convolution, LayerNorm, Dropout, ReLU, GELU, SiLU, Tanh, Sigmoid, + - * /, torch.cat"


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy().copy()


class GraphWriter:
    """A value is the name of a tensor, and a level is its depth. Each of network/operations.py has a method here."""

    domains = {"": OPSET}  # noqa: RUF012

    def __init__(self, trace: Trace, weights: dict[str, np.ndarray]) -> None:
        self.trace, self.weights = trace, dict(weights)
        self.step: fx.Node  # the one being spelt
        self._nodes: dict[tuple[Any, ...], onnx.NodeProto] = {}
        self._initializers: dict[Any, onnx.TensorProto] = {}
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []
        self._uses: list[str] = []

    def write(self) -> Graph:
        values: dict[fx.Node, Any] = {}
        for step in self.trace.module.graph.nodes:
            self.step = step
            arguments, options = fx.map_arg((step.args, step.kwargs), values.__getitem__)
            values[step] = self._spell(arguments, options)
        parts = self._nodes.values(), "dpcnn", self._inputs.values(), self._outputs, self._initializers.values()
        opsets = [helper.make_opsetid(*domain) for domain in self.domains.items()]
        model = helper.make_model(helper.make_graph(*parts), ir_version=9, opset_imports=opsets)  # type: ignore[arg-type]
        return Graph(model.SerializeToString(), self.weights, self._uses)

    # The network's steps

    def convolution(self, x: Any, name: str) -> Any:
        """One matrix product over each row beside its neighbours. Row -1 and the one past the end are the last gap."""
        rows = self.node("Gather", self.node("Shape", x), 0)
        neighbours = self.node("Add", self.node("Unsqueeze", self.node("Range", 0, rows, 1), [1]), [-1, 0, 1])
        windows = self.node("Gather", x, self.node("Min", neighbours, self.node("Sub", rows, 1)))
        weight = self.node("Flatten", self.weight(f"{name}.weight"))
        return self.node("Gemm", self.node("Flatten", windows), weight, self.weight(f"{name}.bias"), transB=1)

    def linear(self, x: Any, name: str) -> Any:
        return self.node("Gemm", x, self.weight(f"{name}.weight"), *self._optional(f"{name}.bias"), transB=1)

    def add(self, left: Any, right: Any) -> Any:
        return self.node("Add", left, right)

    def zero_gaps(self, x: Any, depth: int) -> Any:
        return self.fill_gaps(x, depth, np.float32(0))

    def activate(self, x: Any, depth: int) -> Any:
        return self.zero_gaps(self.node("Relu", x), depth)

    def pool(self, x: Any, depth: int) -> Any:
        rows, end = self.level(depth, "pool"), np.iinfo(np.int64).max
        thirds = [self.node("Slice", rows, [first], [last], [0], [2]) for first, last in [(0, -1), (1, end), (2, end)]]
        return self.node("Max", *(self.node("Gather", x, third) for third in thirds))

    def document_max(self, x: Any, depth: int) -> Any:
        return self.reduce(x, depth, "max", np.float32(-np.inf))

    def document_sum(self, x: Any, depth: int) -> Any:
        return self.node("Mul", self.reduce(x, depth, "add", np.float32(0)), self.level(depth, "shares"))

    def squash(self, z: Any) -> Any:
        squares = self.node("ReduceSumSquare", z, [1])
        return self.node("Div", z, self.node("Sqrt", self.node("Add", squares, np.float32(1))))

    # What they are made of

    def fill_gaps(self, x: Any, depth: int, value: np.generic) -> str:
        row = np.full((1, self.trace.observed[self.step].width), value)
        rows = self.node("Expand", row, self.node("Shape", self.level(0, "gaps")))
        return self.node("ScatterND", x, self.level(depth, "gaps"), rows)

    def reduce(self, x: Any, depth: int, reduction: str, start: np.generic) -> str:
        """Over each document's rows. The running value is an optional input and an output, for reading in windows."""
        carry, width = f"carry.{len(self._outputs)}", self.trace.observed[self.step].width
        self._initializers[carry] = numpy_helper.from_array(np.full((1, width), start), carry)
        self._inputs[carry] = _declare(carry, start.dtype, [1, width])
        with_extra_document = self.node("Add", self.node("Shape", self.level(0, "gaps")), [1, 0])
        starts = self.node("Expand", carry, with_extra_document)
        reduced = self.node("ScatterND", starts, self.level(depth, "owners"), x, reduction=reduction)
        self._output(f"next_{carry}", reduced, start.dtype)
        return self.node("Slice", reduced, [0], [-1])

    def level(self, depth: int, field: str) -> str:
        return self._input(f"levels.{depth}.{field}", *_LEVEL_FIELDS[field])

    def weight(self, name: str) -> str:
        """Declared with no data, which the predictor supplies from the file's named weights."""
        name = self.trace.names.get(name, name)
        if name not in self.weights:  # it is computed from others, as under `weight_norm`
            raise self._refusal(name.rpartition(".")[2])
        if name not in self._initializers:
            array = self.weights[name]
            self._initializers[name] = TensorProto(
                name=f"weight.{len(self._uses)}",
                data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
                dims=array.shape,
                data_location=TensorProto.EXTERNAL,
            )
            self._uses.append(name)
        return self._initializers[name].name

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator, unless the same one is there already, and return its result."""
        names = list(map(self.tensor, inputs))
        key = (kind, *names, repr(attributes))
        if key not in self._nodes:
            self._nodes[key] = helper.make_node(kind, names, [f"v{len(self._nodes)}"], **attributes)
        return self._nodes[key].output[0]

    def tensor(self, value: Any) -> str:
        """The name of a value or of a constant."""
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        constant = numpy_helper.from_array(array, f"c{len(self._initializers)}")
        return self._initializers.setdefault((array.shape, array.dtype, array.tobytes()), constant).name

    def _input(self, name: str, dtype: Any, dimensions: int) -> str:
        self._inputs.setdefault(name, _declare(name, dtype, [None] * dimensions))
        return name

    def _output(self, name: str, value: Any, dtype: Any = np.float32) -> None:
        source = self.tensor(value)
        self._nodes[(name,)] = helper.make_node("Identity", [source], [name])
        self._outputs.append(_declare(name, dtype, [None, None]))

    def _optional(self, name: str) -> list[str]:
        return [self.weight(name)] if name in self.trace.names else []

    # From PyTorch's steps to those above

    def _spell(self, arguments: Any, options: dict[str, Any]) -> Any:
        step, target = self.step, self.step.target
        if step.op == "placeholder":
            return None
        if step.op == "output":
            scores, vectors = arguments[0]
            self._output("scores", scores)
            return self._output("vectors", vectors)
        if step.op == "get_attr":
            name = str(target).removeprefix("network.")
            constant = operator.attrgetter(str(target))(self.trace.module)
            return self.weight(name) if name in self.weights else self.tensor(as_array(constant))
        if step.op == "call_module":
            return self._layer(self.trace.module.get_submodule(str(target)), *arguments)
        if target is operator.getitem and arguments[0] is None:  # a table's name, or a level's depth
            return arguments[1]
        name = getattr(target, "__name__", str(target))
        if name in _OPERATIONS and target is getattr(operations, name):
            return getattr(self, name)(*arguments)
        return self._function(name, arguments, options)

    def _layer(self, layer: nn.Module, x: Any, *_: Any) -> Any:
        name = str(self.step.target).removeprefix("network.")
        if isinstance(layer, BagEmbedding):
            return self._input(f"sums.{x}", np.float32, 2)
        if type(layer) is Convolution:
            return self.convolution(x, name)
        if isinstance(layer, nn.Linear):
            return self.linear(x, name)
        if isinstance(layer, nn.LayerNorm) and layer.elementwise_affine and len(layer.normalized_shape) == 1:
            factors = self.weight(f"{name}.weight")
            return self.node("LayerNormalization", x, factors, *self._optional(f"{name}.bias"), epsilon=layer.eps)
        return self._function(type(layer).__name__, [x], {"approximate": getattr(layer, "approximate", "none")})

    def _function(self, name: str, arguments: Any, options: dict[str, Any]) -> Any:
        kind = name.lower()
        if kind == "cat" and options.get("dim", arguments[-1]) in (1, -1):
            return self.node("Concat", *arguments[0], axis=1)
        x, *others = (np.float32(value) if isinstance(value, int | float) else value for value in arguments)
        if kind == "add" and not options:
            return self.add(x, *others)
        if kind in _BINARY and not options:
            return self.node(_BINARY[kind], x, *others)
        if kind in _UNARY:
            return self.node(_UNARY[kind], x)
        if kind == "silu":
            return self.node("Mul", x, self.node("Sigmoid", x))
        if kind == "gelu" and options.get("approximate", "none") == "none":
            erf = self.node("Erf", self.node("Mul", x, np.float32(0.5**0.5)))
            return self.node("Mul", self.node("Mul", x, np.float32(0.5)), self.node("Add", erf, np.float32(1)))
        raise self._refusal(name)

    def _refusal(self, name: str) -> DPCNNError:
        layers = [path for path, _ in self.step.meta.get("nn_module_stack", {}).values()]
        layer = layers[-1].removeprefix("network").lstrip(".") if layers else ""
        place = f"The layer {layer} ({name})" if layer else f"The step {name}"
        return DPCNNError(f"{place} cannot be exported. These can: {_EXPORTABLE} and dpcnn.network.operations.")


def _declare(name: str, dtype: Any, shape: list[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
