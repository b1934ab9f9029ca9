"""Standard statistics in NumPy alone, so that the plain install can score a model. None means undefined."""

from collections.abc import Callable

import numpy as np

from dpcnn.intervals import Z_95

_RESAMPLES = 200  # which gives a standard error to within about 5%
Interval = tuple[float, float]


def pearson(first: np.ndarray, second: np.ndarray) -> float | None:
    if np.ptp(first) == 0 or np.ptp(second) == 0:
        return None
    return float(np.corrcoef(first, second)[0, 1])


def spearman(first: np.ndarray, second: np.ndarray) -> float | None:
    return pearson(ranks(first), ranks(second))


def ranks(values: np.ndarray) -> np.ndarray:
    """From 1 up. Equal values share the mean of their ranks."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places]


def auroc(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """The chance that a positive row outscores a negative one, by the Mann-Whitney statistic."""
    positives, negatives = int(positive.sum()), int((~positive).sum())
    if not positives or not negatives:
        return None
    wins = ranks(scores)[positive].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * negatives))


def average_precision(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """The mean, over the positive rows, of the precision among the rows that score at least as high."""
    if positive.all() or not positive.any():
        return None
    thresholds = scores[positive]
    return float(np.mean(count_from(scores[positive], thresholds) / count_from(scores, thresholds)))


def count_from(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, how many values reach it."""
    return len(values) - np.sort(values).searchsorted(thresholds)


def share(part: np.ndarray | float, whole: np.ndarray | float) -> np.ndarray:
    """A ratio of counts, and 0 of nothing."""
    return part / np.maximum(whole, 1)


def bootstrap_interval(figure: Callable[[np.ndarray], float], rows: int) -> Interval:
    """A 95% interval from the bootstrap's standard error. `figure` is given how many times each row counts."""
    generator = np.random.default_rng(0)
    draws = [figure(np.bincount(generator.integers(rows, size=rows), minlength=rows)) for _ in range(_RESAMPLES)]
    centre, half = figure(np.ones(rows, np.int64)), Z_95 * float(np.std(draws))
    return centre - half, centre + half
