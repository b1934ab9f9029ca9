"""Answers for unlabelled texts, with no teacher: naive Bayes, trained by EM on all texts (Nigam et al. 2000).

A discriminative model that labels texts for itself mostly confirms what it knew. Naive Bayes learns from which words
occur together, and so finds the classes of words that no labelled row has. Where the classes are not what words cluster
by, it drifts. So it is stacked with the linear path, by weights from rows that neither of them learnt from.

The pool keeps its own class shares. Forcing those of the labelled rows on it gains nothing, and harms a lopsided one.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import softmax

from dpcnn.config import Recipe
from dpcnn.inference.linear import LinearPath
from dpcnn.inference.pyramid import PyramidPath
from dpcnn.text.bags import Features
from dpcnn.text.encoder import learn_vocabulary
from dpcnn.text.tokenizer import Tokens, batch_bounds
from dpcnn.training.corpus import Corpus
from dpcnn.training.finishing.mixing import fit_weights
from dpcnn.training.finishing.truth import Truth
from dpcnn.training.linear.problem import Problem
from dpcnn.training.linear.trainer import fit_subsets, folds_of
from dpcnn.training.linear.vectors import Vectors
from dpcnn.training.progress import show_progress
from dpcnn.training.pseudo_labels import Answers, proxies
from dpcnn.training.runtime import Runtime

_FEATURES = Features(order=3, subwords=2)
_FEATURE_SCALES = np.array([0.4, 1.0, 0.7, 0.3], np.float32)  # of a subword, a word, a 2-gram and a 3-gram
_MOST_FEATURES, _MOST_WEIGHTS = 600_000, 10_000_000
_ROUNDS = 5  # twelve do no better
_POOL_WEIGHT = 0.5  # of an unlabelled text; 0.3 and 1 do as well, and 0.1 gives 5% more error
_SPREAD = 2.0  # of the logits between rounds: naive Bayes's own are far too sure
_GUIDE = 1.5  # the weight of the linear path's scores beside them
_BACKGROUND, _FLOOR = 0.1, 0.03  # smoothing: a share of the feature's overall rate, and a count
_TOKENS_AT_ONCE = 1_000_000
_PRIOR_WEIGHTS, _WEIGHT_SPREAD = [1.5, 0.5, 0.5], 1.0  # of the linear path, naive Bayes and a network


def answer_pool(corpus: Corpus, recipe: Recipe, runtime: Runtime, network: np.ndarray | None = None) -> Answers:
    """Few training rows give the weights by folds. With more, validation rows do, and a `network`'s logits join in."""
    folds = [fold for fold in folds_of(corpus) if 0 < len(fold) < len(corpus.train)]
    subsets = [corpus.train, corpus.everything, *(np.setdiff1d(corpus.train, fold) for fold in folds)]
    problem = Problem.of(corpus, recipe)
    paths = fit_subsets(problem, subsets, runtime.part(0.4))
    bayes = NaiveBayes(corpus, runtime)

    of_network = [] if network is None else [network]

    def all_scores(number: int, documents: np.ndarray) -> np.ndarray:
        linear = path_scores(paths[number], corpus.tokens)
        return np.stack([linear, bayes.fit(subsets[number], linear), *of_network])[:, documents]

    with show_progress("Self-training") as bar:
        held = all_scores(0, np.append(corpus.valid, corpus.unlabeled))
        judged, unseen, held = corpus.valid, *np.split(held, [len(corpus.valid)], axis=1)
        refits = corpus.refit and len(paths) > 1  # a time budget may have cut the later fits
        final = all_scores(1, corpus.unlabeled) if refits else held
        if folds := folds[: max(len(paths) - 2, 0)]:
            parts = []
            for number, fold in enumerate(folds, 2):
                bar.reach(number / len(subsets))
                parts.append(all_scores(number, fold))
            judged, unseen = np.concatenate(folds), np.concatenate(parts, axis=1)
        bar.reach(1)

    truth, frequencies = Truth.of(corpus, judged), corpus.log_frequencies(corpus.train)
    weights, bias = fit_weights(list(unseen), truth, _PRIOR_WEIGHTS[: len(unseen)], _WEIGHT_SPREAD, frequencies)
    held, final = ((np.tensordot(weights, scores, 1) + bias).astype(np.float32) for scores in (held, final))
    return Answers(held, final, calibrated=True)


def path_scores(path: LinearPath | PyramidPath, tokens: Tokens) -> np.ndarray:
    batches = batch_bounds(tokens.lengths + 1, _TOKENS_AT_ONCE)
    return np.concatenate([path.scores(tokens.take(np.arange(start, end))) for start, end in batches])


class NaiveBayes:
    """Multinomial, over TF-IDF vectors of words, n-grams and subwords."""

    def __init__(self, corpus: Corpus, runtime: Runtime) -> None:
        self.corpus, self.runtime, self.classes = corpus, runtime, corpus.task.outputs
        self.pool = np.setdiff1d(corpus.unlabeled, proxies(corpus))  # which are to be answered like new texts
        room = min(_MOST_FEATURES, _MOST_WEIGHTS // self.classes)
        vocabulary = learn_vocabulary(corpus.tokens, corpus.sources, _FEATURES, room // 4, room // 2, 2, None, True)
        self.size = len(corpus.labels) + len(corpus.unlabeled)
        self._vectors = Vectors(corpus.tokens, vocabulary, np.arange(self.size), self.classes)
        frequencies = sum(np.bincount(block.features, minlength=len(vocabulary)) for block in self._vectors)
        assert vocabulary.tallies is not None
        rarity = np.log(self.size / (frequencies + 1)) + 1
        self._scales = (rarity * _FEATURE_SCALES[vocabulary.tallies["order"]]).astype(np.float32)[:, None]

    def fit(self, rows: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """Every document's logits, from the labels of `rows`, every document's `linear` scores and the pool."""
        corpus, targets = self.corpus, np.zeros((self.size, self.classes), np.float32)
        targets[rows] = corpus.truth(rows) * corpus.weights[rows, None]
        guide = _GUIDE * linear[self.pool]
        believed = 2 * guide  # in the first round it stands for both
        for _ in range(_ROUNDS):
            targets[self.pool] = _POOL_WEIGHT * softmax(believed, axis=1)
            logits = self._logits(targets)
            believed = guide + logits[self.pool]
            if self.runtime.seconds_left < 0:
                break
        return logits

    def _logits(self, targets: np.ndarray) -> np.ndarray:
        counts = self._scales * sum(matrix.T @ targets[documents] for documents, matrix in self._matrices())
        totals = counts.sum(0) + 1e-6
        background = counts.sum(1, keepdims=True) / totals.sum()
        rates = counts / totals + _BACKGROUND * background + _FLOOR / totals.mean()
        weights = self._scales * np.log(rates)
        weights -= weights.mean(1, keepdims=True)
        logits = np.concatenate([matrix @ weights for _, matrix in self._matrices()])
        return logits * np.float32(_SPREAD / (logits[self.pool].std() or 1))

    def _matrices(self) -> Iterator[tuple[np.ndarray, sparse.csr_array]]:
        """Before `_scales`, which is cheaper to apply to the weights. Each row has unit length after it."""
        for documents, offsets, features, values in self._vectors:
            shape = len(documents), len(self._scales)
            squares = sparse.csr_array((values**2, features, offsets.astype(np.int32)), shape)
            norms = np.sqrt(squares @ self._scales[:, 0] ** 2) + np.float32(1e-9)
            yield (
                documents,
                sparse.csr_array((values / norms.repeat(np.diff(offsets)), features, squares.indptr), shape),
            )
