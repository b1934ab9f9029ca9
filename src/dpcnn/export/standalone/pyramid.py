"""The pyramid's scores: `inference/pyramid.py`, around the model's own graph."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dpcnn.export.standalone.builder import Graph
from dpcnn.export.standalone.layout import count_regions, crop, lay_out, regions_of
from dpcnn.export.standalone.runs import in_batches, offsets_of, reduce_runs, sizes_of
from dpcnn.export.standalone.tables import StoredTable
from dpcnn.export.standalone.tokenizer import Tokens
from dpcnn.export.standalone.values import Value
from dpcnn.inference import graph as network
from dpcnn.inference.pyramid import PyramidPath

_RUN = 1 << 20  # positions times maps at a time. The predictor takes fewer, but here a run has far more operators


class Pyramid:
    def __init__(self, graph: Graph, path: PyramidPath, outputs: int) -> None:
        self._architecture, self._network, self._outputs = path.architecture, path.graph, outputs
        self._tables = {name: StoredTable(graph, table) for name, table in path.tables.items()}

    def scores(self, tokens: Tokens) -> Value:
        architecture = self._architecture
        tokens = crop(tokens, architecture.fixed_length)
        limit = _RUN // (architecture.maps or 1)
        positions = count_regions(architecture, tokens.lengths) + 1
        return in_batches(positions, limit, lambda start, end: self._run(tokens.between(start, end)), self._outputs)

    def known_shares(self, tokens: Tokens) -> Value:
        known = offsets_of(self._tables["words"].index.find(tokens.keys) > 0)[tokens.offsets]
        return ((sizes_of(known) + 1).cast(np.float32) / (tokens.lengths + 1)).column()

    def _run(self, tokens: Tokens) -> Value:
        regions = regions_of(self._architecture, tokens)
        inputs = {f"sums.{name}": table.sum_regions(tokens, regions) for name, table in self._tables.items()}
        for depth, level in enumerate(lay_out(self._architecture, tokens.lengths)):
            inputs |= {f"levels.{depth}.{field}": value for field, value in level._asdict().items()}
        return _embed(tokens.keys.graph, self._network, inputs)["scores"]


def _embed(graph: Graph, stored: network.Graph, inputs: Mapping[str, Value]) -> dict[str, Value]:
    """Copy the network's nodes, and return its values by name."""
    source = onnx.shape_inference.infer_shapes(stored.content).graph
    dtypes = {
        described.name: helper.tensor_dtype_to_np_dtype(described.type.tensor_type.elem_type)
        for described in source.value_info
        if described.type.tensor_type.elem_type
    }
    weights = stored.initializers
    constants = {each.name: numpy_helper.to_array(each) for each in source.initializer if each.name not in weights}
    values = {name: graph.constant(array) for name, array in (weights | constants).items()} | dict(inputs)
    for node in source.node:
        operands = [values[name] if name else None for name in node.input]
        reduction = next((each.s.decode() for each in node.attribute if each.name == "reduction"), "none")
        if node.op_type == "ScatterND" and reduction != "none":
            results = [_reduce_documents(reduction, *(values[name] for name in node.input))]
        else:
            results = graph.copy(node, operands, [dtypes.get(name, np.float32) for name in node.output])
        values.update(zip(node.output, results, strict=True))
    return values


def _reduce_documents(kind: str, starts: Value, owners: Value, rows: Value) -> Value:
    """What ScatterND makes of each document's rows, in a form that is right on any number of threads too.

    The predictor has one thread, but whoever opens the exported file chooses how many it gets.
    """
    graph, owners = rows.graph, owners.reshape(-1)
    in_gap = owners == owners[-1]
    gaps = in_gap.nonzero()
    offsets = gaps.like([0]).joined(gaps - graph.arange(gaps.size))
    padded = starts[:1].op("Concat", rows, axis=0)  # what a reduction starts from changes nothing
    places = owners.like([0]).joined((~in_gap).nonzero() + 1)
    return reduce_runs(kind, lambda members: padded.rows(places[members]), offsets, starts.width).joined(starts[-1:])
