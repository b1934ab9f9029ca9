"""From held-out scores to a `Mix`: the two paths' weights, the multi-label threshold, the exit, the tail and doubt."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from dpcnn.config import Config
from dpcnn.inference.model import Mix

_LINEAR_SCALE = 3.0  # about what turns an SVM's margins into logits
_EXIT_COST, _EXIT_SHARE = 0.0004, 0.005  # the accuracy that the exit may cost: outright, and as a share of the error
_EXIT_CHANGES = 0.003  # the share of answers that it may change, for better or worse
_DOUBT_COST = 0.006  # the log loss that doubt may add to a row
_FEWEST_FOR_EXIT, _FEWEST_FOR_DOUBT = 40, 200
_USUAL_TAIL, _TAIL_TRUST = np.array([1.15, 0.08]), np.array([0.2, 1.0])  # of slope and tail; see `fit_scales`


@dataclass(frozen=True)
class Truth:
    """What some held-out rows should score: booleans `[rows, classes]`, and each row's weight."""

    labels: np.ndarray
    weights: np.ndarray
    multilabel: bool

    def __getitem__(self, rows: np.ndarray) -> "Truth":
        return Truth(self.labels[rows], self.weights[rows], self.multilabel)

    def loss(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed log loss and its gradient."""
        if self.multilabel:
            losses, probabilities = np.logaddexp(0, logits) - self.labels * logits, expit(logits)
        else:
            logs = log_softmax(logits, 1)
            losses, probabilities = -logs * self.labels, np.exp(logs)
        return float((losses.sum(1) * self.weights).sum()), (probabilities - self.labels) * self.weights[:, None]

    def score(self, mix: Mix, logits: np.ndarray) -> float:
        """Accuracy, or micro-F1."""
        if mix.threshold is None:
            return float(self.labels[np.arange(len(logits)), logits.argmax(1)].mean())
        chosen = mix.probabilities(logits) >= mix.threshold
        return float(2 * (chosen & self.labels).sum() / max(chosen.sum() + self.labels.sum(), 1))


def fit_scales(
    scores: list[np.ndarray], truth: Truth, prior: list[float], trust: float
) -> tuple[list[float], list[float] | float]:
    """The factor for each of `scores` (and, for multi-label rows, each class's bias) with the least log loss.

    Each factor is expected to lie within about e^trust of its `prior`, so that a few rows cannot move it far.
    """
    stacked, count = np.array(scores, np.float64), len(scores)

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        shifts, bias = values[:count], values[count:]
        factors = prior * np.exp(shifts)
        loss, slope = truth.loss(np.einsum("s,src->rc", factors, stacked) + (bias if truth.multilabel else 0))
        gradient = np.append(factors * np.einsum("rc,src->s", slope, stacked), slope.sum(0)[: len(bias)])
        stiffness = np.append(np.full(count, trust**-2), np.ones(len(bias)))
        return loss + (stiffness * values**2).sum() / 2, gradient + stiffness * values

    start = np.zeros(count + truth.labels.shape[1] * truth.multilabel)
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(-6, 6)] * len(start), tol=1e-7).x
    return (prior * np.exp(found[:count])).tolist(), found[count:].tolist() or 0.0


def calibrate_linear(scores: np.ndarray, truth: Truth) -> Mix:
    (scale,), bias = fit_scales([scores], truth, [_LINEAR_SCALE], 0.5)
    return Mix(exit_scale=scale, exit_bias=bias)


def calibrate(config: Config, mix: Mix, linear: np.ndarray | None, pyramid: np.ndarray, truth: Truth, rows: int) -> Mix:
    """Complete `mix`, which knows the linear path's own scale, from both paths' scores on validation rows."""
    if linear is not None:
        # What to expect before seeing validation rows: from scratch, a pyramid needs some thousands of training rows.
        share = 0.5 if config.pretrained else float(np.interp(np.log10(rows), [2.7, 4], [0.15, 0.5]))
        (own, other), bias = fit_scales([linear, pyramid], truth, [(1 - share) * mix.exit_scale, 1.1 * share], 0.4)
        mix = replace(mix, linear=own, pyramid=other, bias=bias)
    elif config.calibrate:
        (scale,), bias = fit_scales([pyramid], truth, [1.0], 0.5)
        mix = replace(mix, pyramid=scale, bias=bias)
    joined = mix.joined(linear, pyramid)
    if truth.multilabel:
        mix = replace(mix, threshold=_best_threshold(expit(joined), truth.labels))
    if linear is not None and config.early_exit and len(linear) >= _FEWEST_FOR_EXIT:
        mix = replace(mix, exit_margin=_exit_margin(mix, mix.exited(linear), joined))
    return mix


def fit_tail(mix: Mix, logits: np.ndarray, truth: Truth) -> Mix:
    """`mix` with the slope and tail of least log loss, drawn towards usual values. They change no answer."""

    def tailed(shifts: np.ndarray) -> Mix:
        slope, tail = (_USUAL_TAIL * np.exp(shifts * _TAIL_TRUST)).tolist()
        return replace(mix, slope=slope, tail=tail)

    def objective(shifts: np.ndarray) -> float:
        return truth.loss(tailed(shifts).shaped(logits))[0] + float(shifts @ shifts) / 2

    options = {"initial_simplex": np.eye(3, 2), "xatol": 0.02, "fatol": 0.02}
    return tailed(minimize(objective, np.zeros(2), method="Nelder-Mead", bounds=[(-5, 5)] * 2, options=options).x)


def fit_doubt(mix: Mix, logits: np.ndarray, familiarity: np.ndarray, truth: Truth) -> Mix:
    """`mix` with the most doubt of unfamiliar words that costs next to no log loss.

    Held-out rows cannot ask for it, since they hold no strangers: texts of another kind, which deserve no label.
    """
    bar = truth.loss(mix.shaped(logits))[0] + _DOUBT_COST * truth.weights.sum()
    for doubt in (3, 2, 1) if len(logits) >= _FEWEST_FOR_DOUBT else ():
        usual = float((scales := familiarity**doubt).mean())  # the average text stays as sure as it was
        doubting = replace(mix, doubt=doubt, slope=mix.slope / usual, tail=mix.tail / usual)
        if truth.loss(doubting.shaped(logits * scales))[0] <= bar:
            return doubting
    return mix


def _best_threshold(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """With calibrated probabilities micro-F1 peaks at one threshold for all labels. Ties go to the one nearest 0.5."""
    candidates = sorted(np.arange(5, 96) / 100, key=lambda threshold: abs(threshold - 0.5))
    hits = probabilities[labels]
    return float(max(candidates, key=lambda t: (hits >= t).sum() / max((probabilities >= t).sum() + len(hits), 1)))


def changed_answers(mix: Mix, logits: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which rows get another answer from `others`."""
    if mix.threshold is None:
        return logits.argmax(1) != others.argmax(1)
    return ((mix.probabilities(logits) >= mix.threshold) != (mix.probabilities(others) >= mix.threshold)).any(1)


def _exit_margin(mix: Mix, early: np.ndarray, joined: np.ndarray) -> float:
    """The least margin above which answering early changes next to nothing.

    Its cost is reckoned from the joined model's probabilities, which are far less noisy than a count of mistakes. Few
    rows may have missed the costly cases, so with few the exit may change fewer answers, and its margin is widened.
    """
    rows, margins, changed = len(early), mix.margins(early), changed_answers(mix, early, joined)
    probabilities, order = mix.probabilities(joined), np.argsort(-margins, kind="stable")
    affordable = changed[order].cumsum() <= _EXIT_CHANGES * rows * min(rows / 3_000, 1)
    if mix.threshold is None:
        costs = probabilities.max(1) - probabilities[np.arange(rows), early.argmax(1)]
        affordable &= costs[order].cumsum() <= min(_EXIT_COST * rows, _EXIT_SHARE * (1 - probabilities.max(1)).sum())
    return float(margins[order[max(affordable.sum() - 1, 0)]] * (1 + 150 / rows))
