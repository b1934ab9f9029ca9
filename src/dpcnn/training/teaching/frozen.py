"""A teacher for few rows: the encoder stays frozen, and kernel ridge regressions read it.

Each regression sees texts in one way. Cross-validation, which is nearly free in closed form, then weighs them
(stacking), and so also calibrates the answers.

    last     the sentence vector: best for topics and intents
    middle   the vectors of the middle layers: best for form, such as the kind of a question
    smooth   the sentence vector plus those of its neighbours among all the texts, through which a pool helps
    pieces   TF-IDF of word pieces and their pairs: for terms that the encoder never learnt
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import safe_sparse_dot

from dpcnn.tasks import SingleLabel
from dpcnn.training.corpus import Corpus
from dpcnn.training.finishing.mixing import fit_weights
from dpcnn.training.finishing.truth import Truth

_NEIGHBOURS, _SAME_TEXT = 10, 0.9999  # the latter is a cosine
_PENALTIES = (0.03, 0.3, 3.0)  # of ridge regression, for cross-validation to choose from
_FOLDS = 20
_MARGIN_SCALE, _WEIGHT_SPREAD = 3.0, 1.0  # the prior of the weights' sum, for classes, and of each one's logarithm
_NAME_SPREAD, _NAME_WEIGHT, _NAME_SCALE = 3.0, 0.5, 9.0  # see Prototypes
_AT_ONCE = 1_000  # texts compared with all the known ones

Features = dict[str, Any]  # for each way of seeing texts, a matrix whose rows have unit length


class Space:
    """Turns texts into features, in the light of some known texts: the labelled ones and a pool."""

    def __init__(self, layers: np.ndarray, pieces: list[list[int]]) -> None:
        """`layers` is `[texts, layers, width]`, with the last layer last."""
        self._centre = layers.mean(0, np.float32)
        self._known = normalize(layers[:, -1] - self._centre[-1])
        self._tfidf = TfidfVectorizer(analyzer=_singles_and_pairs, binary=True, dtype=np.float32).fit(pieces)

    def features(self, layers: np.ndarray, pieces: list[list[int]]) -> Features:
        centred = layers - self._centre
        centred /= np.linalg.norm(centred, axis=2, keepdims=True) + 1e-9
        last, middle = centred[:, -1], normalize(centred[:, :-1].reshape(len(layers), -1))
        near = [self._neighbourhood(last[start : start + _AT_ONCE]) for start in range(0, len(last), _AT_ONCE)]
        smooth = normalize(last + np.concatenate(near))
        return {"last": last, "middle": middle, "smooth": smooth, "pieces": self._tfidf.transform(pieces)}

    def _neighbourhood(self, vectors: np.ndarray) -> np.ndarray:
        cosines, count = vectors @ self._known.T, min(_NEIGHBOURS, len(self._known) - 1)
        cosines[cosines > _SAME_TEXT] = -1
        return self._known[np.argpartition(cosines, -count)[:, -count:]].mean(1)


class Stack:
    """The regressions on some labelled `rows`. `known` has the features of every labelled document."""

    def __init__(self, corpus: Corpus, known: Features, rows: np.ndarray) -> None:
        truth, classes = Truth.of(corpus, rows), bool(corpus.task.classes)
        self._rows = {name: matrix[rows] for name, matrix in known.items()}
        targets = 2 * truth.targets - 1 if classes else truth.targets
        folds = np.unique(corpus.groups[rows], return_inverse=True)[1] % _FOLDS  # near copies share one
        self._ridges = {
            name: _best_ridge(_kernel(name, matrix, matrix), targets, truth.weights, folds)
            for name, matrix in self._rows.items()
        }
        unseen = [ridge.unseen for ridge in self._ridges.values()]
        prior = [(_MARGIN_SCALE if classes else 1) / len(unseen)] * len(unseen)
        self._weights, self._bias = fit_weights(unseen, truth, prior, _WEIGHT_SPREAD, corpus.log_frequencies(rows))

    def logits(self, features: Features) -> np.ndarray:
        scores = [
            _kernel(name, features[name], self._rows[name]) @ ridge.coefficients + ridge.mean
            for name, ridge in self._ridges.items()
        ]
        return (np.tensordot(self._weights, scores, 1) + self._bias).astype(np.float32)


class Prototypes:
    """For one row a class, such as its name, which leaves nothing to cross-validate and is unlike a real text.

    Each class moves to the centre of the pool's texts that are nearest to it: one round of balanced k-means. More
    rounds gain a little on an even pool, and lose much on a lopsided one.
    """

    def __init__(self, corpus: Corpus, known: Features, rows: np.ndarray, pool: Features) -> None:
        self._centres = normalize(corpus.truth(rows).T @ known["last"][rows])
        cosines = pool["smooth"] @ self._centres.T
        cosines -= cosines.mean(1, keepdims=True)
        members = balanced(cosines * _NAME_SPREAD / (cosines.std() or 1))
        self._centres = normalize(_NAME_WEIGHT * self._centres + normalize(members.T @ pool["last"]))

    def logits(self, features: Features) -> np.ndarray:
        return (_NAME_SCALE * features["smooth"] @ self._centres.T).astype(np.float32)


def balanced(logits: np.ndarray, rounds: int = 10) -> np.ndarray:
    """Probabilities whose classes have equal shares in all (Sinkhorn's scaling), so that none swallows the rest."""
    probabilities = softmax(logits, axis=1) + np.float32(1e-12)
    for _ in range(rounds):
        probabilities /= probabilities.sum(0)
        probabilities /= probabilities.sum(1, keepdims=True)
    return probabilities


def only_names(corpus: Corpus) -> bool:
    return isinstance(corpus.task, SingleLabel) and len(corpus.labelled) <= corpus.task.outputs


@dataclass(frozen=True)
class _Ridge:
    coefficients: np.ndarray  # [rows, outputs]
    mean: np.ndarray
    unseen: np.ndarray  # each row's scores from the fit without its fold


def _best_ridge(kernel: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> _Ridge:
    ridges = [_ridge(kernel, targets, penalty / weights, folds) for penalty in _PENALTIES]
    return min(ridges, key=lambda ridge: weights @ np.square(ridge.unseen - targets).sum(1))


def _ridge(kernel: np.ndarray, targets: np.ndarray, penalties: np.ndarray, folds: np.ndarray) -> _Ridge:
    """A fold's errors follow from its block of the inverse (An, Liu and Venkatesh 2007), with no further fit."""
    mean, inverse = np.average(targets, 0, 1 / penalties), np.linalg.inv(kernel + np.diag(penalties))
    coefficients, unseen = inverse @ (targets - mean), targets.copy()
    for fold in (np.flatnonzero(folds == number) for number in np.unique(folds)):
        unseen[fold] -= np.linalg.solve(inverse[np.ix_(fold, fold)], coefficients[fold])
    return _Ridge(coefficients, mean, unseen)


def _kernel(name: str, some: Any, others: Any) -> np.ndarray:
    """Gaussian for dense vectors: with 77 classes, a linear one gives two thirds more error."""
    cosines = safe_sparse_dot(some, others.T, dense_output=True)
    return cosines if name == "pieces" else np.exp(cosines - 1)


def _singles_and_pairs(pieces: list[int]) -> list[tuple[int, ...]]:
    return [*zip(pieces), *pairwise(pieces)]
