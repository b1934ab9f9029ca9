"""Stacking: each path's weight, and the biases, with the least loss on held-out rows."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from dpcnn.config import Config
from dpcnn.inference.routing import Mix
from dpcnn.sizing import MANY_OUTPUTS
from dpcnn.tasks import Regression, SingleLabel
from dpcnn.training.finishing.truth import Truth

_SVM_SCALE = 3.0  # about what turns an SVM's margins into logits
_LONE_SPREAD, _JOINED_SPREAD = 0.5, 0.4  # of a weight's logarithm round its prior, so that few rows cannot move it far
_PYRAMID_SCALE = 1.1  # label smoothing or soft targets leave its logits a little small
_CONTENDERS = 5  # 2 to 10 do as well
_ROWS, _PYRAMID_SHARES = [500, 10_000], [0.15, 0.5]  # from scratch, a pyramid needs some thousands of rows
# A student of few rows and no pool knows most words only by the teacher's vectors, which the linear path lacks.
_STUDENT_SHARE, _FEW_TO_JUDGE = 0.85, 250
_STUDENT_SCALE = 0.8  # with no label smoothing it is as sure as its teacher, and less often right


def fit_early(scores: np.ndarray, truth: Truth, log_frequencies: np.ndarray) -> Mix:
    """The scale and bias of the linear path alone."""
    prior = 1.0 if isinstance(truth.task, Regression) else _SVM_SCALE
    (scale,), bias = fit_weights([scores], truth, [prior], _LONE_SPREAD, log_frequencies)
    return Mix(exit_scale=scale, exit_bias=bias)


def fit_joined(
    config: Config,
    mix: Mix,
    linear: np.ndarray | None,
    pyramid: np.ndarray,
    truth: Truth,
    log_frequencies: np.ndarray,
    rows: int,
) -> Mix:
    """Complete `mix`, which knows the linear path's own scale, for a pyramid that was trained on that many rows."""
    if linear is not None:
        worth = rows * min(MANY_OUTPUTS / truth.task.outputs, 1)  # rows count for less among very many classes
        share = float(np.interp(np.log(worth), np.log(_ROWS), _PYRAMID_SHARES))
        share = _PYRAMID_SHARES[-1] if config.pretrained else share
        share = _STUDENT_SHARE if config.teacher and len(truth) < _FEW_TO_JUDGE else share
        scale = _STUDENT_SCALE if config.teacher and not config.label_smoothing else _PYRAMID_SCALE
        prior = [(1 - share) * mix.exit_scale, share * scale]
        weights, bias = fit_weights([linear, pyramid], truth, prior, _JOINED_SPREAD, log_frequencies)
        return replace(mix, linear=weights[0], pyramid=weights[1], bias=bias)
    if config.calibrate:
        (weight,), bias = fit_weights([pyramid], truth, [1.0], _LONE_SPREAD, log_frequencies)
        return replace(mix, pyramid=weight, bias=bias)
    return mix


def fit_weights(
    scores: list[np.ndarray], truth: Truth, prior: list[float], spread: float, log_frequencies: np.ndarray
) -> tuple[list[float], list[float]]:
    """A weight for each of `scores`, and a bias for each output, by maximum a posteriori.

    Competing classes are too many for a bias each, so theirs are one multiple of their log frequencies (logit
    adjustment). Without it a rare class is far too probable: both paths score it like any other class that is absent.
    """
    stacked, count = np.array(scores, np.float64), len(scores)
    tied = isinstance(truth.task, SingleLabel)
    precisions = np.append(np.full(count, spread**-2), np.ones(1 if tied else truth.task.outputs))
    frequencies = log_frequencies
    if tied and truth.task.outputs > MANY_OUTPUTS:
        rows, classes = _contenders(np.einsum("s,src->rc", prior, stacked), truth)
        stacked, frequencies = stacked[:, rows[:, None], classes], log_frequencies[classes]
        truth = replace(truth, targets=truth.targets[rows[:, None], classes], weights=truth.weights[rows])

    def unpack(values: np.ndarray, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return prior * np.exp(values[:count]), values[count:] * (frequencies if tied else 1)

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = unpack(values, frequencies)
        loss, slopes = truth.loss_and_gradient(np.einsum("s,src->rc", weights, stacked) + bias)
        of_weights = weights * np.einsum("rc,src->s", slopes, stacked)
        gradient = np.append(of_weights, (slopes * frequencies).sum() if tied else slopes.sum(0))
        return loss + (precisions * values**2).sum() / 2, gradient + precisions * values

    start = np.zeros(len(precisions))
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(-6, 6)] * len(start), tol=1e-7)
    weights, bias = unpack(found.x, log_frequencies)
    return weights.tolist(), bias.tolist()


def _contenders(logits: np.ndarray, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose true class is among their few highest logits, and those few classes of each.

    Over a thousand classes, most of the log loss is in the order of those that no mix would answer. An SVM does not
    order them, so it would get too little weight: on job titles that cost a point of accuracy.
    """
    classes = np.argpartition(logits, -_CONTENDERS)[:, -_CONTENDERS:]
    rows = np.flatnonzero(np.take_along_axis(truth.targets, classes, 1).sum(1) > 0.5)
    return rows, classes[rows]
