"""Strings to tokens, in any script, in one compiled scan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpcnn.compiled import inlined, kernel
from dpcnn.text.alphabet import EXPANDS, FLAG, IGNORED, JOINER, LETTER, MARK, SINGLE, SPACE
from dpcnn.text.hashing import WORD, extend

_MODES = ("words", "characters", "spaces")
_WORDS, _CHARACTERS, _SPACES = range(3)
MOST_MARKS = 30  # Unicode's bound for real text; without it a flood of marks would take quadratic time
FIRST_EMOJI = 0x2190  # the arrows; every emoji that a joiner can glue lies above
DOT_ABOVE = 0x307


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

    def alone(self, words: np.ndarray) -> "Tokens":
        """Each of `words` as a document of its own."""
        return Tokens(np.arange(len(words) + 1), words.astype(np.int32), *self[2:])

    def spell(self, word: int) -> str:
        return "".join(map(chr, self.letters[self.bounds[word] : self.bounds[word + 1]]))


class Tokenizer:
    def __init__(self, alphabet: np.ndarray, mode: str = "words", drops_dots: bool = False) -> None:
        """`drops_dots` completes the case folding of Turkish İ, which Unicode leaves as an i under a second dot."""
        self.alphabet, self.mode, self.drops_dots = alphabet, mode, drops_dots
        self._mode = _MODES.index(mode)

    def __call__(self, texts: Sequence[str]) -> Tokens:
        return Tokens(*self._scan(texts, False)[:5])

    def locate(self, text: str) -> tuple[Tokens, np.ndarray]:
        """The tokens of one text, and the [start, end) of each in the string as it was given."""
        *tokens, spans = self._scan([text], True)
        return Tokens(*tokens), spans

    def _scan(self, texts: Sequence[str], with_spans: bool) -> tuple[np.ndarray, ...]:
        codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        return _scan(codes, lengths, self.alphabet, self._mode, self.drops_dots, with_spans)


def batch_bounds(sizes: np.ndarray, limit: int) -> list[tuple[int, int]]:
    """Runs of consecutive items whose sizes add up to at most `limit`. A larger item is a run by itself."""
    totals, bounds, start = np.cumsum(sizes), [], 0
    while start < len(sizes):
        end = max(int(totals.searchsorted(totals[start] - sizes[start] + limit, "right")), start + 1)
        bounds.append((start, end))
        start = end
    return bounds


@kernel
def gather_ranges(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The given ranges of `values` end to end, after the offsets at which they now lie."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    for i in range(len(starts)):
        offsets[i + 1] = offsets[i] + ends[i] - starts[i]
    gathered = np.empty(offsets[-1], values.dtype)
    for i in range(len(starts)):
        for j in range(ends[i] - starts[i]):
            gathered[offsets[i] + j] = values[starts[i] + j]
    return offsets, gathered


@inlined
def _entry(alphabet: np.ndarray, code: int) -> np.int64:
    return np.int64(alphabet[np.uint64(alphabet[np.uint64(code >> 7)] + (code & 127))])


@kernel
def _ends_in_i(alphabet: np.ndarray, letters: np.ndarray, start: int, written: int) -> bool:
    """Whether, in the token from `start` on, the last letter that is no mark is an i."""
    last = written - 1
    while last > max(written - MOST_MARKS, start) and _entry(alphabet, letters[last]) & 7 == MARK:
        last -= 1
    return letters[last] == ord("i")


@kernel
def _scan(
    codes: np.ndarray, lengths: np.ndarray, alphabet: np.ndarray, mode: int, drops_dots: bool, with_spans: bool
) -> tuple[np.ndarray, ...]:
    room = len(codes)
    for code in codes:
        if code > 127 and _entry(alphabet, code) & 7 == EXPANDS:
            room += _entry(alphabet, code) >> 3 & 255
    offsets = np.zeros(len(lengths) + 1, np.int64)
    letters, bounds = np.empty(room, np.uint32), np.empty(room + 1, np.int64)
    spans = np.empty((room if with_spans else 0, 2), np.int64)
    tokens = written = first = 0
    quick = mode == _WORDS and not with_spans
    for document in range(len(lengths)):
        previous: int | np.int64 = SPACE  # the kind of token that is open
        for at in range(lengths[document]):
            code = np.int64(codes[np.uint64(first + at)])
            whole = _entry(alphabet, code)
            if quick and whole & 7 <= SINGLE and previous != JOINER:  # most of any text, so it has no branches
                kind = whole & 7
                bounds[np.uint64(tokens)], letters[np.uint64(written)] = written, whole >> 11 if whole >> 11 else code
                tokens += (kind == SINGLE) | ((kind == LETTER) & (previous != LETTER))
                written += kind != SPACE
                previous = kind
                continue
            expands = whole & 7 == EXPANDS
            for part in range(whole >> 3 & 255 if expands else 1):
                entry = np.int64(alphabet[(whole >> 11) + part]) if expands else whole
                kind, letter = entry & 7, entry >> 11 if entry >> 11 else code
                if kind == SPACE and mode != _CHARACTERS:
                    previous = SPACE
                    continue
                dot = drops_dots and letter == DOT_ABOVE and previous != SPACE
                if dot and _ends_in_i(alphabet, letters, bounds[tokens - 1], written):
                    kind = np.int64(IGNORED)
                if kind == IGNORED or kind == JOINER:  # noqa: SIM109
                    if kind == JOINER and previous == SINGLE and letters[written - 1] >= FIRST_EMOJI:
                        previous = JOINER  # emoji are glued; between letters a joiner only shapes them
                    if with_spans and previous != SPACE:
                        spans[tokens - 1, 1] = at + 1
                    continue
                if previous == SPACE:
                    joins = False
                elif mode == _SPACES or kind == MARK:
                    joins = True
                elif kind == LETTER:
                    joins = previous == LETTER and mode == _WORDS
                else:
                    joins = (kind == SINGLE and previous == JOINER) or (kind == FLAG and previous == FLAG)
                if not joins:
                    bounds[np.uint64(tokens)] = written
                    if with_spans:
                        spans[tokens, 0] = at
                    tokens += 1
                    previous = SINGLE if kind == MARK else kind
                elif kind != MARK:
                    previous = LETTER if kind == LETTER else SINGLE
                place = written
                if entry >> 3 & 255:  # marks go in Unicode's order, however they were typed
                    earliest = max(bounds[tokens - 1], written - MOST_MARKS)
                    while place > earliest and _entry(alphabet, letters[place - 1]) >> 3 & 255 > entry >> 3 & 255:
                        letters[place] = letters[place - 1]
                        place -= 1
                letters[np.uint64(place)] = 32 if kind == SPACE else letter
                written += 1
                if with_spans:
                    spans[tokens - 1, 1] = at + 1
        first += lengths[document]
        offsets[document + 1] = tokens
    bounds[tokens] = written
    words, keys = np.arange(tokens, dtype=np.int32), np.empty(tokens, np.uint64)
    token, key = np.uint64(0), WORD
    for i in range(written):  # one loop over all letters: the end of a loop over each word would be mispredicted
        keys[token] = key = extend(key, letters[i])
        ends = i + 1 == bounds[token + np.uint64(1)]
        token += np.uint64(ends)
        key = WORD if ends else key
    return offsets, words, keys, letters[:written], bounds[: tokens + 1], spans[:tokens]
