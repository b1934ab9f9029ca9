"""What each Unicode character folds to, and how it joins its neighbours, as one lookup table.

The table travels in the model file, so a model tokenises alike under every Python's version of Unicode.

It is a flat uint32 array: page starts, then pages of 128 entries, then expansions. An entry holds a kind (3 bits), a
combining class (8 bits) and a code point (21 bits; 0 means unchanged). An EXPANDS entry holds instead the length and
the start of a run of other entries.
"""

import unicodedata
from functools import cache
from itertools import chain

import numpy as np

SPACE, LETTER, SINGLE, MARK, JOINER, FLAG, IGNORED, EXPANDS = range(8)
CODE_POINTS = 0x110000
PAGE = 128

_WITHOUT_SPACES = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x0F00, 0x109F),  # Tibetan, Burmese
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x1AAF),  # the Tai scripts
    (0x2E80, 0x312F),  # radicals, kana, bopomofo
    (0x3190, 0xA4CF),  # Han, Yi
    (0xA9E0, 0xA9FF),  # Burmese extensions
    (0xAA60, 0xAADF),
    (0xF900, 0xFAFF),  # more Han and kana
    (0x1AFF0, 0x1B16F),
    (0x20000, 0x3FFFF),
)
_ATTACHED = (
    (0x1160, 0x11FF),  # the vowel and last consonant of a decomposed Korean syllable
    (0x1F3FB, 0x1F3FF),  # skin tones
    (0xE0020, 0xE007F),  # the tags of regional flags
)
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


def _kind(character: str) -> int:
    code, category = ord(character), unicodedata.category(character)
    if category[0] == "Z" or category == "Cc" or character == "\u200b":
        return SPACE
    if character == "\u200d":
        return JOINER
    if 0xFE00 <= code <= 0xFE0F or 0xE0100 <= code <= 0xE01EF:  # these only choose a glyph
        return IGNORED
    if category[0] == "M" or any(low <= code <= high for low, high in _ATTACHED):
        return MARK
    if category == "Cf":
        return IGNORED
    if 0x1F1E6 <= code <= 0x1F1FF:
        return FLAG
    spaced = not any(low <= code <= high for low, high in _WITHOUT_SPACES)
    return LETTER if category == "Nd" or (category[0] in "LN" and spaced) else SINGLE


def stands_alone(character: str) -> bool:
    """Whether it is no part of a word: punctuation, a symbol, or a letter of a script with no spaces."""
    return _kind(character) == SINGLE


@cache
def _entry(character: str) -> int:
    return _kind(character) | unicodedata.combining(character) << 3 | ord(character) << 11


@cache
def build_alphabet(keep_case: bool) -> np.ndarray:
    entries = np.full(CODE_POINTS, SINGLE, np.uint32)
    expansions: list[int] = []
    # The ranges left out hold only plain Han characters, private use and unassigned code points.
    for code in chain(range(0x3400), range(0xA000, 0x20000), range(0x2F800, 0x2FA20), range(0xE0000, 0xE01F0)):
        if unicodedata.category(character := chr(code)) in ("Cn", "Co", "Cs"):
            continue
        folded = unicodedata.normalize("NFKD", character).translate(_PLAIN_QUOTES)
        if not keep_case:
            folded = unicodedata.normalize("NFKD", folded.casefold()).replace("ı", "i")  # Turkish capitalises it as I
        if folded == character:
            entries[code] = _kind(character) | unicodedata.combining(character) << 3
        elif len(folded) == 1:
            entries[code] = _entry(folded)
        else:
            entries[code] = EXPANDS | len(folded) << 3 | len(expansions) << 11
            expansions.extend(map(_entry, folded))
    numbers: dict[bytes, int] = {}
    starts = np.array([numbers.setdefault(page.tobytes(), len(numbers)) for page in entries.reshape(-1, PAGE)])
    pages = np.frombuffer(b"".join(numbers), np.uint32).copy()
    pages[pages & 7 == EXPANDS] += (len(starts) + len(pages)) << 11
    return np.concatenate([len(starts) + starts * PAGE, pages, expansions]).astype(np.uint32)


def is_alphabet(table: np.ndarray) -> bool:
    """Whether a table from a file points only into itself. The tokenizer checks no bounds."""
    starts, entries = table[: CODE_POINTS // PAGE].astype(np.int64), table[CODE_POINTS // PAGE :]
    expands = entries & 7 == EXPANDS
    runs = entries[expands]
    return bool(
        table.dtype == np.uint32
        and starts.min() >= len(starts)
        and starts.max() + PAGE <= len(table)
        and (entries >> 11).max() < CODE_POINTS
        and not expands[: 128 + starts[0] - len(starts)][-128:].any()  # ASCII never grows
        and (runs >> 11).min(initial=len(table)) >= len(starts)
        and ((runs >> 11) + (runs >> 3 & 255)).max(initial=0) <= len(table)
    )
