"""An evaluation as one HTML page that opens offline."""

import os
from itertools import pairwise
from typing import Any

import numpy as np

from dpcnn.files import replacing
from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.metrics import NO_LABEL, Evaluation
from dpcnn.reporting.pages import readable, render
from dpcnn.reporting.plots import plots

_MOST_CLASSES = 100  # in the matrix
_MOST_EXAMPLES, _MOST_IN_A_CELL = 5_000, 20
_MOST_MISTAKES = 30
_EXAMPLE_LENGTH, _MISTAKE_LENGTH = 300, 3_000  # characters shown
_EXPLAINING = 2_000_000 * 64**2  # tokens read times maps squared, for all explanations: a few seconds


def write_report(
    path: str | os.PathLike[str], predictor: Predictor, evaluation: Evaluation, model_name: str, data_name: str
) -> None:
    """`evaluation` must have kept its texts."""
    record, names = predictor.model.record, dict(enumerate(map(str, evaluation.classes))) | {NO_LABEL: "(none)"}
    page = render(
        "dpcnn.reporting",
        "report.html",
        model_name=model_name,
        data_name=data_name,
        preset=predictor.model.recipe.get("preset"),
        record=record,
        multilabel=predictor.task.name == "multi-label",
        metrics=evaluation.metrics,
        intervals=evaluation.intervals(),
        plots=plots(evaluation.metrics, record.get("history", [])),
        names=names,
        matrix=_matrix(evaluation),
        mistakes=_mistakes(predictor, evaluation),
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def _matrix(evaluation: Evaluation) -> dict[str, Any]:
    """The confusion matrix of the classes in most mistakes, and each cell's most confident examples."""
    truth, answers = evaluation.outcomes
    codes, place = np.unique([truth, answers.codes], return_inverse=True)
    mistakes = np.bincount(place.reshape(2, -1)[:, truth != answers.codes].ravel(), minlength=len(codes))
    shown = np.sort(codes[np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES]])
    order = np.lexsort((-answers.probabilities, answers.codes, truth))
    order = order[(np.isin(truth, shown) & np.isin(answers.codes, shown))[order]]
    pairs = np.stack([truth[order], answers.codes[order]], 1)
    starts = np.flatnonzero(np.diff(pairs, axis=0, prepend=NO_LABEL - 1).any(1))
    in_a_cell = min(max(_MOST_EXAMPLES // max(len(starts), 1), 1), _MOST_IN_A_CELL)
    counts, examples = {}, {}
    for start, end in pairwise([*starts.tolist(), len(order)]):
        (true, given), some = pairs[start].tolist(), answers[order[start:end][:in_a_cell]]
        counts[true, given] = end - start
        texts = [readable(_cut(evaluation.texts[row], _EXAMPLE_LENGTH)) for row in some.rows]
        examples[f"{true},{given}"] = list(zip(texts, some.probabilities.round(3).tolist(), strict=True))
    confused = sorted((pair for pair in counts if pair[0] != pair[1]), key=lambda pair: -counts[pair])
    return {
        "codes": sorted(shown.tolist(), key=lambda code: code == NO_LABEL),
        "left_out": len(codes) - len(shown),
        "counts": counts,
        "support": dict(enumerate(np.bincount(evaluation.truth.codes).tolist())),
        "confused": confused,
        "examples": examples,
        "in_a_cell": in_a_cell,
    }


def _mistakes(predictor: Predictor, evaluation: Evaluation) -> list[dict[str, Any]]:
    """The wrong answers with the highest probability, explained as far as the budget goes."""
    wrong, truth, model = evaluation.wrong, evaluation.truth, predictor.model
    wrong = wrong[np.argsort(-wrong.probabilities, kind="stable")[:_MOST_MISTAKES]]
    mistakes, spent = [], 0.0
    for row, code, probability in zip(wrong.rows, wrong.codes.tolist(), wrong.probabilities, strict=True):
        text, explained = evaluation.texts[row], spent < _EXPLAINING
        pieces = predictor.explain(text, evaluation.classes[code]).pieces() if explained else [(text, 0.0)]
        tokens = min(len(model.tokenizer([text]).words), model.architecture.fixed_length or np.inf)
        spent += (
            tokens * min(tokens, 500) * (model.architecture.maps or 1) ** 2
        )  # about one reading for each token deleted
        mistake = {"truth": truth.codes[truth.rows == row].tolist() or [NO_LABEL], "answer": code}
        mistakes.append(mistake | {"probability": probability, "pieces": _opening(pieces), "explained": explained})
    return mistakes


def _opening(pieces: list[tuple[str, float]]) -> list[tuple[str, float]]:
    shown, room = [], _MISTAKE_LENGTH
    for piece, strength in pieces:
        if room >= 0:
            shown.append((_cut(piece, room), strength))
        room -= len(piece)
    return shown


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"
