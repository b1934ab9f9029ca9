"""A whole model as one graph: `inference/model.py`."""

import json

import numpy as np

from dpcnn.export.standalone import answers
from dpcnn.export.standalone.builder import Graph
from dpcnn.export.standalone.linear import linear_scores
from dpcnn.export.standalone.pyramid import Pyramid
from dpcnn.export.standalone.runs import in_batches, offsets_of, sizes_of
from dpcnn.export.standalone.tokenizer import Tokens, tokenize
from dpcnn.export.standalone.utf8 import decode
from dpcnn.export.standalone.values import Value
from dpcnn.inference.model import Model

_BATCH = 1 << 17  # bytes of text at a time; with a quarter of that, starting each operator costs a fifth more
_OUTPUTS_A_BYTE = 8  # so many of a text's outputs take as much memory as a byte of it does on the way


def spell_model(model: Model) -> bytes:
    graph = Graph()
    data, lengths = graph.input("bytes", np.uint8, ["bytes"]), graph.input("lengths", np.int64, ["texts"])
    offsets, outputs = _checked_offsets(data, lengths), model.task.outputs

    def read(start: Value, end: Value) -> Value:
        codes = decode(data[offsets.rows(start) : offsets.rows(end)], lengths[start:end])
        return _logits(model, tokenize(codes, model.tokenizer))

    logits = in_batches(sizes_of(offsets) + 1 + outputs // _OUTPUTS_A_BYTE, _BATCH, read, outputs)
    results = answers.outputs(model.task, model.calibration, logits)
    return graph.serialise(results, {"classes": json.dumps(model.classes)})


def _checked_offsets(data: Value, lengths: Value) -> Value:
    """Where each text starts. The run fails if the lengths do not fit the bytes, as when they count characters."""
    offsets = offsets_of(lengths)
    wrong = ((lengths < 0) | (lengths > data.size)).any() | (offsets[-1] != data.size)
    # ONNX has no assertion. An index out of range fails, and the message quotes the node's name.
    choices = offsets.reshape(1, -1)
    return choices.op("Gather", wrong.cast(np.int64), name="lengths must be the number of UTF-8 bytes in each text")


def _logits(model: Model, tokens: Tokens) -> Value:
    pyramid = Pyramid(tokens.keys.graph, model.pyramid, model.task.outputs)
    linear = linear_scores(model.linear, tokens) if model.linear else None
    logits = answers.route(
        model.mix, model.task, linear, lambda rows: pyramid.scores(tokens if rows is None else tokens.take(rows))
    )
    if not model.calibration.unknown_penalty:
        return logits
    return answers.penalised(model.calibration, logits, pyramid.known_shares(tokens))
