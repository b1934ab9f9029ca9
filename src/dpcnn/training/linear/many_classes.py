"""Hundreds or thousands of classes: a few at a time, on the documents that concern them, into a sparse table.

An SVM depends only on the documents within its margin, and nearly every document lies far outside nearly every class's.
So each document gets a shortlist of the wrong classes that it scores highest, and a group of classes learns from its
own documents and from those that list one of them (hard negative mining). Time then grows with documents times the
shortlist's length, and not times classes.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from dpcnn.data.labels import Labels
from dpcnn.inference.linear import LinearPath
from dpcnn.text.tokenizer import batch_bounds
from dpcnn.training.corpus import Corpus
from dpcnn.training.linear.clock import Clock
from dpcnn.training.linear.compression import keep_worthiest
from dpcnn.training.linear.matrices import matrix_of, path_of
from dpcnn.training.linear.priors import Counts, class_variances
from dpcnn.training.linear.problem import Problem
from dpcnn.training.linear.solver import Solver
from dpcnn.training.linear.vectors import Vectors

# With these, the error on 1,279 job titles is within 0.1 points of that from fitting every class on every document.
_GROUP = 32  # classes fitted at once
_ROUNDS = 2  # of mining; with one, the error is a point higher
_SHORTLIST = 6  # wrong classes that a document gains in each round
_RANDOM_NEGATIVES = 1_500  # for each group; with 300, the error is half a point higher
_COST = 0.5  # so many classes overlap: few_classes.py's cost gives 1.5 points more error
_EPOCHS = 3  # at this cost, more change nothing

_MOST_WEIGHTS = 3_000_000  # 9 MB, before pruning
_NEGLIGIBLE_WEIGHT = 0.003  # beside a margin of 1
_LEAST_TARGET = 0.05  # a teacher's probability below this counts as 0
_SCORES_AT_ONCE = 1_000_000


def fit_sparse(problem: Problem, subsets: Sequence[np.ndarray], clock: Clock) -> list[LinearPath]:
    """A fit for each subset of the documents. Once time has run out, all but the first are missing."""
    fitter = _Fitter(problem, clock, share=1 / (_ROUNDS + len(subsets)))
    first = fitter.fit(subsets[0], needed=True)
    assert first is not None
    for _ in range(_ROUNDS):
        fitter.extend_shortlists(first)
        first = fitter.fit(subsets[0]) or first
    return [first, *filter(None, map(fitter.fit, subsets[1:]))]


class _Fitter:
    def __init__(self, problem: Problem, clock: Clock, share: float) -> None:
        """Each fit is a `share` of the clock's work."""
        self.problem, self.corpus, self.entries, self.clock = problem, problem.corpus, problem.entries, clock
        self.classes = self.corpus.task.outputs
        self.groups = [slice(first, first + _GROUP) for first in range(0, self.classes, _GROUP)]
        self.group_share = share / len(self.groups)
        self.targets = _sparse_targets(self.corpus).tocsc()
        self.class_sizes = self.targets.sum(0) + 1
        self.shortlists = self.targets.astype(bool)  # [documents, classes]; each list begins with the true classes
        self.start_weights = sparse.csc_array(matrix_of(problem.start)) if problem.start else None

    def fit(self, documents: np.ndarray, needed: bool = False) -> LinearPath | None:
        """Nothing if time runs out, unless `needed`: groups from different rounds would not score alike."""
        if self.clock.late and not needed:
            return None
        weights = self.problem.weights(documents)
        vectors = Vectors(self.corpus.tokens, self.entries.vocabulary, documents, outputs=0, share=0)
        counts = Counts.of(vectors, lambda some: np.empty((len(some), 0), np.float32), weights, outputs=0)
        parts = []
        for part in self.clock.map(partial(self._fit_group, documents, weights, counts), self.groups):
            if self.clock.late and not needed:
                return None
            parts.append(part)
        columns, biases = zip(*parts, strict=True)
        return path_of(self.entries.stored_vocabulary, sparse.hstack(columns), np.concatenate(biases))

    def extend_shortlists(self, fit: LinearPath) -> None:
        """Add the classes that each document scores highest, of those that it does not list yet."""
        documents, listed = self.corpus.everything, self.shortlists.tocsr()

        def highest(bounds: tuple[int, int]) -> np.ndarray:
            some = documents[slice(*bounds)]
            scores = self.problem.scores(fit, some)
            scores[listed[some].nonzero()] = -np.inf
            return np.argpartition(scores, -_SHORTLIST)[:, -_SHORTLIST:].astype(np.int32)

        found = []
        for classes in self.clock.map(highest, batch_bounds(np.full(len(documents), self.classes), _SCORES_AT_ONCE)):
            if self.clock.late:
                return
            found.append(classes.ravel())
        places = documents.astype(np.int32).repeat(_SHORTLIST), np.concatenate(found)
        self.shortlists += sparse.csc_array((np.ones(len(places[0]), bool), places), listed.shape)

    def _fit_group(
        self, documents: np.ndarray, weights: np.ndarray, counts: Counts, group: slice
    ) -> tuple[sparse.coo_array, np.ndarray]:
        """The weights `[entries, classes of the group]` and the biases. `counts` are those of all `documents`."""
        random = np.random.default_rng([self.problem.recipe.seed, group.start])
        sample = random.choice(documents, min(_RANDOM_NEGATIVES, len(documents)), replace=False)
        chosen = np.union1d(self.shortlists[:, group].indices, sample)
        chosen = random.permutation(chosen[weights[chosen] > 0])
        vectors = Vectors(self.corpus.tokens, self.entries.vocabulary, chosen, _GROUP, share=1 / self.clock.threads)
        features = vectors.drop_unused_features()
        own_targets = self.targets[:, group].tocsr()

        def targets(some: np.ndarray) -> np.ndarray:
            return own_targets[some].toarray()

        inside = Counts.of(vectors, targets, weights, own_targets.shape[1]).targets
        counts = replace(
            counts, frequencies=counts.frequencies[features], squares=counts.squares[features], targets=inside
        )
        variances = class_variances(counts, self.entries.orders[features], self.problem.recipe)
        costs = _COST * self.problem.recipe.linear_cost * weights
        solver = Solver(vectors, targets, costs, variances, hinge=True, start=self._start_of(group))
        solver.run(_EPOCHS, self.problem.recipe.seed, self.clock, self.group_share)
        class_sizes = self.class_sizes[group]
        room = _MOST_WEIGHTS * len(class_sizes) // self.classes
        return keep_worthiest(
            self._folded(features, solver.weights), self.entries.reads, class_sizes, room
        ), solver.bias

    def _start_of(self, group: slice) -> LinearPath | None:
        start = self.problem.start
        if start is None or self.start_weights is None:
            return None
        return path_of(start.table.vocabulary, self.start_weights[:, group], start.bias[group])

    def _folded(self, features: np.ndarray, weights: np.ndarray) -> sparse.coo_array:
        """The weights of those features as `[entries, classes]`, with each word's subwords added to it."""
        entries = self.entries
        not_words = entries.orders[features] != 1
        folded = np.vstack([entries.spellings[:, features] @ weights, weights[not_words]])
        rows = np.append(np.flatnonzero(entries.orders == 1), features[not_words])
        places, columns = np.nonzero(np.abs(folded) > _NEGLIGIBLE_WEIGHT)
        shape = len(entries.orders), weights.shape[1]
        return sparse.coo_array((folded[places, columns], (rows[places], columns)), shape)


def _sparse_targets(corpus: Corpus) -> sparse.csr_array:
    """`corpus.targets` of every document."""
    if corpus.soft is not None:
        places = np.nonzero(corpus.soft >= _LEAST_TARGET)
        return sparse.csr_array((corpus.soft[places].astype(np.float32), places), corpus.soft.shape)
    labels = corpus.labels
    assert isinstance(labels, Labels)
    offsets = np.arange(len(labels) + 1) if labels.offsets is None else labels.offsets
    shape = len(labels), len(labels.classes)
    return sparse.csr_array((np.ones(len(labels.codes), np.float32), labels.codes, offsets), shape)
