"""Predictions as the columns and JSON rows that the command and the server both give."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from dpcnn.errors import DPCNNError
from dpcnn.inference.predictor import Predictor
from dpcnn.tasks import MultiLabel, Regression, SingleLabel

_MOST_SCORES = 2_000_000  # texts times classes held at once

Columns = dict[str, list[Any]]


def answer_columns(
    predictor: Predictor,
    texts: list[str],
    top: int | None = None,
    min_probability: float | None = None,
    probabilities: bool = False,
) -> Columns:
    """`label` and `probability`, `labels` and `probabilities`, or `score`; and `top`, if it is asked for.

    `min_probability` replaces the model's threshold. `probabilities` adds `probability_<class>` for each class.
    """
    task: Any = predictor.task
    if not task.classes and (top is not None or min_probability is not None or probabilities):
        raise DPCNNError("A regression model answers with a score, so it has no top labels and no probabilities.")
    if top is not None and top < 1:
        raise DPCNNError(f"top must be at least 1, not {top}.")
    if min_probability is not None:
        check_min_probability(min_probability)
        task = replace(task, threshold=min_probability)
    columns: Columns = {}
    step = _MOST_SCORES // task.outputs
    for start in range(0, max(len(texts), 1), step):
        predictions = predictor.predictions(texts[start : start + step])
        found = _COLUMNS[type(task)](task, predictions)
        if top:
            found["top"] = _likeliest(task, predictions, top)
        if probabilities:
            found |= zip((f"probability_{name}" for name in task.classes), predictions.T.tolist(), strict=True)
        for name, values in found.items():
            columns.setdefault(name, []).extend(values)
    return columns


def check_min_probability(min_probability: float) -> None:
    if not 0 <= min_probability <= 1:
        raise DPCNNError(f"The least probability must be from 0 to 1, not {min_probability}.")


def _label_columns(task: SingleLabel, probabilities: np.ndarray) -> Columns:
    return {"label": task.answers(task.decide(probabilities)).tolist(), "probability": probabilities.max(1).tolist()}


def _labels_columns(task: MultiLabel, probabilities: np.ndarray) -> Columns:
    """Each text's labels come in falling order of probability."""
    applies = task.decide(probabilities)
    rows, places = applies.nonzero()
    places = places[np.lexsort((-probabilities[rows, places], rows))]
    ends = applies.sum(1).cumsum().tolist()
    parts = list(map(slice, [0, *ends], ends))
    flat = {"labels": task.labels[places].tolist(), "probabilities": probabilities[rows, places].tolist()}
    return {name: [values[part] for part in parts] for name, values in flat.items()}


def _score_columns(task: Regression, scores: np.ndarray) -> Columns:
    return {"score": task.decide(scores).tolist()}


_COLUMNS: dict[type, Callable[[Any, np.ndarray], Columns]] = {
    SingleLabel: _label_columns,
    MultiLabel: _labels_columns,
    Regression: _score_columns,
}


def _likeliest(task: SingleLabel | MultiLabel, probabilities: np.ndarray, count: int) -> list[list[dict[str, Any]]]:
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, :count]
    ranked = zip(task.labels[order].tolist(), np.take_along_axis(probabilities, order, 1).tolist(), strict=True)
    return [[{"label": y, "probability": p} for y, p in zip(*row, strict=True)] for row in ranked]


def answer_rows(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def json_lines(columns: Columns) -> bytes:
    """One JSON object a line."""
    if list(columns) != ["label", "probability"] or not columns["label"]:
        return b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in answer_rows(columns))
    # The common case, with no Python run for each text.
    openings = {label: b'{"label":%b,"probability":' % orjson.dumps(label) for label in set(columns["label"])}
    parts = [b"}\n"] * (3 * len(columns["label"]))
    parts[0::3] = map(openings.__getitem__, columns["label"])
    parts[1::3] = orjson.dumps(columns["probability"])[1:-1].split(b",")
    return b"".join(parts)
