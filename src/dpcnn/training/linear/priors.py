"""Each weight's prior variance, which is the inverse of its regulariser.

Multiplying a variance by v is the same as scaling the feature by the root of v, as TF-IDF does, but it can differ from
class to class and leaves prediction a plain sum. It grows with the feature's inverse document frequency and with what
the feature alone says about the output: for a class, its naive-Bayes log-count ratio (Wang and Manning 2012).
"""

from dataclasses import dataclass

import numpy as np

from dpcnn.compiled import kernel, vectorised
from dpcnn.config import Recipe
from dpcnn.training.linear.solver import Targets
from dpcnn.training.linear.vectors import Block, Vectors

# Of a subword, a word, a 2-gram and a 3-gram. A word has some twenty subwords, which would otherwise outweigh it.
_FEATURE_SCALES = np.array([0.33, 1.0, 0.9, 0.5], np.float32)
_COUNT_SMOOTHING = 0.8  # added to both counts of the naive-Bayes ratio
_MEAN_SMOOTHING = 2.0  # documents of average score that are added to a feature's own; 1 to 4 do as well
_LEAST_EVIDENCE = 0.05  # a feature that says nothing alone may still help beside others


@dataclass(frozen=True)
class Counts:
    """Sums over documents, each times the document's weight."""

    documents: float
    frequencies: np.ndarray  # [features]: of the documents that have the feature
    squares: np.ndarray  # [features]: of the feature's squared value
    targets: np.ndarray  # [features, outputs]: of the targets of the documents that have the feature

    @classmethod
    def of(cls, vectors: Vectors, targets: Targets, weights: np.ndarray, outputs: int) -> "Counts":
        frequencies, squares = np.zeros((2, len(vectors.vocabulary)), np.float32)
        sums, documents = np.zeros((len(vectors.vocabulary), outputs), np.float32), 0.0
        for block in vectors:
            _count(block, targets(block.documents), weights[block.documents], frequencies, squares, sums)
            documents += float(weights[block.documents].sum())
        return cls(documents, frequencies, squares, sums)


def class_variances(counts: Counts, orders: np.ndarray, recipe: Recipe) -> np.ndarray:
    """`[features, classes]`, for features that span `orders` tokens each (0 for a subword)."""
    shares = (counts.targets.sum(0, np.float64) + 1) / (counts.frequencies.sum(dtype=np.float64) + 2)
    evidence = _log_count_ratios(counts.targets, counts.frequencies, shares)
    return _normalised(evidence, _inverse_frequencies(counts), counts, orders, recipe)


def score_variances(counts: Counts, orders: np.ndarray, recipe: Recipe) -> np.ndarray:
    """`[features, 1]`, for standardised scores. A feature's evidence is the mean score of its documents."""
    evidence = np.abs(counts.targets) / (counts.frequencies[:, None] + _MEAN_SMOOTHING)
    rarity = _inverse_frequencies(counts) ** 2  # squared: 0.3% less error
    return _normalised(evidence, rarity, counts, orders, recipe)


def _inverse_frequencies(counts: Counts) -> np.ndarray:
    return np.log((counts.documents + 1) / (counts.frequencies + 1)) + 1


def _normalised(
    evidence: np.ndarray, rarity: np.ndarray, counts: Counts, orders: np.ndarray, recipe: Recipe
) -> np.ndarray:
    """Variances under which a document's squared norm is 1 on average, as with TF-IDF. They overwrite `evidence`."""
    scales = _FEATURE_SCALES * np.array([recipe.linear_subwords, 1, recipe.linear_ngrams, recipe.linear_ngrams], "f4")
    variances = evidence
    variances **= recipe.linear_evidence
    variances += _LEAST_EVIDENCE
    variances *= (scales[orders] ** 2 * rarity)[:, None]
    squared_norms = np.einsum("f,fo->o", counts.squares, variances) / max(counts.documents, 1e-9)
    variances /= squared_norms + 1e-9
    return variances


@vectorised
def _count(
    block: Block,
    targets: np.ndarray,
    weights: np.ndarray,
    frequencies: np.ndarray,
    squares: np.ndarray,
    sums: np.ndarray,
) -> None:
    _, offsets, features, values = block
    for document in np.flatnonzero(weights):
        weight = weights[document]
        for place in range(offsets[document], offsets[document + 1]):
            feature = np.uint32(features[place])
            frequencies[feature] += weight
            squares[feature] += weight * values[place] ** 2
            for output in range(targets.shape[1]):
                sums[feature, output] += weight * targets[document, output]


@kernel
def _log_count_ratios(inside: np.ndarray, frequencies: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How much more, or less, often each feature occurs inside each class than outside it."""
    ratios = np.empty_like(inside)
    for feature in range(len(inside)):
        for label in range(len(shares)):
            outside = max(frequencies[feature] - inside[feature, label], 0)
            rate_inside = inside[feature, label] / shares[label] + _COUNT_SMOOTHING
            rate_outside = outside / (1 - shares[label]) + _COUNT_SMOOTHING
            ratios[feature, label] = abs(np.log(rate_inside / rate_outside))
    return ratios
