"""Logits for every labelled row, from three quick models that did not learn from that row.

The models err differently, so their weighted sum misses 10 to 30% fewer wrong labels than the linear path alone.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy import optimize, sparse, special

from dpcnn.config import Recipe
from dpcnn.review.similarity import nearest_neighbours, tf_idf
from dpcnn.tasks import MultiLabel, Regression, SingleLabel, Task
from dpcnn.text.tokenizer import batch_bounds
from dpcnn.training.corpus import Corpus
from dpcnn.training.linear.entries import MANY_CLASSES
from dpcnn.training.linear.problem import Problem
from dpcnn.training.linear.trainer import fit_subsets, split_into_folds
from dpcnn.training.runtime import Runtime

_FOLDS, _FOLDS_WHEN_SLOW = 10, 3
_MOST_QUICK_ROWS = 100_000
_NEIGHBOURS = 20
_SMOOTHING = 0.05  # an average row's weight in every mean, for each output
_MOST_SUMS, _CELLS_AT_ONCE, _FITTED_CELLS = 30_000_000, 4_000_000, 1_000_000

_LINKS = {SingleLabel: np.log, MultiLabel: special.logit, Regression: np.asarray}  # from mean targets to logits


def held_out_logits(corpus: Corpus, runtime: Runtime) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows at a time, with their logits."""
    blocks, sample, cells = _opinions(corpus, runtime), [], 0
    for rows, opinions in blocks:
        sample.append((rows, opinions))
        cells += len(rows) * corpus.task.outputs
        if cells > _FITTED_CELLS:
            break
    sampled_rows, sampled_opinions = map(np.concatenate, zip(*sample, strict=True))
    weights = _fit_weights(corpus.task, sampled_opinions, corpus.truth(sampled_rows))
    for rows, opinions in chain(sample, blocks):
        yield rows, opinions @ weights


def _opinions(corpus: Corpus, runtime: Runtime) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`[rows, outputs, 5]`: the linear path, naive Bayes and the neighbours, and then two kinds of bias."""
    quick = len(corpus.train) <= _MOST_QUICK_ROWS and corpus.task.outputs <= MANY_CLASSES
    shuffled = np.random.default_rng(0).permutation(corpus.train)  # the first rows fit the weights
    folds = split_into_folds(corpus, shuffled, _FOLDS if quick else _FOLDS_WHEN_SLOW)
    problem = Problem.of(corpus, Recipe())
    paths = fit_subsets(problem, [np.setdiff1d(corpus.train, fold) for fold in folds], runtime)
    means = _Means(corpus)
    for fold, path in zip(folds, paths, strict=True):
        sizes = (np.diff(means.features.indptr)[fold] + _NEIGHBOURS) * corpus.task.outputs
        for rows in (fold[start:end] for start, end in batch_bounds(sizes, _CELLS_AT_ONCE)):
            judges = path.scores(corpus.tokens.take(rows)), means.of_features(rows), means.of_neighbours(rows)
            yield rows, np.stack(np.broadcast_arrays(*judges, means.prior_logits, 1), 2, dtype=np.float32)


class _Means:
    """Evidence from the mean targets of other rows, as the change that it makes to the prior's logits."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._link, outputs = corpus, _LINKS[type(corpus.task)], corpus.task.outputs
        self._neighbours, self._cosines = nearest_neighbours(corpus.tokens, _NEIGHBOURS)
        offsets, columns, values = tf_idf(corpus.tokens, order=2, least=2, most_features=_MOST_SUMS // outputs)
        self.features = sparse.csr_array((values, columns, offsets), (len(offsets) - 1, columns.max(initial=0) + 1))
        self._totals = self.features.sum(0)
        self._sums, summed_targets = np.zeros((len(self._totals), outputs), np.float32), np.zeros(outputs)
        for rows in np.array_split(corpus.train, len(corpus.train) * outputs // _CELLS_AT_ONCE + 1):
            self._sums += self.features[rows].T @ corpus.truth(rows)
            summed_targets += corpus.truth(rows).sum(0)
        self._prior = ((summed_targets + 0.5) / (len(corpus.train) + 1)).astype(np.float32)  # never 0 or 1
        self.prior_logits = self._link(self._prior)

    def of_features(self, rows: np.ndarray) -> np.ndarray:
        """Naive Bayes: each word and word pair adds the evidence of the other rows that have it."""
        own = self.features[rows]
        owners, values = np.repeat(rows, np.diff(own.indptr)), own.data[:, None]
        sums = self._sums[own.indices] - values * self._corpus.truth(owners)
        evidence = self._evidence(sums, self._totals[own.indices, None] - values)
        by_row = sparse.csr_array((own.data, np.arange(own.nnz), own.indptr), (len(rows), own.nnz))
        return by_row @ evidence

    def of_neighbours(self, rows: np.ndarray) -> np.ndarray:
        weights = np.square(self._cosines[rows])
        targets = self._corpus.truth(self._neighbours[rows].ravel()).reshape(*weights.shape, -1)
        return self._evidence(np.einsum("rn,rno->ro", weights, targets), weights.sum(1, keepdims=True))

    def _evidence(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        smoothing = _SMOOTHING * self._corpus.task.outputs
        means = (sums + smoothing * self._prior) / (weights + smoothing)
        if self._corpus.task.classes:
            means = means.clip(1e-7, 1 - 1e-6)  # rounding can take a difference of sums past 0 or 1
        return self._link(means) - self.prior_logits


def _fit_weights(task: Task, opinions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Stacking. Only the last weight, the constant's, may be negative."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        losses, gradients = task.loss(opinions @ weights, targets)
        penalty = weights @ weights / 2  # labels that all agree would drive the weights to infinity
        return (losses.sum() + penalty) / len(targets), (np.tensordot(gradients, opinions, 2) + weights) / len(targets)

    bounds = [(0, None)] * (opinions.shape[2] - 1) + [(None, None)]
    return optimize.minimize(loss, np.full(len(bounds), 0.3), jac=True, method="L-BFGS-B", bounds=bounds).x
