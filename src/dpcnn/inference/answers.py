"""Predictions as the columns and JSON rows that the command and the server both give."""

from typing import Any

import numpy as np
import orjson

from dpcnn.errors import DPCNNError
from dpcnn.inference.predictor import Predictor

_MOST_SCORES = 2_000_000  # texts times classes held at once


def answer_columns(
    predictor: Predictor, texts: list[str], top: int | None = None, min_probability: float | None = None
) -> dict[str, list[Any]]:
    """`label` and `probability`, or `labels` and `probabilities`; and `top`, if it is asked for.

    Below `min_probability` the label is None. For a multi-label model it replaces the saved threshold.
    """
    if top is not None and top < 1:
        raise DPCNNError(f"top must be at least 1, not {top}.")
    if min_probability is not None and not 0 <= min_probability <= 1:
        raise DPCNNError(f"The least probability must be from 0 to 1, not {min_probability}.")
    step = _MOST_SCORES // len(predictor.classes_)
    columns = _columns(predictor, texts[:step], top, min_probability)
    for start in range(step, len(texts), step):
        for name, values in _columns(predictor, texts[start : start + step], top, min_probability).items():
            columns[name] += values
    return columns


def _columns(
    predictor: Predictor, texts: list[str], top: int | None, min_probability: float | None
) -> dict[str, list[Any]]:
    probabilities, classes = predictor.predict_proba(texts), predictor.classes_.astype(object)
    columns: dict[str, list[Any]]
    if predictor.multilabel:
        applies = predictor.decide(probabilities) if min_probability is None else probabilities >= min_probability
        rows, places = applies.nonzero()
        places = places[np.lexsort((-probabilities[rows, places], rows))]
        ends = applies.sum(1).cumsum().tolist()
        parts = list(map(slice, [0, *ends], ends))
        flat = {"labels": classes[places].tolist(), "probabilities": probabilities[rows, places].tolist()}
        columns = {name: [values[part] for part in parts] for name, values in flat.items()}
    else:
        places = predictor.decide(probabilities)
        labels, best = classes[places], probabilities[np.arange(len(places)), places]
        if min_probability:
            labels[best < min_probability] = None
        columns = {"label": labels.tolist(), "probability": best.tolist()}
    if top:
        order = np.argsort(-probabilities, axis=1, kind="stable")[:, :top]
        ranked = zip(classes[order].tolist(), np.take_along_axis(probabilities, order, 1).tolist(), strict=True)
        columns["top"] = [[{"label": y, "probability": p} for y, p in zip(*row, strict=True)] for row in ranked]
    return columns


def answer_rows(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def json_lines(columns: dict[str, list[Any]]) -> bytes:
    """One JSON object a line."""
    if list(columns) != ["label", "probability"] or not columns["label"]:
        return b"".join(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in answer_rows(columns))
    # The common case, with no Python run for each text.
    openings = {label: b'{"label":%b,"probability":' % orjson.dumps(label) for label in set(columns["label"])}
    parts = [b"}\n"] * (3 * len(columns["label"]))
    parts[0::3] = map(openings.__getitem__, columns["label"])
    parts[1::3] = orjson.dumps(columns["probability"])[1:-1].split(b",")
    return b"".join(parts)
