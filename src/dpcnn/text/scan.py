"""Code points to the letters, bounds and keys of tokens, in any script, in one pass over alphabet.py's table."""

import numpy as np

from dpcnn.compiled import inlined, lean
from dpcnn.text.alphabet import EXPANDS, FLAG, IGNORED, JOINER, LETTER, MARK, SINGLE, SPACE
from dpcnn.text.hashing import WORD, extend

MODES = ("words", "characters", "spaces")
_WORDS, _CHARACTERS, _SPACES = range(3)
MOST_MARKS = 30  # Unicode's bound for real text; without it a flood of marks would take quadratic time
FIRST_EMOJI = 0x2190  # the arrows; every emoji that a joiner can glue lies above
DOT_ABOVE, _SMALL_I = 0x307, ord("i")


@inlined
def _entry(alphabet: np.ndarray, code: int) -> np.int64:
    return np.int64(alphabet[alphabet[code >> 7] + (code & 127)])


@lean
def most_letters(codes: np.ndarray, alphabet: np.ndarray) -> int:
    """A bound on the letters that these characters fold to."""
    room = len(codes)
    for i in range(len(codes)):
        if codes[i] > 127:
            entry = _entry(alphabet, np.int64(codes[i]))
            room += (entry >> 3 & 255) * (entry & 7 == EXPANDS)
    return room


@lean
def scan(
    codes: np.ndarray,
    alphabet: np.ndarray,
    mode: int,
    drops_dots: bool,
    offsets: np.ndarray,
    letters: np.ndarray,
    bounds: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Fill `letters`, `bounds` and any `spans`, and count the tokens. `offsets` comes as each text's length."""
    tokens = written = first = 0
    with_spans = len(spans) > 0
    quick = mode == _WORDS and not with_spans
    for document in range(1, len(offsets)):
        previous = np.int64(SPACE)  # the kind of token that is open
        for at in range(offsets[document]):
            code = np.int64(codes[first + at])
            whole = _entry(alphabet, code)
            if quick and whole & 7 <= SINGLE and previous != JOINER:  # most of any text, so it has no branches
                kind = whole & 7
                bounds[tokens] = written
                letters[written] = whole >> 11 if whole >> 11 else code
                tokens += (kind == SINGLE) | ((kind == LETTER) & (previous != LETTER))
                written += kind != SPACE
                previous = kind
                continue
            expands = whole & 7 == EXPANDS
            for part in range(whole >> 3 & 255 if expands else 1):
                entry = np.int64(alphabet[(whole >> 11) + part]) if expands else whole
                kind, letter = entry & 7, entry >> 11 if entry >> 11 else code
                if (kind == SPACE) & (mode != _CHARACTERS):
                    previous = kind
                    continue
                dot = drops_dots & (letter == DOT_ABOVE) & (previous != SPACE)
                if dot and _ends_in_i(alphabet, letters, bounds[tokens - 1], written):
                    kind = np.int64(IGNORED)
                if (kind != IGNORED) & (kind != JOINER):
                    joins = _joins(mode, previous, kind)
                    if not joins:
                        bounds[tokens] = written
                        if with_spans:
                            spans[tokens, 0] = at
                        tokens += 1
                    previous = _kind_after(previous, kind, joins)
                    place = _place_in_order(alphabet, letters, bounds[tokens - 1], written, entry >> 3 & 255)
                    letters[place] = 32 if kind == SPACE else letter
                    written += 1
                elif previous == SPACE:
                    continue
                elif (kind == JOINER) & (previous == SINGLE) & (letters[written - 1] >= FIRST_EMOJI):
                    previous = kind  # emoji are glued; between letters a joiner only shapes them
                if with_spans:
                    spans[tokens - 1, 1] = at + 1
        first += offsets[document]
        offsets[document] = tokens
    bounds[tokens] = written
    return tokens


@inlined
def _joins(mode: int, previous: int, kind: int) -> bool:
    """Whether a letter of this kind continues the open token."""
    always = (mode == _SPACES) | (kind == MARK)
    in_a_word = (kind == LETTER) & (previous == LETTER) & (mode == _WORDS)
    in_an_emoji = ((kind == SINGLE) & (previous == JOINER)) | ((kind == FLAG) & (previous == FLAG))
    return (previous != SPACE) & (always | in_a_word | in_an_emoji)


@inlined
def _kind_after(previous: int, kind: int, joins: bool) -> int:
    """The kind of the open token once it has that letter."""
    if kind == MARK:
        return previous if joins else SINGLE
    return SINGLE if joins & (kind != LETTER) else kind


@inlined
def _place_in_order(alphabet: np.ndarray, letters: np.ndarray, start: int, end: int, combining_class: int) -> int:
    """Make room for a letter after `letters[start:end]`. Marks go in Unicode's order, however they were typed."""
    place = end
    while (combining_class > 0) & (place > start) & (place > end - MOST_MARKS):
        if _entry(alphabet, np.int64(letters[place - 1])) >> 3 & 255 <= combining_class:
            break
        letters[place] = letters[place - 1]
        place -= 1
    return place


@inlined
def _ends_in_i(alphabet: np.ndarray, letters: np.ndarray, start: int, end: int) -> bool:
    """Whether, in `letters[start:end]`, the last letter that is no mark is an i."""
    last = end - 1
    while (last > start) & (last > end - MOST_MARKS) & (_entry(alphabet, np.int64(letters[last])) & 7 == MARK):
        last -= 1
    return letters[last] == _SMALL_I


@lean
def hash_words(letters: np.ndarray, bounds: np.ndarray, keys: np.ndarray) -> int:
    """Fill `keys`, and count the letters. One loop runs over all: the end of a loop over each word is mispredicted."""
    token, key = 0, WORD
    for i in range(bounds[len(keys)]):
        keys[token] = key = extend(key, np.uint64(letters[i]))
        ends = i + 1 == bounds[token + 1]
        token += ends
        key = WORD if ends else key
    return bounds[len(keys)]
