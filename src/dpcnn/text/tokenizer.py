"""Strings to tokens, and the arrays in which tokens travel."""

from codecs import utf_32_le_encode
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpcnn.compiled import lean
from dpcnn.text.scan import MODES, hash_words, most_letters, scan

_NO_SPANS = np.empty((0, 2), np.int64)


class Tokens(NamedTuple):
    """Documents laid end to end. Document d is `words[offsets[d]:offsets[d + 1]]`.

    A token is the number w of a word, whose key is `keys[w]` and whose folded code points are
    `letters[bounds[w]:bounds[w + 1]]`.
    """

    offsets: np.ndarray
    words: np.ndarray
    keys: np.ndarray
    letters: np.ndarray
    bounds: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def cut(self, starts: np.ndarray, ends: np.ndarray) -> "Tokens":
        """One document for each range of token positions."""
        offsets, words = gather_ranges(self.words, starts, ends)
        return Tokens(offsets, words, *self[2:])

    def take(self, documents: np.ndarray) -> "Tokens":
        return self.cut(self.offsets[documents], self.offsets[documents + 1])

    def between(self, start: int, end: int) -> "Tokens":
        """The documents from `start` up to `end`, with no copy of their tokens."""
        first, last = self.offsets[start], self.offsets[end]
        return Tokens(self.offsets[start : end + 1] - first, self.words[first:last], *self[2:])

    def alone(self, words: np.ndarray) -> "Tokens":
        """Each of `words` as a document of its own."""
        return Tokens(np.arange(len(words) + 1), words.astype(np.int32), *self[2:])

    def spell(self, word: int) -> str:
        return "".join(map(chr, self.letters[self.bounds[word] : self.bounds[word + 1]]))


class Tokenizer:
    def __init__(self, alphabet: np.ndarray, mode: str = "words", drops_dots: bool = False) -> None:
        """`drops_dots` completes the case folding of Turkish İ, which Unicode leaves as an i under a second dot."""
        self.alphabet, self.mode, self.drops_dots = alphabet, mode, drops_dots
        self._mode = MODES.index(mode)

    def __call__(self, texts: Sequence[str]) -> Tokens:
        return self._split(texts, with_spans=False)[0]

    def locate(self, text: str) -> tuple[Tokens, np.ndarray]:
        """The tokens of one text, and the [start, end) of each in the string as it was given."""
        tokens, spans = self._split([text], with_spans=True)
        return tokens, spans[: len(tokens.words)]

    def _split(self, texts: Sequence[str], with_spans: bool) -> tuple[Tokens, np.ndarray]:
        joined = "".join(texts)
        codes = np.frombuffer(utf_32_le_encode(joined, "surrogatepass")[0], np.uint32)
        offsets = np.array([0, *map(len, texts)], np.int64)
        room = len(codes) if joined.isascii() else most_letters(codes, self.alphabet)
        letters, bounds = np.empty(room, np.uint32), np.empty(room + 1, np.int64)
        spans = np.empty((room, 2), np.int64) if with_spans else _NO_SPANS
        count = scan(codes, self.alphabet, self._mode, self.drops_dots, offsets, letters, bounds, spans)
        keys = np.empty(count, np.uint64)
        written = hash_words(letters, bounds, keys)
        return Tokens(offsets, np.arange(count, dtype=np.int32), keys, letters[:written], bounds[: count + 1]), spans


def batch_bounds(sizes: np.ndarray, limit: int) -> list[tuple[int, int]]:
    """Runs of consecutive items whose sizes add up to at most `limit`. A larger item is a run by itself."""
    totals, bounds, start = np.cumsum(sizes), [], 0
    while start < len(sizes):
        end = max(int(totals.searchsorted(totals[start] - sizes[start] + limit, "right")), start + 1)
        bounds.append((start, end))
        start = end
    return bounds


def gather_ranges(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The given ranges of `values` end to end, after the offsets at which they now lie."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    np.add.accumulate(ends - starts, out=offsets[1:])
    gathered = np.empty(offsets[-1], values.dtype)
    _gather(values, starts, offsets, gathered)
    return offsets, gathered


@lean
def _gather(values: np.ndarray, starts: np.ndarray, offsets: np.ndarray, gathered: np.ndarray) -> None:
    for i in range(len(starts)):
        shift = starts[i] - offsets[i]
        for place in range(offsets[i], offsets[i + 1]):
            gathered[place] = values[place + shift]
