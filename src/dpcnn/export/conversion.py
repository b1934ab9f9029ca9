"""A network to its light form, which predicts without PyTorch, and back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch

from dpcnn.config import recorded_config
from dpcnn.errors import DPCNNError
from dpcnn.export.graph import GraphWriter, as_array
from dpcnn.export.int8_graph import Int8GraphWriter
from dpcnn.export.tracing import trace
from dpcnn.inference.format_1 import require_named_weights
from dpcnn.inference.graph import Graph
from dpcnn.inference.model import Model
from dpcnn.inference.pyramid import PyramidPath
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.network import DPCNN
from dpcnn.network.embedding import BagEmbedding
from dpcnn.text.inputs import Input
from dpcnn.text.tokenizer import Tokens

Network = TypeVar("Network", bound=DPCNN)

_TABLES, _VIEWS = "encoder.regions.tables.", "encoder.regions.views."


def to_light(network: DPCNN, reversible: bool = False) -> PyramidPath:
    """In float32. `to_network` gives the same function back and, if `reversible`, the same weights."""
    tables = {name: _table(embedding, reversible) for name, embedding in network.tables.items()}
    graph = GraphWriter(trace(network, [network.pack([""])]), _dense_weights(network)).write()
    return PyramidPath(network.encoder.architecture, tables, graph)


def int8_graph(network: DPCNN, samples: Sequence[Tokens]) -> Graph:
    """The graph of `to_light` in 8 bits, scaled for texts like `samples`."""
    return Int8GraphWriter(trace(network, list(map(network.pack, samples))), _dense_weights(network)).write()


def to_network(model: Model, kind: type[Network]) -> Network:
    require_named_weights(model.pyramid, "become a network")
    with torch.random.fork_rng([]):  # the starting weights are thrown away, so they should not move the caller's seed
        network = kind(recorded_config(model.architecture, model.recipe), stored_inputs(model), model.task.outputs)
    network.encoder.tokenizer, network.task = model.tokenizer, model.task
    for name, embedding in network.tables.items():
        if embedding.projection:
            projection = torch.tensor(model.pyramid.tables[name].projection)
            embedding.projection.weight.data = (projection * _divisors(embedding)).T.contiguous()
    stored, own = exact_weights(model.pyramid.graph), _dense_parameters(network)
    for name in sorted(stored.keys() | own.keys()):
        if name not in stored or name not in own or stored[name].shape != own[name].shape:
            raise changed_network(f"they differ in {name}")
        own[name].data.copy_(torch.from_numpy(stored[name]))
    return network.eval()


def changed_network(evidence: str) -> DPCNNError:
    return DPCNNError(
        f"The model was saved from another network than this class builds: {evidence}. "
        "Call `load` on a subclass of DPCNN that makes the same changes in its __init__."
    )


def stored_inputs(model: Model) -> dict[str, Input]:
    """The terms of a model's region embedding, starting from its tables."""
    inputs, weights = {}, model.pyramid.graph.weights
    for name, table in model.pyramid.tables.items():
        vocabulary, rows = table.unfolded()
        inputs[name] = Input(vocabulary, rows=rows, frozen=True, view_bias=weights.get(f"{_VIEWS}{name}.bias"))
        if table.projection is not None:
            averaged = name == "words" and model.architecture.region_input == "mean"
            inputs[name] = replace(inputs[name], vector_dim=rows.shape[1], averaged=averaged)
    if "words" in inputs:
        inputs["words"] = replace(inputs["words"], frozen=model.recipe.get("tune_vectors") is False)
    return inputs


def exact_weights(graph: Graph) -> dict[str, np.ndarray]:
    """The graph's weights in float32."""
    weights = dict(graph.weights)
    for name, weight in graph.weights.items():
        if weight.dtype == np.int8:
            weights[name] = (weight.T * weights.pop(f"{name}.scale")).T
    return weights


def _table(embedding: BagEmbedding, reversible: bool) -> EmbeddingTable:
    projection = as_array(embedding.projection.weight.T / _divisors(embedding)) if embedding.projection else None
    return EmbeddingTable.of(embedding.vocabulary, as_array(embedding.weight), projection, reversible)


def _divisors(embedding: BagEmbedding) -> torch.Tensor | int:
    return 1 if embedding.divisors is None else embedding.divisors


def _dense_parameters(network: DPCNN) -> dict[str, torch.Tensor]:
    """The parameters and buffers outside the tables."""
    named = [*network.named_parameters(), *network.named_buffers()]
    return {name: tensor for name, tensor in named if not name.startswith(_TABLES)}


def _dense_weights(network: DPCNN) -> dict[str, np.ndarray]:
    return {name: as_array(tensor) for name, tensor in _dense_parameters(network).items()}
