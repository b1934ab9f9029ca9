"""A tensor in an ONNX graph, with NumPy's operators. Each use of one adds a node to the graph."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

if TYPE_CHECKING:
    from dpcnn.export.standalone.builder import Graph

_END = np.iinfo(np.int64).max


def _arithmetic(kind: str, dtype: type | None = None) -> Any:
    """An operator whose other side first takes this side's type."""
    return lambda self, other: self.op(kind, self.like(other), dtype=dtype)


@dataclass(frozen=True, eq=False)
class Value:
    graph: "Graph"
    name: str
    dtype: np.dtype

    __add__, __sub__, __mul__, __truediv__ = map(_arithmetic, ("Add", "Sub", "Mul", "Div"))
    __floordiv__ = _arithmetic("Div")  # rounds towards zero
    __mod__, __pow__, __matmul__, __xor__ = map(_arithmetic, ("Mod", "Pow", "MatMul", "BitwiseXor"))
    __or__, minimum, maximum = map(_arithmetic, ("Or", "Min", "Max"))
    __lt__, __le__ = _arithmetic("Less", bool), _arithmetic("LessOrEqual", bool)
    __gt__, __ge__ = _arithmetic("Greater", bool), _arithmetic("GreaterOrEqual", bool)
    __eq__ = _arithmetic("Equal", bool)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __invert__(self) -> "Value":
        return self.op("Not")

    def __and__(self, other: Any) -> "Value":
        return self.op("And" if self.dtype == bool else "BitwiseAnd", self.like(other))

    def __rshift__(self, bits: int) -> "Value":
        """Only of unsigned numbers."""
        return self.op("BitShift", self.like(bits), direction="RIGHT")

    def __bool__(self) -> bool:
        raise TypeError("A value is known only when the graph runs: branch with Graph.when.")

    def __getitem__(self, key: "int | slice | Value | np.ndarray") -> "Value":
        """Along the first axis, by a place, a slice or a mask; or, of a vector, by a vector of places."""
        if isinstance(key, int):
            return self.rows(key)
        if isinstance(key, slice):
            start, stop = key.start, key.stop
            ends = (0 if start is None else start, _END if stop is None else stop)
            return self.op("Slice", *(end.reshape(1) if isinstance(end, Value) else [end] for end in ends))
        if key.dtype == bool:
            return self.op("Compress", key, axis=0)
        return self.op("GatherElements", key)  # six times as quick as Gather

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """Any operator, with this as its first input and, unless `dtype` says otherwise, the type of its output."""
        return self.graph.node(kind, [self, *others], [dtype or self.dtype], **attributes)[0]

    def like(self, other: Any) -> "Value":
        """A number, an array or another value in this one's type."""
        if isinstance(other, Value):
            return other.cast(self.dtype)
        return self.graph.constant(np.asarray(other).astype(self.dtype))

    def cast(self, dtype: Any) -> "Value":
        return (
            self if self.dtype == dtype else self.op("Cast", dtype=dtype, to=np_dtype_to_tensor_dtype(np.dtype(dtype)))
        )

    @property
    def size(self) -> "Value":
        return self.op("Size", dtype=np.int64)

    @property
    def width(self) -> "Value":
        return self.op("Shape", dtype=np.int64)[-1]

    def reshape(self, *shape: "int | Value") -> "Value":
        return self.op("Reshape", self.graph.vector(*shape), allowzero=1)

    def column(self) -> "Value":
        return self.op("Unsqueeze", [1])

    def rows(self, places: Any) -> "Value":
        return self.op("Gather", places)

    def put(self, places: "Value", values: Any, reduction: str = "none") -> "Value":
        """A copy of a vector with new values at some places. With a `reduction`, a place may come twice."""
        if not isinstance(values, Value):
            values = self.graph.full(places.size, values, self.dtype)
        return self.op("ScatterElements", places, values.cast(self.dtype), reduction=reduction)

    def joined(self, *others: Any) -> "Value":
        return self.op("Concat", *map(self.like, others), axis=0)

    def where(self, chosen: "Value", otherwise: Any) -> "Value":
        return chosen.graph.node("Where", [self, chosen, chosen.like(otherwise)], [chosen.dtype])[0]

    def cumsum(self) -> "Value":
        return self.cast(np.int64).op("CumSum", 0)

    def any(self) -> "Value":
        return self.cast(np.uint8).op("ReduceMax", keepdims=0).cast(bool)

    def nonzero(self) -> "Value":
        """The places at which a mask is true."""
        return self.graph.arange(self.size)[self]  # quicker than NonZero
