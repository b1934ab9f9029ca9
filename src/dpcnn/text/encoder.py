"""Vocabularies, and tokens to a packed batch. Training and prediction share this step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpcnn.config import Config
from dpcnn.text.alphabet import build_alphabet
from dpcnn.text.bags import Bags, Features
from dpcnn.text.hashing import build_index
from dpcnn.text.layout import Layout, lay_out
from dpcnn.text.ngrams import count_words, frequent_ngrams, frequent_subwords, most_frequent, tally
from dpcnn.text.tokenizer import Tokenizer, Tokens

_REGION_INPUTS = {
    "subword": Features(order=2, ordered=True, subwords=3),
    "sequence": Features(ordered=True),
    "bow": Features(binary=True),
    "ngram": Features(order=3, binary=True),
    "vectors": Features(ordered=True),
    "mean": Features(),
}


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The keys that have a row in one table, and how tokens turn into those rows."""

    keys: np.ndarray
    features: Features
    # Known only in training:
    words: Tokens | None = None  # the words that the first keys stand for, one a document
    tallies: np.ndarray | None = None  # each key's `count` and `order`

    @cached_property
    def index(self) -> np.ndarray:
        return build_index(self.keys)

    def __len__(self) -> int:
        return len(self.keys) + (self.features.unknown >= 0)


def make_tokenizer(config: Config) -> Tokenizer:
    return Tokenizer(build_alphabet(config.keep_case), config.tokens)


def learn_vocabulary(
    tokens: Tokens, documents: np.ndarray, features: Features, words: int, ngrams: int, least: int
) -> Vocabulary:
    """Up to `words` words and `ngrams` n-grams that occur `least` times, and up to `words` subwords."""
    counts = count_words(tokens, documents)
    kept = most_frequent(counts, words, least)
    parts = [tally(tokens.keys[kept], counts[kept], 1)]
    if features.order > 1:
        found = frequent_ngrams(tokens, documents, range(2, features.order + 1), ngrams, least)
        parts.append(found[found["count"] >= found["order"] - 1])  # a trigram seen once is not worth its row
    if features.subwords:
        common = most_frequent(counts, 2 * words)
        parts.append(frequent_subwords(tokens.alone(common), counts[common], features.subwords, words))
    tallies = np.concatenate(parts)
    return Vocabulary(tallies["key"].copy(), features, tokens.alone(kept), tallies)


def region_vocabulary(config: Config, tokens: Tokens, documents: np.ndarray) -> Vocabulary:
    features = replace(_REGION_INPUTS[config.region_input], sizes=config.region_sizes)
    if config.region_input == "ngram":  # words compete with n-grams for its places
        features = replace(features, order=min(3, max(config.region_sizes)))
        orders = range(1, features.order + 1)
        tallies = frequent_ngrams(tokens, documents, orders, config.ngram_vocabulary_size, config.min_count)
        return Vocabulary(tallies["key"].copy(), features)
    limits = config.vocabulary_size, config.ngram_vocabulary_size, config.min_count
    vocabulary = learn_vocabulary(tokens, documents, features, *limits)
    if config.region_input in ("vectors", "mean"):
        return replace(vocabulary, features=replace(features, unknown=len(vocabulary.keys)))
    return vocabulary


def crop(tokens: Tokens, length: int | None) -> Tokens:
    if length is None:
        return tokens
    return tokens.cut(tokens.offsets[:-1], np.minimum(tokens.offsets[1:], tokens.offsets[:-1] + length))


def encode(
    config: Config, vocabularies: Mapping[str, Vocabulary], tokens: Tokens, round_up: bool = False
) -> tuple[dict[str, Bags], Layout]:
    """For each vocabulary, the bag of rows at every position of a packed batch; and that batch's layout."""
    tokens = crop(tokens, config.fixed_length)
    layout = lay_out(config, tokens.lengths, round_up)
    bags = {
        name: vocabulary.features.of_regions(tokens, vocabulary.index, layout.starts[0], layout.shift)
        for name, vocabulary in vocabularies.items()
    }
    return bags, layout
