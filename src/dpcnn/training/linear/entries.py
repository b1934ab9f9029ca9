"""The rows of the linear path's table: which features have one, and how often prediction will read each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from dpcnn.text.bags import Features
from dpcnn.text.encoder import Vocabulary, learn_vocabulary
from dpcnn.text.tokenizer import Tokens
from dpcnn.training.corpus import Corpus
from dpcnn.training.linear.matrices import bag_matrix

MANY_CLASSES = 100  # up to here a dense table is quicker than a sparse one, both to fit and to read
_FEATURES = Features(order=3, subwords=2)
_MOST_FEATURES, _MOST_WEIGHTS = 1_500_000, 30_000_000  # they bound the memory of a fit


@dataclass(frozen=True, eq=False)
class Entries:
    """Words come first, then n-grams and subwords."""

    vocabulary: Vocabulary
    words: Tokens  # one a document
    orders: np.ndarray  # the tokens that each entry spans, and 0 for a subword
    spellings: sparse.csc_array  # [words, entries]: a word is itself and its subwords
    reads: np.ndarray  # how often texts like the training texts read each row

    @classmethod
    def learn(cls, corpus: Corpus, seed: int) -> "Entries":
        room = min(_MOST_WEIGHTS // min(corpus.task.outputs, MANY_CLASSES), _MOST_FEATURES)
        most_words, most_ngrams = room // 6, room * 2 // 3  # and as many subwords as words
        documents = np.random.default_rng(seed).permutation(corpus.everything)
        vocabulary = learn_vocabulary(corpus.tokens, documents, _FEATURES, most_words, most_ngrams, 1, corpus.sources)
        assert vocabulary.words is not None and vocabulary.tallies is not None
        orders, counts = vocabulary.tallies["order"], vocabulary.tallies["count"].astype(np.float32)
        spellings = bag_matrix(vocabulary.words, vocabulary)
        # Only unknown words read the rows of subwords, and those are spelt like the rarest known words.
        reads = np.where(orders == 0, (1 / counts[orders == 1]) @ spellings, counts)
        return cls(vocabulary, vocabulary.words, orders, spellings.tocsc(), reads)

    @cached_property
    def stored_vocabulary(self) -> Vocabulary:
        """For a table in which a word's row includes its subwords' rows, so that prediction reads one, not twenty."""
        return Vocabulary(self.vocabulary.keys, replace(_FEATURES, folded=True))
