"""From joined logits on held-out rows to honest probabilities, or to a multi-label threshold."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from dpcnn.inference.calibration import Calibration
from dpcnn.training.finishing.truth import Truth

_USUAL_SLOPE, _USUAL_TAIL = 1.15, 0.08  # the medians over the benchmark corpora
_SPREADS = np.array([0.2, 1.0, 1.0])  # of the priors of the slope's logarithm, the tail's, and the logit adjustment
PENALTIES = (3, 2, 1)  # for unknown words, in the order tried
_FEWEST_FOR_PENALTY = 200  # rows; fewer could not show its cost
_PENALTY_COST = 0.006  # the log loss that it may add to a row
_PENALTY_INFLATION = 1.25  # the factor by which it may raise a class's mean probability


def fit_tail(logits: np.ndarray, truth: Truth, log_frequencies: np.ndarray) -> tuple[Calibration, np.ndarray]:
    """The slope and tail of least log loss, and a bias to add before them: a heavy tail lifts rare classes again."""

    def unpack(deviations: np.ndarray) -> tuple[Calibration, np.ndarray]:
        slope, tail, adjustment = (deviations * _SPREADS).tolist()
        calibration = Calibration(_USUAL_SLOPE * float(np.exp(slope)), _USUAL_TAIL * float(np.exp(tail)))
        return calibration, (adjustment * log_frequencies).astype(np.float32)

    def objective(deviations: np.ndarray) -> float:
        calibration, bias = unpack(deviations)
        return truth.loss(calibration.apply(logits + bias)) + float(deviations @ deviations) / 2

    options = {"initial_simplex": np.eye(4, 3), "xatol": 0.05, "fatol": 0.02}
    return unpack(minimize(objective, np.zeros(3), method="Nelder-Mead", bounds=[(-5, 5)] * 3, options=options).x)


def fit_penalty(calibration: Calibration, logits: np.ndarray, known_shares: np.ndarray, truth: Truth) -> Calibration:
    """`calibration` with the highest penalty for unknown words that held-out rows hardly notice.

    They cannot ask for it, since they hold no out-of-scope texts, which are what it makes improbable.
    """
    before = calibration.apply(logits)
    most_loss = truth.loss(before) + _PENALTY_COST * truth.weights.sum()
    most_probable = _PENALTY_INFLATION * truth.task.predictions(before).sum(0)
    for penalty in PENALTIES if len(logits) >= _FEWEST_FOR_PENALTY else ():
        usual = float((known_shares**penalty).mean())  # the average text stays as sure as it was
        tried = replace(
            calibration, unknown_penalty=penalty, slope=calibration.slope / usual, tail=calibration.tail / usual
        )
        after = tried.apply(logits, known_shares)
        if truth.loss(after) <= most_loss and (truth.task.predictions(after).sum(0) <= most_probable).all():
            return tried
    return calibration


def best_threshold(probabilities: np.ndarray, targets: np.ndarray) -> float:
    """With calibrated probabilities micro-F1 peaks at one threshold for all labels. Ties go to the one nearest 0.5."""
    of_true_labels, true = probabilities[targets > 0], targets[targets > 0]  # a teacher's targets count in part

    def micro_f1(threshold: float) -> float:
        given = (probabilities >= threshold).sum()
        return 2 * true[of_true_labels >= threshold].sum() / max(given + true.sum(), 1)

    candidates = sorted(np.arange(5, 96) / 100, key=lambda threshold: abs(threshold - 0.5))
    return float(max(candidates, key=micro_f1))
