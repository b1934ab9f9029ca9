"""The table rows that each token brings: its word, the n-grams that start at it, and the parts of its word."""

from typing import NamedTuple

import numpy as np

from dpcnn.compiled import inlined, lean
from dpcnn.text.hashing import CONTINUATION, WORD, extend, find, find_into, lengthen
from dpcnn.text.ngrams import LETTERS_READ, LONGEST_SUBWORD, MOST_SUBWORDS, subword_keys
from dpcnn.text.tokenizer import Tokens

LONGEST_PIECE = 24
ACCENTS = (0x300, 0x370)  # the combining marks of Latin, Greek and Cyrillic
_GROUP = 1024  # subwords that are looked up together, so that their cache misses overlap


class TokenRows(NamedTuple):
    ngrams: np.ndarray  # [tokens, order]: the row of the n-gram that starts at each token, or -1
    part_offsets: np.ndarray  # token t has the rows parts[part_offsets[t] : part_offsets[t + 1]]
    parts: np.ndarray

    @property
    def most_rows(self) -> int:
        return self.ngrams.size + len(self.parts)


def look_up_ngrams(tokens: Tokens, index: np.ndarray, order: int) -> np.ndarray:
    size = len(tokens.words) * order
    keys, rows = np.empty(size, np.uint64), np.empty(size, np.int32)
    _ngram_rows(tokens.offsets, tokens.words, tokens.keys, index, order, keys, rows)
    return rows.reshape(-1, order)


def split_into_subwords(
    tokens: Tokens, index: np.ndarray, ngrams: np.ndarray, shortest: int, known_too: bool
) -> TokenRows:
    """Each unknown word, or every word, gets those of its subwords that have a row."""
    room = _most_parts(tokens.words, tokens.bounds, ngrams, known_too, LETTERS_READ + 2, LONGEST_SUBWORD)
    offsets, parts = np.empty(len(ngrams) + 1, np.int64), np.empty(room, np.int32)
    keys, found = np.empty(_GROUP + MOST_SUBWORDS, np.uint64), np.empty(_GROUP + MOST_SUBWORDS, np.int32)
    count = _subword_rows(tokens.words, *tokens[3:], index, ngrams, known_too, shortest, keys, found, offsets, parts)
    return TokenRows(ngrams, offsets, parts[:count])


def split_into_pieces(tokens: Tokens, index: np.ndarray, ngrams: np.ndarray) -> TokenRows:
    """Each unknown word is spelt with the longest known word pieces, left to right."""
    room = _most_parts(tokens.words, tokens.bounds, ngrams, False, MOST_SUBWORDS, 1)
    offsets, parts = np.empty(len(ngrams) + 1, np.int64), np.empty(room, np.int32)
    count = _piece_rows(tokens.words, *tokens[3:], index, ngrams, offsets, parts)
    return TokenRows(ngrams, offsets, parts[:count])


@lean
def _ngram_rows(
    documents: np.ndarray,
    words: np.ndarray,
    word_keys: np.ndarray,
    index: np.ndarray,
    order: int,
    keys: np.ndarray,
    rows: np.ndarray,
) -> None:
    """An n-gram that would pass the end of its document gets the key 0, which has no row."""
    for document in range(len(documents) - 1):
        end = documents[document + 1]
        for token in range(documents[document], end):
            keys[token * order] = key = word_keys[words[token]]
            for n in range(1, order):
                inside = token + n < end
                key = lengthen(key, word_keys[words[token + n * inside]])
                keys[token * order + n] = key * np.uint64(inside)
    find_into(index, keys, len(keys), rows)


@lean
def _most_parts(
    words: np.ndarray, bounds: np.ndarray, ngrams: np.ndarray, known_too: bool, places: int, each: int
) -> int:
    """A bound on the parts of the words to be split, if `each` can start at up to that many places in a word."""
    room = 0
    for token in range(len(words)):
        if known_too | (ngrams[token, 0] < 0):
            room += each * np.minimum(bounds[words[token] + 1] - bounds[words[token]] + 2, places)
    return room


@lean
def _subword_rows(
    words: np.ndarray,
    letters: np.ndarray,
    bounds: np.ndarray,
    index: np.ndarray,
    ngrams: np.ndarray,
    known_too: bool,
    shortest: int,
    keys: np.ndarray,
    found: np.ndarray,
    offsets: np.ndarray,
    parts: np.ndarray,
) -> int:
    count = first = waiting = offsets[0] = 0
    for last in range(len(words)):
        if known_too | (ngrams[last, 0] < 0):
            waiting = subword_keys(letters, bounds[words[last]], bounds[words[last] + 1], shortest, keys, waiting)
        offsets[last + 1] = waiting  # for now, where its keys end
        if waiting < _GROUP and last + 1 < len(words):
            continue
        find_into(index, keys, waiting, found)
        start = 0
        for token in range(first, last + 1):
            end = offsets[token + 1]
            for i in range(start, end):
                parts[count] = found[i]
                count += found[i] >= 0
            start, offsets[token + 1] = end, count
        first, waiting = last + 1, 0
    return count


@lean
def _piece_rows(
    words: np.ndarray,
    letters: np.ndarray,
    bounds: np.ndarray,
    index: np.ndarray,
    ngrams: np.ndarray,
    offsets: np.ndarray,
    parts: np.ndarray,
) -> int:
    count = offsets[0] = 0
    for token in range(len(words)):
        if ngrams[token, 0] < 0:
            at = start = bounds[words[token]]
            end = min(bounds[words[token] + 1], start + MOST_SUBWORDS)
            while at < end:
                parts[count], at = _longest_piece(letters, at, end, WORD if at == start else CONTINUATION, index)
                count += parts[count] >= 0
        offsets[token + 1] = count
    return count


@inlined
def _longest_piece(letters: np.ndarray, start: int, end: int, key: np.uint64, index: np.ndarray) -> tuple[int, int]:
    """Its row, or -1; and where the next piece starts."""
    best, reach, unaccented = -1, start + 1, key
    for last in range(start, min(end, start + LONGEST_PIECE)):
        letter = np.uint64(letters[last])
        key = extend(key, letter)
        if not ACCENTS[0] <= letter < ACCENTS[1]:  # uncased models know words only without their accents
            unaccented = extend(unaccented, letter)
        row = find(index, key)
        if row < 0 and unaccented != key:
            row = find(index, unaccented)
        if row >= 0:
            best, reach = row, last + 1
    return best, reach
