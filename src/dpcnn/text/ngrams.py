"""The keys of word n-grams and of subwords (the character n-grams inside a word), and which are worth a row."""

import numpy as np

from dpcnn.compiled import inlined, kernel
from dpcnn.text.hashing import CONTINUATION, SUBWORD, extend, lengthen
from dpcnn.text.tokenizer import Tokens

LONGEST_SUBWORD = 5
LETTERS_READ = 30  # a longer "word" is a code or an address, and its start says enough
MOST_SUBWORDS = (LETTERS_READ + 2) * LONGEST_SUBWORD
_TALLY = np.dtype([("key", np.uint64), ("count", np.int64), ("order", np.int8)])
_SAMPLE = 12_000_000  # n-grams are counted on about this many tokens, evenly spread, which bounds the memory


@inlined
def subword_keys(letters: np.ndarray, start: int, end: int, shortest: int, keys: np.ndarray, count: int) -> int:
    """Append the keys of a word's subwords to `keys[:count]`, and return the new count. Spaces mark the word's ends."""
    size = np.minimum(end - start, LETTERS_READ) + 2
    for first in range(size if end - start > 1 else 0):  # a lone character has no parts
        key = SUBWORD
        for last in range(first, np.minimum(first + LONGEST_SUBWORD, size)):
            key = extend(key, np.uint64(letters[start + last - 1] if 0 < last < size - 1 else np.uint32(32)))
            if last - first + 1 >= shortest:
                keys[count] = key
                count += 1
    return count


@kernel
def all_subword_keys(tokens: Tokens, shortest: int) -> tuple[np.ndarray, np.ndarray]:
    """The subwords of every token, and the token that each came from."""
    room = 0
    for word in tokens.words:
        room += min((tokens.bounds[word + 1] - tokens.bounds[word] + 2) * LONGEST_SUBWORD, MOST_SUBWORDS)
    keys, owners, count = np.empty(room, np.uint64), np.empty(room, np.int32), 0
    for token, word in enumerate(tokens.words):
        end = subword_keys(tokens.letters, tokens.bounds[word], tokens.bounds[word + 1], shortest, keys, count)
        owners[count:end], count = token, end
    return keys[:count], owners[:count]


@kernel
def ngram_keys(tokens: Tokens, n: int) -> np.ndarray:
    """The key of every run of n tokens within a document."""
    keys, count = np.empty(len(tokens.words), np.uint64), 0
    for document in range(len(tokens.offsets) - 1):
        for first in range(tokens.offsets[document], tokens.offsets[document + 1] - n + 1):
            key = tokens.keys[tokens.words[first]]
            for later in range(first + 1, first + n):
                key = lengthen(key, tokens.keys[tokens.words[later]])
            keys[count] = key
            count += 1
    return keys[:count]


@kernel
def document_keys(tokens: Tokens) -> np.ndarray:
    keys = np.zeros(len(tokens.offsets) - 1, np.uint64)
    for document in range(len(keys)):
        for token in range(tokens.offsets[document], tokens.offsets[document + 1]):
            keys[document] = lengthen(keys[document], tokens.keys[tokens.words[token]])
    return keys


@kernel
def piece_keys(pieces: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """Each document's key as a word or an n-gram, and its key as the continuation of a word."""
    whole, continuing = np.empty((2, len(pieces.offsets) - 1), np.uint64)
    for piece in range(len(whole)):
        words = pieces.words[pieces.offsets[piece] : pieces.offsets[piece + 1]]
        whole[piece], continuing[piece] = pieces.keys[words[0]], CONTINUATION
        for letter in pieces.letters[pieces.bounds[words[0]] : pieces.bounds[words[0] + 1]]:
            continuing[piece] = extend(continuing[piece], letter)
        for word in words[1:]:
            whole[piece] = continuing[piece] = lengthen(whole[piece], pieces.keys[word])
    return whole, continuing


@kernel
def count_words(tokens: Tokens, documents: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(tokens.keys), np.int64)
    for document in documents:
        for token in range(tokens.offsets[document], tokens.offsets[document + 1]):
            counts[tokens.words[token]] += 1
    return counts


def most_frequent(counts: np.ndarray, limit: int, least: int = 1) -> np.ndarray:
    """The places of at most `limit` counts of `least` or more, the largest first."""
    common = np.flatnonzero(counts >= least)
    return common[np.argsort(-counts[common], kind="stable")[:limit]]


def frequent_words(tokens: Tokens, counts: np.ndarray, limit: int, least: int = 1) -> np.ndarray:
    """`most_frequent` with ties in the order of the keys. Word numbers follow the text, and would spell it out."""
    by_key = np.argsort(tokens.keys, kind="stable")
    return by_key[most_frequent(counts[by_key], limit, least)]


def sample(tokens: Tokens, documents: np.ndarray, size: int = _SAMPLE) -> Tokens:
    return tokens.take(documents[:: int(tokens.lengths[documents].sum()) // size + 1])


def frequent_ngrams(tokens: Tokens, documents: np.ndarray, orders: range, limit: int, least: int) -> np.ndarray:
    """The most frequent word n-grams, for n in `orders`, as a `tally`."""
    counted, tallies = sample(tokens, documents), [np.empty(0, _TALLY)]
    for n in orders:
        keys, counts = np.unique(ngram_keys(counted, n), return_counts=True)
        kept = most_frequent(counts, limit, least)
        tallies.append(tally(keys[kept], counts[kept], n))
    joined = np.concatenate(tallies)
    return joined[most_frequent(joined["count"], limit)]


def frequent_subwords(words: Tokens, times: np.ndarray, shortest: int, limit: int) -> np.ndarray:
    """The subwords that the most of `words` share. One that only a single word has would add nothing."""
    every, owners = all_subword_keys(words, shortest)
    keys, places, sharers = np.unique(every, return_inverse=True, return_counts=True)
    kept = most_frequent(sharers, limit, 2)
    return tally(keys[kept], np.bincount(places, times[owners])[kept], 0)


def tally(keys: np.ndarray, counts: np.ndarray, order: int) -> np.ndarray:
    """Records of a key, how often it occurs, and how many tokens it spans (0 for a subword)."""
    records = np.empty(len(keys), _TALLY)
    records["key"], records["count"], records["order"] = keys, counts, order
    return records
