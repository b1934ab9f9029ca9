"""What training makes of the user's labels or scores: the task, the strata and each row's weight."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from dpcnn.data.labels import Labels, Scores, encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.tasks import MultiLabel, Regression, SingleLabel, Task

Targets = Labels | Scores

_SCORE_STRATA = 10

log = logging.getLogger("dpcnn")


def choose_task(labels: Targets, rows: np.ndarray) -> Task:
    if isinstance(labels, Scores):
        scores = labels.values[rows].astype(np.float64)
        if scores.min() == scores.max():
            raise DPCNNError(f"Every score is {scores[0]:g}, so there is nothing to learn. Check the column (--label).")
        return Regression(*map(float, (scores.mean(), scores.std(), scores.min(), scores.max())))
    if len(labels.classes) < 2:
        found = f"only the label {labels.classes[0]!r}" if labels.classes else "no labels"
        raise DPCNNError(f"The training data has {found}. A classifier needs at least two classes.")
    return SingleLabel(labels.classes) if labels.offsets is None else MultiLabel(labels.classes)


def strata(labels: Targets) -> np.ndarray:
    """Each row's class (with several the rarest, and with none -1), or the decile of its score."""
    if isinstance(labels, Scores):
        return np.sort(labels.values).searchsorted(labels.values) * _SCORE_STRATA // len(labels)
    if labels.offsets is None:
        return labels.codes
    commonest_first = np.argsort(-np.bincount(labels.codes, minlength=len(labels.classes)), kind="stable")
    return _row_maximum(labels, np.argsort(commonest_first), -1)


def class_totals(labels: Targets, rows: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """The summed weights of each class among `rows`. Scores have no classes."""
    if isinstance(labels, Scores):
        return np.zeros(0)
    by_row = np.zeros(len(labels))
    by_row[rows] = weights
    by_code = by_row if labels.offsets is None else by_row.repeat(np.diff(labels.offsets))
    return np.bincount(labels.codes, by_code, len(labels.classes))


def class_weights(labels: Targets, wanted: str | dict[Any, float]) -> np.ndarray:
    """Each row's weight, from the setting `class_weight`. A row with several labels takes the highest."""
    if wanted in ("auto", "none"):
        return np.ones(len(labels))
    if isinstance(labels, Scores):
        raise DPCNNError("Scores have no classes to weigh. Leave class_weight out; `fit` takes sample_weight.")
    counts = np.bincount(labels.codes, minlength=len(labels.classes))
    if not isinstance(wanted, dict):
        return _row_maximum(labels, counts.mean() / np.maximum(counts, 1), 1)
    named = encode_labels([*wanted, labels.classes[0]]).matched(labels.classes)  # one is sure to match
    if strangers := named.classes[len(counts) :]:
        raise DPCNNError(f"class_weight names labels that the data lacks: {strangers}. Check their spelling.")
    weights = np.ones(len(counts))
    weights[named.codes[:-1]] = list(wanted.values())
    return _row_maximum(labels, weights, 1)


def typical_weights(labels: Targets, weights: np.ndarray) -> np.ndarray:
    """For every row, the mean weight of its class among the first rows, which `weights` covers.

    Validation rows need it: counted alike, they would calibrate the user's weights away.
    """
    if isinstance(labels, Scores):
        return np.ones(len(labels))
    rows = np.arange(len(weights))
    counts = class_totals(labels, rows)
    means = np.where(counts > 0, class_totals(labels, rows, weights) / np.maximum(counts, 1), 1)
    return _row_maximum(labels, means, 1)


def append_validation(labels: Targets, valid: Any) -> tuple[Targets, np.ndarray]:
    """Both sets of labels as one, and which validation rows have only labels that training has too."""
    if isinstance(labels, Scores):
        return Scores(np.append(labels.values, valid.values)), np.ones(len(valid), bool)
    if labels.offsets is None and valid.offsets is not None:
        raise DPCNNError("The validation rows have lists of labels, and the training rows do not. Give both one form.")
    if labels.offsets is not None and valid.offsets is None:
        valid = replace(valid, offsets=np.arange(len(valid) + 1))
    valid = valid.matched(labels.classes)
    known = _row_maximum(valid, np.arange(len(valid.classes)), 0) < len(labels.classes)
    if not known.all():
        log.info("Left out %s validation row(s) with a label that no training row has.", (~known).sum())
    codes = np.concatenate([labels.codes, np.minimum(valid.codes, len(labels.classes) - 1)])
    if labels.offsets is None:
        return replace(labels, codes=codes), known
    return Labels(labels.classes, codes, np.append(labels.offsets, valid.offsets[1:] + len(labels.codes))), known


def _row_maximum(labels: Labels, by_class: np.ndarray, otherwise: float) -> np.ndarray:
    if labels.offsets is None:
        return by_class[labels.codes]
    maxima = np.maximum.reduceat(np.append(by_class[labels.codes], by_class.min()), labels.offsets[:-1])
    return np.where(np.diff(labels.offsets) > 0, maxima, otherwise)
