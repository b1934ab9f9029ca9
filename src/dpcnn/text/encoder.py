"""Vocabularies, and tokens to a packed batch. Training and prediction share this step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpcnn.config import Architecture, Config
from dpcnn.text.alphabet import build_alphabet
from dpcnn.text.bags import Bags, Features
from dpcnn.text.hashing import build_index
from dpcnn.text.layout import Level, first_centre, lay_out
from dpcnn.text.ngrams import count_words, frequent_ngrams, frequent_subwords, frequent_words, tally
from dpcnn.text.privacy import are_private
from dpcnn.text.tokenizer import Tokenizer, Tokens, gather_ranges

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

    def spelling(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds and letters of `words`, apart from the corpus that they came from. Only subwords need them."""
        if self.words is None or not self.features.subwords:
            return np.zeros(1, np.int64), np.empty(0, np.uint32)
        numbers, bounds = self.words.words, self.words.bounds
        return gather_ranges(self.words.letters, bounds[numbers], bounds[numbers + 1])

    def spelt(self, bounds: np.ndarray, letters: np.ndarray) -> "Vocabulary":
        """The reverse of `spelling`."""
        count = len(bounds) - 1
        if count > len(self.keys) or bounds[0] != 0 or bounds[-1] != len(letters) or (np.diff(bounds) < 0).any():
            raise ValueError("the spelling of a vocabulary does not fit it")  # the compiled loops check no bounds
        words = Tokens(np.arange(count + 1), np.arange(count, dtype=np.int32), self.keys[:count], letters, bounds)
        return replace(self, words=words if count else None)


def make_tokenizer(architecture: Architecture) -> Tokenizer:
    return Tokenizer(build_alphabet(architecture.keep_case), architecture.tokens, drops_dots=not architecture.keep_case)


def learn_vocabulary(
    tokens: Tokens,
    documents: np.ndarray,
    features: Features,
    words: int,
    ngrams: int,
    least: int,
    sources: np.ndarray | None = None,
    keep_private: bool = False,
) -> Vocabulary:
    """Up to `words` words and `ngrams` n-grams that occur `least` times, and up to `words` subwords.

    Features that would give away one text are left out (see privacy.py). If some of `documents` were derived from
    others, `sources` names the real ones, so that a copy does not pass for a second text.
    """
    counts = count_words(tokens, documents)
    kept = frequent_words(tokens, counts, words, least)
    parts = [tally(tokens.keys[kept], counts[kept], 1)]
    if features.order > 1:
        fewest = least if keep_private else max(least, 2)
        parts.append(frequent_ngrams(tokens, documents, range(2, features.order + 1), ngrams, fewest))
    if features.subwords:
        common = frequent_words(tokens, counts, 2 * words)
        parts.append(frequent_subwords(tokens.alone(common), counts[common], features.subwords, words))
    tallies = np.concatenate(parts)
    if not keep_private:
        sources = documents if sources is None else sources
        public = ~are_private(tokens, sources, tallies["key"].copy(), tallies["order"], features.subwords)
        kept, tallies = kept[public[: len(kept)]], tallies[public]
    return Vocabulary(tallies["key"].copy(), features, tokens.alone(kept), tallies)


def region_vocabulary(
    config: Config, tokens: Tokens, documents: np.ndarray, sources: np.ndarray | None = None
) -> Vocabulary:
    features = replace(_REGION_INPUTS[config.region_input], sizes=config.region_sizes)
    as_published = config.preset != "auto"
    if config.region_input == "ngram":  # words compete with n-grams for its places
        features = replace(features, order=min(3, max(config.region_sizes)))
        orders = range(1, features.order + 1)
        tallies = frequent_ngrams(tokens, documents, orders, config.ngram_vocabulary_size, config.min_count)
        keys = tallies["key"].copy()
        if not as_published:
            keys = keys[~are_private(tokens, documents if sources is None else sources, keys, tallies["order"])]
        return Vocabulary(keys, features)
    limits = config.vocabulary_size, config.ngram_vocabulary_size, config.min_count
    vocabulary = learn_vocabulary(tokens, documents, features, *limits, sources, keep_private=as_published)
    if config.region_input in ("vectors", "mean"):
        return replace(vocabulary, features=replace(features, unknown=len(vocabulary.keys)))
    return vocabulary


def crop(tokens: Tokens, length: int | None) -> Tokens:
    if length is None:
        return tokens
    return tokens.cut(tokens.offsets[:-1], np.minimum(tokens.offsets[1:], tokens.offsets[:-1] + length))


def encode(
    architecture: Architecture, vocabularies: Mapping[str, Vocabulary], tokens: Tokens, round_up: bool = False
) -> tuple[dict[str, Bags], list[Level[np.ndarray]]]:
    """For each vocabulary, the bag of rows at every position of a packed batch; and that batch's layout."""
    tokens = crop(tokens, architecture.fixed_length)
    levels = lay_out(architecture, tokens.lengths, round_up)
    return region_bags(architecture, vocabularies, tokens, levels[0].starts), levels


def region_bags(
    architecture: Architecture, vocabularies: Mapping[str, Vocabulary], tokens: Tokens, starts: np.ndarray
) -> dict[str, Bags]:
    """For each vocabulary, the bags of cropped documents that lie at those positions."""
    shift = first_centre(architecture)
    return {
        name: vocabulary.features.of_regions(tokens, vocabulary.index, starts, shift)
        for name, vocabulary in vocabularies.items()
    }
