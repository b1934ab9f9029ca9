"""A network that is trained in the user's own loop: how it starts, and how it is saved and loaded."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dpcnn.config import Config, configure
from dpcnn.data.columns import as_list, as_texts
from dpcnn.data.labels import encode_labels
from dpcnn.errors import DPCNNError, needing_extras
from dpcnn.export.conversion import Network, changed_network, to_light, to_network
from dpcnn.export.layers import describe_layers
from dpcnn.export.tracing import evaluating
from dpcnn.inference.archive import Archive, Readable
from dpcnn.inference.model import Model
from dpcnn.inference.model_file import read_model, write_model
from dpcnn.inference.pyramid import PyramidPath
from dpcnn.network import DPCNN
from dpcnn.pretrained.inputs import gather_inputs
from dpcnn.sizing import sized
from dpcnn.tasks import MultiLabel, Regression, SingleLabel, Task
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.inputs import Input
from dpcnn.text.store import TokenStore
from dpcnn.text.tokenizer import Tokens

_PROBE_LENGTHS = np.array([0, 1, 7, 24])
_TOLERANCE = 5e-3  # of the largest score; a GPU multiplies float32 with 10 bits of precision


def prepare_network(texts: Sequence[str], outputs: int, settings: dict[str, Any]) -> tuple[Config, dict[str, Input]]:
    config = configure(settings)
    store = TokenStore(make_tokenizer(config))
    documents, tokens = store.add([as_texts(texts)]), store.tokens()
    config = sized(config, len(documents), len(tokens.words), outputs)
    with needing_extras():
        return config, gather_inputs(config, tokens, documents)


def save_network(network: DPCNN, path: str | os.PathLike[str], classes: Any, multilabel: bool) -> None:
    if broken := [name for name, weight in network.named_parameters() if not weight.isfinite().all()]:
        raise DPCNNError(f"The weight {broken[0]} is not finite, so training diverged. Lower the learning rate.")
    pyramid = to_light(network, reversible=True)
    outputs, task = pyramid.scores(_probe(pyramid)).shape[1], network.task
    if task is None or classes is not None or multilabel or task.outputs != outputs:
        task = _task(classes, outputs, multilabel)
    record = {"layers": describe_layers(network, pyramid)}
    archive = write_model(Model(task, network.encoder.tokenizer, pyramid, recipe=network.config.recipe, record=record))
    if not _agree(network, read_model(archive).pyramid):
        raise DPCNNError(
            "The network cannot be exported: its traced steps give other scores than it does. A text's scores must "
            "not depend on its batch, and no layer may overwrite a tensor that another still reads (inplace=True)."
        )
    archive.save(path)


def load_network(kind: type[Network], source: Readable) -> Network:
    archive = Archive.open(source, "model")
    model = read_model(archive, archive.name)
    network = to_network(model, kind)
    if not model.pyramid.graph.quantised and not _agree(network, model.pyramid):  # only dpcnn's own are quantised
        raise changed_network("the same weights give other scores")
    return network


def _task(classes: Any, outputs: int, multilabel: bool) -> Task:
    if classes is None and outputs == 1 and not multilabel:
        return Regression()
    labels = encode_labels(range(outputs) if classes is None else as_list(classes, "classes"))
    if labels.multilabel or not len(labels) == len(labels.classes) == outputs:
        raise DPCNNError(f"The network has {outputs} output(s), so classes must be that many different labels.")
    if outputs == 1 and not multilabel:
        raise DPCNNError("A softmax needs two classes. Leave classes out for a score, or pass multilabel=True.")
    in_order = [labels.classes[code] for code in labels.codes]
    return MultiLabel(in_order) if multilabel else SingleLabel(in_order)


def _agree(network: DPCNN, pyramid: PyramidPath) -> bool:
    tokens = _probe(pyramid)
    with evaluating(network), torch.no_grad():
        expected = network(network.pack(tokens)).float().cpu().numpy()
    return bool(np.abs(pyramid.scores(tokens) - expected).max() <= _TOLERANCE * np.abs(expected).max() + 1e-6)


def _probe(pyramid: PyramidPath) -> Tokens:
    """A few texts of the first table's most frequent words. Where it keeps only their keys, they have no letters."""
    vocabulary, count = next(iter(pyramid.tables.values())).vocabulary, int(_PROBE_LENGTHS.sum())
    words = vocabulary.words
    if words is None:
        keys = np.resize(vocabulary.keys[:count], count)
        words = Tokens(
            np.arange(count + 1), np.arange(count), keys, np.empty(0, np.uint32), np.zeros(count + 1, np.int64)
        )
    offsets = np.append(0, _PROBE_LENGTHS.cumsum())
    return words._replace(offsets=offsets, words=np.resize(words.words[:count], count).astype(np.int32))
