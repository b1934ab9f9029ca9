"""Documents as sparse feature vectors, made a block at a time so that memory does not grow with the corpus."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dpcnn.compiled import kernel
from dpcnn.inference.linear import length_scale
from dpcnn.text.encoder import Vocabulary
from dpcnn.text.tokenizer import Tokens, batch_bounds

_BLOCK_TOKENS = 200_000
_CACHED_BLOCKS = 50  # about 800 MB of English; later blocks are made again in every epoch
_OUTPUTS_PER_TOKEN = 50  # a document's targets take as much memory as one token for each this many outputs


class Block(NamedTuple):
    """The i-th of `documents` has the features `features[offsets[i]:offsets[i + 1]]`, with those `values`."""

    documents: np.ndarray
    offsets: np.ndarray
    features: np.ndarray
    values: np.ndarray


class Vectors:
    """A sequence of blocks. It may keep a `share` of the blocks that there is room for."""

    def __init__(self, tokens: Tokens, vocabulary: Vocabulary, documents: np.ndarray, outputs: int, share: float = 1):
        self.tokens, self.vocabulary = tokens, vocabulary
        lengths = tokens.offsets[documents + 1] - tokens.offsets[documents]
        bounds = batch_bounds(lengths + 1 + outputs // _OUTPUTS_PER_TOKEN, _BLOCK_TOKENS)
        self._documents = [documents[start:end] for start, end in bounds]
        self._cache: dict[int, Block] = {}
        self._cached_blocks = int(share * _CACHED_BLOCKS)

    def __len__(self) -> int:
        return len(self._documents)

    def __iter__(self) -> Iterator[Block]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Block:
        if number in self._cache:
            return self._cache[number]
        documents, vocabulary = self._documents[number], self.vocabulary
        tokens = self.tokens.take(documents)
        bags = vocabulary.features.of_documents(tokens, vocabulary.index)
        block = Block(documents, *_merge_repeats(*bags, tokens.lengths, len(vocabulary)))
        if number < self._cached_blocks:
            self._cache[number] = block
        return block

    def drop_unused_features(self) -> np.ndarray:
        """Renumber the features that these documents have from 0, and return their former numbers."""
        used = np.zeros(len(self.vocabulary), bool)
        for block in self:
            used[block.features] = True
        numbers = used.cumsum(dtype=np.int32) - 1
        for block in self._cache.values():
            block.features[:] = numbers[block.features]
        self.vocabulary = Vocabulary(self.vocabulary.keys[used], self.vocabulary.features)
        return np.flatnonzero(used)


@kernel
def _merge_repeats(offsets: np.ndarray, rows: np.ndarray, lengths: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Bags as sparse vectors: a subword that two of a text's words share gets twice the value."""
    features = np.empty(len(rows), np.int32)
    values = np.empty(len(rows), np.float32)
    starts = np.zeros(len(offsets), np.int64)
    latest_place = np.full(size, -1, np.int32)
    count = 0
    for bag in range(len(lengths)):
        value = length_scale(lengths[bag])
        for row in rows[offsets[bag] : offsets[bag + 1]]:
            if latest_place[row] < starts[bag]:  # its first time in this bag
                latest_place[row] = count
                features[count], values[count] = row, 0
                count += 1
            values[latest_place[row]] += value
        starts[bag + 1] = count
    return starts, features[:count].copy(), values[:count].copy()
