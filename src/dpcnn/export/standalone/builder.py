"""An ONNX graph under construction. Branches and loop bodies are Python functions of `Value`s."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dpcnn.export.standalone.values import Value

_OPSET, _IR_VERSION = 18, 9

Step = Callable[..., Sequence[Value]]
Shape = Sequence[int | str | None] | None


class Graph:
    def __init__(self) -> None:
        self._scopes: list[list[onnx.NodeProto]] = [[]]  # the main graph's nodes, then those of each open body
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}  # all in the main graph, so each is stored once
        self._inputs: list[onnx.ValueInfoProto] = []
        self._opsets = {"": _OPSET}
        self._numbers = count()

    def input(self, name: str, dtype: Any, shape: Shape) -> Value:
        value = Value(self, name, np.dtype(dtype))
        self._inputs.append(_describe(value, shape))
        return value

    def constant(self, array: np.ndarray) -> Value:
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        key = (array.dtype, array.shape, content)
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, self._new(array.dtype).name)
        return Value(self, self._constants[key].name, array.dtype)

    def node(self, kind: str, inputs: Sequence[Any], dtypes: Sequence[Any], **attributes: Any) -> list[Value]:
        """One output for each of `dtypes`. An input that is not a value becomes a constant."""
        outputs = [self._new(dtype) for dtype in dtypes]
        names = [self._value(operand).name for operand in inputs]
        self._scopes[-1].append(helper.make_node(kind, names, [value.name for value in outputs], **attributes))
        return outputs

    def vector(self, *numbers: int | Value) -> Value:
        if all(isinstance(number, int) for number in numbers):
            return self.constant(np.array(numbers, np.int64))
        first, *others = (number.reshape(1) if isinstance(number, Value) else self.vector(number) for number in numbers)
        return first.joined(*others) if others else first

    def arange(self, stop: Value) -> Value:
        return self.node("Range", [0, stop, 1], [np.int64])[0]

    def full(self, shape: int | Value | tuple[int | Value, ...], number: Any, dtype: Any = np.int64) -> Value:
        sizes = shape if isinstance(shape, tuple) else (shape,)
        return self.constant(np.array(number, dtype)).op("Expand", self.vector(*sizes))

    def when(self, condition: Value, step: Step, otherwise: Sequence[Value]) -> list[Value]:
        """`step() if condition else otherwise`"""
        branches = {"then_branch": self._body(step, []), "else_branch": self._body(lambda: otherwise, [])}
        return self.node("If", [condition], [value.dtype for value in otherwise], **branches)

    def repeat(self, condition: Callable[..., Value], step: Step, state: Sequence[Value]) -> list[Value]:
        """`while condition(*state): state = step(*state)`"""

        def turn(_number: Value, _going: Value, *before: Value) -> list[Value]:
            after = step(*before)
            return [condition(*after), *after]

        dtypes = [value.dtype for value in state]
        body = self._body(turn, [(np.int64, []), (bool, []), *((dtype, None) for dtype in dtypes)])
        return self.node("Loop", [np.iinfo(np.int64).max, condition(*state), *state], dtypes, body=body)

    def scan(self, step: Step, state: Value, rows: Value) -> list[Value]:
        """`for row in rows: state, output = step(state, row)`, on vectors. Gives the last state and every output."""
        body = self._body(step, [(state.dtype, [None]), (rows.dtype, [None])], [None])
        return self.node("Scan", [state, rows], [state.dtype, state.dtype], body=body, num_scan_inputs=1)

    def collect(self, turns: Value, step: Callable[[Value], Value], first: Value) -> Value:
        """`concatenate([first, *map(step, range(turns))])`"""

        def turn(number: Value, going: Value, so_far: Value) -> list[Value]:
            return [going, so_far.op("SequenceInsert", step(number))]

        body = self._body(turn, [(np.int64, []), (bool, []), (first.dtype, None)])
        for described in (body.input[-1], body.output[-1]):
            described.type.CopyFrom(helper.make_sequence_type_proto(described.type))
        (parts,) = self.node("Loop", [turns, True, first.op("SequenceConstruct")], [first.dtype], body=body)
        return parts.op("ConcatFromSequence", axis=0)

    def copy(self, node: onnx.NodeProto, inputs: Sequence[Value | None], dtypes: Sequence[Any]) -> list[Value]:
        """A node of another graph, on new inputs."""
        outputs = [self._new(dtype) for dtype in dtypes]
        names = ["" if value is None else value.name for value in inputs]
        self._scopes[-1].append(helper.make_node(node.op_type, names, [v.name for v in outputs], domain=node.domain))
        self._scopes[-1][-1].attribute.extend(node.attribute)
        self._opsets.setdefault(node.domain, 1)
        return outputs

    def serialise(self, outputs: Mapping[str, tuple[Value, Shape]], metadata: Mapping[str, str]) -> bytes:
        nodes, described = self._scopes[0].copy(), []
        for name, (value, shape) in outputs.items():
            nodes.append(helper.make_node("Identity", [value.name], [name]))
            described.append(_describe(Value(self, name, value.dtype), shape))
        nodes, needed = _prune(nodes, set(outputs))
        constants = [tensor for tensor in self._constants.values() if tensor.name in needed]
        graph = helper.make_graph(nodes, "dpcnn", self._inputs, described, constants)
        opsets = [helper.make_opsetid(*opset) for opset in self._opsets.items()]
        model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets, producer_name="dpcnn")
        helper.set_model_props(model, dict(metadata))
        return model.SerializeToString()

    def _new(self, dtype: Any) -> Value:
        return Value(self, f"_{next(self._numbers):x}", np.dtype(dtype))

    def _value(self, operand: Any) -> Value:
        return operand if isinstance(operand, Value) else self.constant(np.asarray(operand))

    def _body(self, step: Step, parameters: Sequence[tuple[Any, Shape]], shape: Shape = None) -> onnx.GraphProto:
        arguments = [self._new(dtype) for dtype, _ in parameters]
        self._scopes.append([])
        results = list(step(*arguments))
        made = {name for node in self._scopes[-1] for name in node.output}
        for place, result in enumerate(results):  # each output must come from a node of its own
            if result.name not in made:
                results[place] = result.op("Identity")
            made.discard(result.name)
        nodes, _ = _prune(self._scopes.pop(), {result.name for result in results})
        inputs = [_describe(value, known) for value, (_, known) in zip(arguments, parameters, strict=True)]
        return helper.make_graph(nodes, "body", inputs, [_describe(result, shape) for result in results])


def _describe(value: Value, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def _prune(nodes: list[onnx.NodeProto], outputs: set[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that `outputs` depend on, and every name that those read. ONNX Runtime would run the others too."""
    kept, needed = [], set(outputs)
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            kept.append(node)
            needed |= _reads(node)
    return kept[::-1], needed


def _reads(node: onnx.NodeProto) -> set[str]:
    inner = [each for attribute in node.attribute for each in attribute.g.node]
    return set(node.input).union(*map(_reads, inner))
