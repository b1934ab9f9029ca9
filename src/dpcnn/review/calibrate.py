"""The threshold at which a model's answers reach a wanted precision on the user's own rows."""

import logging
import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dpcnn.data.columns import as_texts
from dpcnn.data.labels import Labels, encode_labels
from dpcnn.data.table import rows_at_once
from dpcnn.errors import DPCNNError
from dpcnn.inference.answers import check_min_probability
from dpcnn.inference.model_file import write_model
from dpcnn.inference.predictor import Predictor
from dpcnn.intervals import wilson_interval
from dpcnn.review.given import Given, as_predictor

_LOWEST = 0.01  # no threshold below it is tried
_ROUNDING = 0.002  # the most by which an exported graph's probability was measured to differ
# Standard errors by which the measured precision must exceed the wanted one. A fresh sample of the same size differs
# from this one by sqrt(2) of them, so it reaches the wanted precision about 19 times in 20.
_Z = 1.645 * math.sqrt(2)

log = logging.getLogger("dpcnn")


@dataclass(frozen=True)
class Calibrated:
    """A model that holds a threshold, and what it does on the given rows."""

    predictor: Predictor = field(repr=False)
    threshold: float
    precision: float | None  # the share of its answers that are right; None if it gave none
    interval: tuple[float, float] | None  # 95%
    answered: float  # the share of the labelled texts that get an answer
    recall: float  # the share of their true labels that are given
    out_of_scope_answered: float | None


class _Answers(NamedTuple):
    """One entry for each label given to a text."""

    texts: np.ndarray
    probabilities: np.ndarray
    right: np.ndarray


def calibrate(
    model: Any,
    texts: Any,
    labels: Any,
    *,
    precision: float | None = None,
    min_probability: float | None = None,
    out_of_scope: Any = None,
) -> Calibrated:
    """Give `model` the threshold for a `precision`, or a `min_probability`. Use rows that it was not trained on.

    `out_of_scope` holds texts that belong to no class, so that any answer to them is wrong.
    """
    predictor = as_predictor(model)
    check_request(predictor, precision, min_probability)
    columns = predictor.text_columns
    given = Given(as_texts(texts, columns), labels if isinstance(labels, Labels) else encode_labels(labels))
    texts, truth = given.texts, given.labels.matched(predictor.task.classes)
    if unknown := len(truth.classes) - predictor.task.outputs:
        log.info("The model lacks %s of the rows' labels, so any answer in their place is an error.", f"{unknown:,}")
    strangers = [] if out_of_scope is None else as_texts(out_of_scope, columns)
    everything = texts + strangers

    if precision is not None:
        min_probability = _lowest_threshold(_answers(predictor, everything, truth, _LOWEST), precision)
    assert min_probability is not None
    predictor = _with_threshold(predictor, float(min_probability))
    answers = _answers(predictor, everything, truth, min_probability)  # anew, since the early exit may follow it
    answered = np.isin(np.arange(len(everything)), answers.texts)
    measured = float(answers.right.mean()) if len(answers.right) else None
    return Calibrated(
        predictor,
        float(min_probability),
        measured,
        None if measured is None else wilson_interval(measured, len(answers.right)),
        float(answered[: len(texts)].mean()),
        int(answers.right.sum()) / len(truth.codes),
        float(answered[len(texts) :].mean()) if strangers else None,
    )


def check_request(predictor: Predictor, precision: float | None, min_probability: float | None) -> None:
    if not predictor.task.classes:
        raise DPCNNError("A regression model has no probabilities, so it takes no threshold.")
    if (precision is None) == (min_probability is None):
        raise DPCNNError("Give either a precision (--precision 0.95) or a threshold (--min-probability 0.8).")
    if precision is not None and not 0 < precision < 1:
        raise DPCNNError(f"The precision must be between 0 and 1, such as 0.95, not {precision}.")
    if min_probability is not None:
        check_min_probability(min_probability)


def _answers(predictor: Predictor, texts: list[str], truth: Labels, threshold: float) -> _Answers:
    """Texts beyond those that `truth` covers have no true label."""
    task: Any = predictor.task
    task, step, parts = replace(task, threshold=threshold), rows_at_once(task.outputs), []
    for start in range(0, len(texts), step):
        probabilities = predictor.predict_proba(texts[start : start + step])
        true = np.zeros(probabilities.shape, bool)
        labelled = truth.matrix(slice(start, start + step))[:, : task.outputs]
        true[: len(labelled)] = labelled
        chosen = task.chosen(probabilities)
        parts.append((start + chosen.nonzero()[0], probabilities[chosen], true[chosen]))
    return _Answers(*map(np.concatenate, zip(*parts, strict=True)))


def _lowest_threshold(answers: _Answers, precision: float) -> float:
    """Of those at which the precision's lower confidence bound is high enough."""
    order = np.argsort(-answers.probabilities, kind="stable")
    probabilities, right = answers.probabilities[order], answers.right[order].cumsum()
    (ends,) = (np.diff(probabilities, append=-1) < 0).nonzero()  # a threshold cannot part equal probabilities
    bounds = np.array([wilson_interval(right[end] / (end + 1), end + 1, _Z)[0] for end in ends.tolist()])
    if (bounds >= precision).any():
        last = ends[bounds >= precision][-1]
        # Just below the row's own probability, which another runtime may round down.
        below = probabilities[last + 1] if last + 1 < len(probabilities) else 0
        return float(max((probabilities[last] + below) / 2, probabilities[last] - _ROUNDING))
    best = math.floor(1000 * bounds.max(initial=0)) / 1000
    raise DPCNNError(
        f"A precision of {precision:g} cannot be reached on these rows. Allowing for their number, the best possible "
        f"is {best:g}. Ask for that, give more rows, or improve the model."
    )


def _with_threshold(predictor: Predictor, threshold: float) -> Predictor:
    stored: Any = Predictor(predictor.archive).model  # with its early exit, even if this predictor has that off
    record = {"trained_threshold": stored.task.threshold} | stored.record  # to which a continued model returns
    archive = write_model(replace(stored, task=replace(stored.task, threshold=threshold), record=record))
    return Predictor(archive, predictor.threads, predictor.early_exit)
