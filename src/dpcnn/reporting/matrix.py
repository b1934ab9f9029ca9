"""The report's confusion matrix, and the texts behind its cells."""

from itertools import pairwise
from typing import Any

import numpy as np

from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.evaluations.classes import ClassEvaluation, confused_pairs
from dpcnn.reporting.evaluations.marks import NO_LABEL, Marks
from dpcnn.reporting.pages import readable
from dpcnn.shortening import cut

_MOST_CLASSES = 100
_MOST_EXAMPLES, _MOST_IN_A_CELL = 5_000, 20
_MOST_PAIRS = 8
_STEP = 100  # texts predicted at a time, as each may have 10,000 probabilities
EXAMPLE_LENGTH = 300  # characters shown


def confusion_matrix(predictor: Predictor, evaluation: ClassEvaluation) -> dict[str, Any]:
    """The matrix of the classes in most mistakes, and each cell's most confident examples."""
    truth, answers = evaluation.outcomes
    codes = _by_mistakes(truth, answers.codes)
    shown = np.sort(codes[:_MOST_CLASSES])
    inside = np.isin(truth, shown) & np.isin(answers.codes, shown)
    truth, answers = truth[inside], answers[inside]

    # A missed label has no answer to be confident of. The lower its own probability, the surer the model was.
    missed = answers.codes == NO_LABEL
    answers.probabilities[missed] = _probabilities(predictor, evaluation, answers.rows[missed], truth[missed])
    confidence = np.where(missed, 1 - answers.probabilities, answers.probabilities)
    order = np.lexsort((-confidence, answers.codes, truth))
    cells = _cells(truth[order], answers[order])

    in_a_cell = int(np.clip(_MOST_EXAMPLES // max(len(cells), 1), 1, _MOST_IN_A_CELL))
    counts = {cell: len(marks) for cell, marks in cells.items()}
    return {
        "codes": sorted(shown.tolist(), key=lambda code: code == NO_LABEL),
        "left_out": len(codes) - len(shown),
        "counts": counts,
        "worst": max((rows for (true, given), rows in counts.items() if true != given), default=1),
        "support": dict(enumerate(np.bincount(evaluation.truth.codes).tolist())),
        "confused": confused_pairs({cell: rows for cell, rows in counts.items() if NO_LABEL not in cell})[:_MOST_PAIRS],
        "examples": {f"{a},{b}": _examples(evaluation.texts, marks[:in_a_cell]) for (a, b), marks in cells.items()},
        "in_a_cell": in_a_cell,
    }


def _by_mistakes(truth: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """The codes that occur, those in most mistakes first."""
    codes, places = np.unique([truth, answers], return_inverse=True)
    mistakes = np.bincount(places.reshape(2, -1)[:, truth != answers].ravel(), minlength=len(codes))
    return codes[np.argsort(-mistakes, kind="stable")]


def _probabilities(
    predictor: Predictor, evaluation: ClassEvaluation, rows: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Of each code on its row, as the evaluation did not keep them; 0 for a label that the model lacks."""
    found = np.zeros(len(rows))
    (known,) = (codes < evaluation.known).nonzero()
    for start in range(0, len(known), _STEP):
        part = known[start : start + _STEP]
        probabilities = predictor.predict_proba([evaluation.texts[row] for row in rows[part]])
        found[part] = probabilities[np.arange(len(part)), codes[part]]
    return found


def _cells(truth: np.ndarray, answers: Marks) -> dict[tuple[int, int], Marks]:
    """Split outcomes that are sorted by their cells."""
    pairs = np.stack([truth, answers.codes], 1)
    starts = np.flatnonzero(np.diff(pairs, axis=0, prepend=NO_LABEL - 1).any(1))
    bounds = pairwise([*starts.tolist(), len(pairs)])
    return {(int(truth[start]), int(answers.codes[start])): answers[start:end] for start, end in bounds}


def _examples(texts: list[str], marks: Marks) -> list[tuple[str, float]]:
    shown = [readable(cut(texts[row], EXAMPLE_LENGTH)) for row in marks.rows]
    return list(zip(shown, marks.probabilities.round(3).tolist(), strict=True))
