"""The report's worst answers, each explained as far as the time allows."""

from typing import Any

import numpy as np

from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.evaluations.classes import ClassEvaluation
from dpcnn.reporting.evaluations.regression import RegressionEvaluation
from dpcnn.shortening import cut

_MOST_MISTAKES = 30
_LENGTH = 3_000  # characters shown
_EXPLAINING = 2_000_000 * 64**2  # tokens read times maps squared, for all explanations: a few seconds
_MOST_READINGS = 500  # an explanation reads a text about once for each token, up to this


def wrong_labels(predictor: Predictor, evaluation: ClassEvaluation) -> list[dict[str, Any]]:
    """The rows with the most probable wrong labels. Each row's most probable one is explained."""
    wrong = evaluation.wrong[np.argsort(-evaluation.wrong.probabilities, kind="stable")]
    _, first_of_row = np.unique(wrong.rows, return_index=True)
    worst = wrong[np.sort(first_of_row)[:_MOST_MISTAKES]]
    labels = [evaluation.classes[code] for code in worst.codes]
    explained = _explained(predictor, [evaluation.texts[row] for row in worst.rows], labels)
    return [
        {"truth": evaluation.truth_of(row), "answer": evaluation.answer_to(row), "label": label, **text}
        for row, label, text in zip(worst.rows.tolist(), labels, explained, strict=True)
    ]


def largest_errors(predictor: Predictor, evaluation: RegressionEvaluation) -> list[dict[str, Any]]:
    rows = np.argsort(-evaluation.errors, kind="stable")[:_MOST_MISTAKES]
    rows = rows[evaluation.errors[rows] > 0]
    explained = _explained(predictor, [evaluation.texts[row] for row in rows], [None] * len(rows))
    return [
        {"truth": evaluation.truth_of(row), "answer": evaluation.answer_to(row), **text}
        for row, text in zip(rows, explained, strict=True)
    ]


def _explained(predictor: Predictor, texts: list[str], labels: list[Any]) -> list[dict[str, Any]]:
    model, spent, shown = predictor.model, 0.0, []
    for text, label in zip(texts, labels, strict=True):
        affordable = spent < _EXPLAINING
        pieces = predictor.explain(text, label).pieces() if affordable else [(text, 0.0)]
        shown.append({"pieces": _opening(pieces), "explained": affordable})
        tokens = min(len(model.tokenizer([text]).words), model.architecture.fixed_length or np.inf)
        spent += tokens * min(tokens, _MOST_READINGS) * (model.architecture.maps or 1) ** 2
    return shown


def _opening(pieces: list[tuple[str, float]]) -> list[tuple[str, float]]:
    shown, room = [], _LENGTH
    for piece, strength in pieces:
        if room >= 0:
            shown.append((cut(piece, room), strength))
        room -= len(piece)
    return shown
