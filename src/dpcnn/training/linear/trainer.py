"""The linear path: one-against-rest SVMs, or ridge regression, over words, word n-grams and subwords."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from dpcnn.data.labels import Scores
from dpcnn.inference.linear import LinearPath
from dpcnn.inference.tables import Table
from dpcnn.text.bags import Features
from dpcnn.text.encoder import Vocabulary, learn_vocabulary
from dpcnn.text.ngrams import most_frequent
from dpcnn.training.corpus import Corpus
from dpcnn.training.linear.priors import Counts, class_variances, score_variances
from dpcnn.training.linear.solver import Solver
from dpcnn.training.linear.vectors import Vectors
from dpcnn.training.runtime import Runtime

_FEATURES = Features(order=3, subwords=2)
_SVM_COST, _RIDGE_COST, _EPOCHS = 1.3, 0.8, 6
_MOST_FEATURES, _MOST_WEIGHTS = 1_500_000, 30_000_000
_FOLDS, _FEW_ROWS = 5, 5_000


class LinearTrainer:
    def __init__(self, corpus: Corpus, seed: int, runtime: Runtime) -> None:
        self.corpus, self.seed, self.runtime = corpus, seed, runtime
        documents = np.random.default_rng(seed).permutation(corpus.everything)
        self.outputs = corpus.targets(documents[:1]).shape[1]
        room = max(min(_MOST_FEATURES, _MOST_WEIGHTS // self.outputs), 10_000)
        self.vocabulary = learn_vocabulary(
            corpus.tokens, documents, _FEATURES, room // 6, room * 2 // 3, 1, corpus.sources
        )
        self._vectors = Vectors(corpus.tokens, self.vocabulary, documents, self.outputs)
        self._stop = threading.Event()

    def fit_all(self) -> dict[str, np.ndarray]:
        """The weights without the validation rows and with them, and scores of rows that their scorer never saw."""
        corpus = self.corpus
        with ThreadPoolExecutor(self.runtime.threads) as pool, ExitStack() as leaving:
            leaving.callback(self._stop.set)  # or Ctrl-C would wait for whole fits
            held, final = (
                pool.map(self.fit, [corpus.train, corpus.everything]) if corpus.refit else [self.fit(corpus.train)] * 2
            )
            unseen = [corpus.valid]
            if len(corpus.train) < _FEW_ROWS and corpus.soft is None:  # too few validate: score every row, by folds
                folds = np.unique(corpus.groups[corpus.train], return_inverse=True)[1] % _FOLDS
                unseen += [corpus.train[folds == fold] for fold in range(_FOLDS)]
            scores = [self._score(held, corpus.valid)]
            scores += pool.map(
                lambda rows: self._score(self.fit(np.setdiff1d(corpus.everything, rows)), rows), unseen[1:]
            )
        return {"held": held, "final": final, "unseen": np.concatenate(unseen), "scores": np.concatenate(scores)}

    def fit(self, documents: np.ndarray) -> np.ndarray:
        """`[features + 1, outputs]`, the bias last."""
        corpus, hinge = self.corpus, not isinstance(self.corpus.labels, Scores)
        weights = np.zeros(len(corpus.weights), np.float32)
        weights[documents] = corpus.weights[documents]
        assert self.vocabulary.tallies is not None
        variances_of, cost = (class_variances, _SVM_COST) if hinge else (score_variances, _RIDGE_COST)
        counts = Counts.of(self._vectors, corpus.targets, weights, self.outputs)
        variances = variances_of(counts, self.vocabulary.tallies["order"])
        solver = Solver(self._vectors, corpus.targets, weights * cost, variances, hinge)
        del counts, variances
        random = np.random.default_rng(self.seed)
        for epoch in range(_EPOCHS):
            for number in random.permutation(len(self._vectors)).tolist():
                solver.descend(number, random)
                if self._stop.is_set() or (epoch and self.runtime.seconds_left < 0):
                    return np.vstack([solver.weights, solver.bias])
        return np.vstack([solver.weights, solver.bias])

    def path(self, weights: np.ndarray, kept: int | None = None) -> LinearPath:
        """The predictor's form of `weights`, optionally of only the `kept` features that move the scores most."""
        vocabulary, rows = self.vocabulary, weights[:-1]
        if kept is not None:
            assert vocabulary.words and vocabulary.tallies is not None
            worth = np.ptp(rows, axis=1) + np.abs(rows).max(1) / 100
            worth *= np.sqrt(vocabulary.tallies["count"])
            worth[: len(vocabulary.words.words)] *= 4  # a pruned word is slower to look up, by its subwords
            chosen = np.sort(most_frequent(worth, kept, 0))
            words = vocabulary.words.take(chosen[chosen < len(vocabulary.words.words)])
            vocabulary, rows = Vocabulary(vocabulary.keys[chosen], _FEATURES, words), rows[chosen]
        return LinearPath(Table.of(vocabulary, rows), weights[-1])

    def _score(self, weights: np.ndarray, documents: np.ndarray) -> np.ndarray:
        return self.path(weights).scores(self.corpus.tokens.take(documents))
