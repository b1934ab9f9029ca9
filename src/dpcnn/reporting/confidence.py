"""Whether a model's probabilities mean what they say, and what refusing its unsure answers buys."""

import math

import numpy as np

from dpcnn.reporting.measures import count_from

_BINS = 15
_LEVELS = (1.0, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)


def calibration_bins(confidence: np.ndarray, correct: np.ndarray) -> list[dict[str, float]]:
    """The mean probability and the accuracy in 15 bins of equal count, from the least sure rows up."""
    bins = np.array_split(np.argsort(confidence, kind="stable"), _BINS)
    return [
        {"rows": len(rows), "probability": float(confidence[rows].mean()), "accuracy": float(correct[rows].mean())}
        for rows in bins
        if len(rows)
    ]


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Expected calibration error: the mean gap between probability and accuracy, over those bins."""
    bins = calibration_bins(np.asarray(confidence), np.asarray(correct))
    return sum(part["rows"] * abs(part["probability"] - part["accuracy"]) for part in bins) / len(confidence)


def coverage(confidence: np.ndarray, correct: np.ndarray) -> list[dict[str, float]]:
    """For falling shares of the rows: the least probability that keeps about that share, and the accuracy on it."""
    ranked = np.sort(confidence)
    levels: dict[int, dict[str, float]] = {}
    for level in _LEVELS:
        least = 0.0 if level == 1 else float(_typeable(ranked[-math.ceil(level * len(ranked))]))
        kept = correct[confidence >= least]
        entry = {"coverage": len(kept) / len(ranked), "accuracy": float(kept.mean()), "min_probability": least}
        levels.setdefault(len(kept), entry)  # ties can make two levels one
    return list(levels.values())


def precision_frontier(confidence: np.ndarray, correct: np.ndarray) -> list[tuple[float, int, int]]:
    """Rising thresholds, each more precise than all lower ones, with how many answers it keeps and how many are right.

    So the first that reaches a wanted precision is the one that keeps most answers.
    """
    thresholds = np.unique(_typeable(confidence))
    kept, right = count_from(confidence, thresholds), count_from(confidence[correct], thresholds)
    best_so_far = np.maximum.accumulate(right / kept)
    better = np.diff(best_so_far, prepend=-1) > 0
    return list(zip(thresholds[better].tolist(), kept[better].tolist(), right[better].tolist(), strict=True))


def _typeable(probabilities: np.ndarray) -> np.ndarray:
    """Rounded down to a few digits, more of them near 1, where the probabilities crowd."""
    leading_nines = np.floor(-np.log10(np.maximum(1 - probabilities, 1e-9)))
    scale = 10 ** (3 + leading_nines.astype(np.int64))
    return np.minimum(np.floor(probabilities * scale) / scale, probabilities)
