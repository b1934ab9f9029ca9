"""Texts as TF-IDF vectors, and each one's nearest neighbours by cosine."""

from typing import NamedTuple

import numpy as np

from dpcnn.compiled import kernel
from dpcnn.text.bags import Features
from dpcnn.text.encoder import learn_vocabulary
from dpcnn.text.tokenizer import Tokens

_MOST_FEATURES = 500_000
_MOST_SHARERS = 2_000  # a word in more texts adds little to a cosine, and would make the search quadratic


class SparseRows(NamedTuple):
    """Row r has `values[offsets[r]:offsets[r + 1]]`, in those `columns`."""

    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @property
    def owners(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))


def tf_idf(tokens: Tokens, order: int = 1, least: int = 1, most_features: int = _MOST_FEATURES) -> SparseRows:
    """Unit vectors of each text's distinct n-grams, of those that occur `least` times. `tokens` come from a store."""
    texts, features, limit = len(tokens.lengths), Features(order=order), min(most_features, _MOST_FEATURES) // order
    vocabulary = learn_vocabulary(tokens, np.arange(texts), features, limit, limit, least, keep_private=True)
    offsets, columns = features.of_documents(tokens, vocabulary.index)
    inverse_frequencies = np.log((texts + 1) / (np.bincount(columns) + 1), dtype=np.float32) + 1
    rows = SparseRows(offsets, columns, inverse_frequencies[columns])
    owners = rows.owners
    norms = np.sqrt(np.bincount(owners, np.square(rows.values), texts), dtype=np.float32)
    return rows._replace(values=rows.values / norms[owners])


def nearest_neighbours(tokens: Tokens, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`[texts, count]`: the other texts most like each one, and their cosines. An unused place has the cosine 0."""
    by_text = tf_idf(tokens)
    order = np.argsort(by_text.columns, kind="stable")
    offsets = np.append(0, np.bincount(by_text.columns).cumsum())
    return _nearest(by_text, SparseRows(offsets, by_text.owners[order], by_text.values[order]), count)


@kernel
def _nearest(by_text: SparseRows, by_word: SparseRows, count: int) -> tuple[np.ndarray, np.ndarray]:
    texts = len(by_text.offsets) - 1
    neighbours, cosines = np.zeros((texts, count), np.int32), np.zeros((texts, count), np.float32)
    sums, touched = np.zeros(texts, np.float32), np.empty(texts, np.int32)
    for text in range(texts):
        found = 0
        for place in range(by_text.offsets[text], by_text.offsets[text + 1]):
            start, end = by_word.offsets[by_text.columns[place]], by_word.offsets[by_text.columns[place] + 1]
            if end - start > _MOST_SHARERS:
                continue
            for sharer in range(start, end):
                other = by_word.columns[sharer]
                if sums[other] == 0:
                    touched[found] = other
                    found += 1
                sums[other] += by_text.values[place] * by_word.values[sharer]
        for other in touched[:found]:
            if other != text and sums[other] > cosines[text, -1]:
                _insert(neighbours[text], cosines[text], other, sums[other])
            sums[other] = 0
    return neighbours, cosines


@kernel
def _insert(neighbours: np.ndarray, cosines: np.ndarray, neighbour: int, cosine: float) -> None:
    """Keep the falling order, and drop the last."""
    place = len(cosines) - 1
    while place and cosines[place - 1] < cosine:
        neighbours[place], cosines[place] = neighbours[place - 1], cosines[place - 1]
        place -= 1
    neighbours[place], cosines[place] = neighbour, cosine
