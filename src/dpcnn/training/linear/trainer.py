"""The linear path: one-against-rest SVMs over words, word n-grams and subwords.

Each weight's regulariser is loosened by its feature's inverse document frequency and by its naive-Bayes log-count ratio
for the class (Wang and Manning 2012). The solver is dual coordinate descent (Hsieh et al. 2008), which needs no
learning rate and reads a block of documents at a time.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from dpcnn.compiled import kernel, vectorised
from dpcnn.inference.linear import LinearPath, length_scale
from dpcnn.inference.tables import Table
from dpcnn.text.bags import Features
from dpcnn.text.encoder import Vocabulary, learn_vocabulary
from dpcnn.text.ngrams import document_keys, most_frequent
from dpcnn.text.tokenizer import batch_bounds
from dpcnn.training.corpus import Corpus
from dpcnn.training.runtime import Runtime

_FEATURES = Features(order=3, subwords=2)
_IMPORTANCE = {1: 1.0, 2: 0.9, 3: 0.5, 0: 0.4}  # by the tokens in a feature; 0 is a subword
_COST, _EPOCHS = 1.3, 6
_MOST_FEATURES, _MOST_WEIGHTS = 1_500_000, 30_000_000
_BLOCK, _CACHED = 200_000, 10_000_000  # tokens expanded to features at a time, and the most whose features are kept
_FOLDS, _FEW_ROWS = 5, 5_000
_SMOOTHING = 0.8  # added to the counts of the naive-Bayes ratio
_BIAS = 0.1  # the squared value of the constant feature

Block = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # documents; offsets, rows and values of their features


class LinearTrainer:
    def __init__(self, corpus: Corpus, seed: int, runtime: Runtime) -> None:
        self.corpus, self.seed, self.runtime = corpus, seed, runtime
        documents, lengths = np.random.default_rng(seed).permutation(corpus.everything), corpus.tokens.lengths
        self.classes = len(corpus.labels.classes)
        room = max(min(_MOST_FEATURES, _MOST_WEIGHTS // self.classes), 10_000)
        self.vocabulary = learn_vocabulary(corpus.tokens, documents, _FEATURES, room // 6, room * 2 // 3, 1)
        bounds = batch_bounds(lengths[documents] + 1 + self.classes // 50, _BLOCK)
        self._blocks = [documents[start:end] for start, end in bounds]
        self._stop = threading.Event()
        self._cache: dict[int, Block] = {}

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
                folds = document_keys(corpus.tokens)[corpus.train] % _FOLDS
                unseen += [corpus.train[folds == fold] for fold in range(_FOLDS)]
            scores = [self._score(held, corpus.valid)]
            scores += pool.map(
                lambda rows: self._score(self.fit(np.setdiff1d(corpus.everything, rows)), rows), unseen[1:]
            )
        return {"held": held, "final": final, "unseen": np.concatenate(unseen), "scores": np.concatenate(scores)}

    def fit(self, documents: np.ndarray) -> np.ndarray:
        """`[features + 1, classes]`, the bias last."""
        costs = np.zeros(len(self.corpus.weights), np.float32)
        costs[documents] = self.corpus.weights[documents]
        state = self._prepare(costs)
        duals = [np.zeros((len(block), self.classes), np.float32) for block in self._blocks]
        bias, random = np.zeros(self.classes, np.float32), np.random.default_rng(self.seed)
        for epoch in range(_EPOCHS):
            for number, (block, *features) in self._expanded(random.permutation(len(self._blocks))):
                order = random.permutation(np.flatnonzero(costs[block]))
                _descend(*features, self.corpus.targets(block), costs[block] * _COST, order, duals[number], state, bias)
                if self._stop.is_set() or (epoch and self.runtime.seconds_left < 0):
                    return np.vstack([state[:, 0], bias])
        return np.vstack([state[:, 0], bias])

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

    def _expanded(self, numbers: np.ndarray) -> Iterator[tuple[int, Block]]:
        for number in numbers.tolist():
            if (block := self._cache.get(number)) is None:
                tokens = self.corpus.tokens.take(self._blocks[number])
                bags = _FEATURES.of_documents(tokens, self.vocabulary.index)
                block = (self._blocks[number], *_merge(*bags, length_scale(tokens.lengths), len(self.vocabulary)))
                if number < _CACHED // _BLOCK:
                    self._cache[number] = block
            yield number, block

    def _prepare(self, weights: np.ndarray) -> np.ndarray:
        """`[features, 2, classes]`: zero weights, each beside its freedom (the inverse of its regulariser)."""
        state = np.zeros((len(self.vocabulary), 2, self.classes), np.float32)
        counts, energies = np.zeros((2, len(state)), np.float32)
        for _, (block, *features) in self._expanded(np.arange(len(self._blocks))):
            _count(*features, self.corpus.targets(block), weights[block], state, counts, energies)
        assert self.vocabulary.tallies is not None
        importance = np.array([_IMPORTANCE[order] for order in range(4)], np.float32)[self.vocabulary.tallies["order"]]
        priors = (state[:, 1].sum(0, np.float64) + 1) / (counts.sum(dtype=np.float64) + 2)
        _set_freedom(state, counts, importance, priors, float(weights.sum()))
        mean_energy = np.einsum("f,fc->c", energies, state[:, 1]) / weights.sum() if weights.any() else 0
        state[:, 1] /= mean_energy + 1e-9  # a document's squared norm is then 1 on average, as with TF-IDF
        return state


@kernel
def _merge(offsets: np.ndarray, rows: np.ndarray, scales: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Bags as sparse vectors: a row that a bag holds twice gets twice the value."""
    merged, values, count = np.empty(len(rows), np.int32), np.empty(len(rows), np.float32), 0
    starts, places = np.zeros(len(offsets), np.int64), np.full(size, -1, np.int32)
    for bag in range(len(scales)):
        for row in rows[offsets[bag] : offsets[bag + 1]]:
            if places[row] < starts[bag]:
                places[row], merged[count], values[count] = count, row, 0
                count += 1
            values[places[row]] += scales[bag]
        starts[bag + 1] = count
    return starts, merged[:count].copy(), values[:count].copy()


@vectorised
def _count(
    offsets: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    state: np.ndarray,
    counts: np.ndarray,
    energies: np.ndarray,
) -> None:
    for document in np.flatnonzero(weights):
        weight = weights[document]
        for i in range(offsets[document], offsets[document + 1]):
            row = np.uint32(rows[i])
            counts[row] += weight
            energies[row] += weight * values[i] ** 2
            for label in range(targets.shape[1]):
                state[row, 1, label] += weight * targets[document, label]


@kernel
def _set_freedom(
    state: np.ndarray, counts: np.ndarray, importance: np.ndarray, priors: np.ndarray, rows: float
) -> None:
    for row in range(len(state)):
        rarity = np.log((rows + 1) / (counts[row] + 1)) + 1
        for label in range(len(priors)):
            inside, prior = state[row, 1, label], priors[label]
            ratio = (inside / prior + _SMOOTHING) / (max(counts[row] - inside, 0) / (1 - prior) + _SMOOTHING)
            state[row, 1, label] = importance[row] ** 2 * rarity * (abs(np.log(ratio)) + 0.05)


@vectorised
def _descend(
    offsets: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    duals: np.ndarray,
    state: np.ndarray,
    bias: np.ndarray,
) -> None:
    """One pass over a block, on the squared hinge loss. A soft target asks for a smaller margin."""
    scores, curvatures, moves = np.empty_like(bias), np.empty_like(bias), np.empty_like(bias)
    for document in order:
        slack = 0.5 / costs[document]
        for label in range(len(bias)):
            scores[label], curvatures[label] = bias[label], _BIAS + slack
        for i in range(np.uint64(offsets[document]), np.uint64(offsets[document + 1])):
            row, value = np.uint32(rows[i]), values[i]
            for label in range(len(bias)):
                scores[label] += value * state[row, 0, label]
                curvatures[label] += value * value * state[row, 1, label]
        moved = False
        for label in range(len(bias)):
            wanted, dual = 2 * targets[document, label] - 1, duals[document, label]
            side = 1.0 if wanted > 0 else -1.0
            duals[document, label] = max(dual - (side * (scores[label] - wanted) + slack * dual) / curvatures[label], 0)
            moves[label] = side * (duals[document, label] - dual)
            bias[label] += _BIAS * moves[label]
            moved |= moves[label] != 0
        for i in range(np.uint64(offsets[document]), np.uint64(offsets[document + moved])):
            row, value = np.uint32(rows[i]), values[i]
            for label in range(len(bias)):
                state[row, 0, label] += value * moves[label] * state[row, 1, label]
