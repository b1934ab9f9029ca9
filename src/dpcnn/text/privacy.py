"""Which features would give one text away.

Anyone with a file can test whether it has the key of a phrase. So a file keeps no 2- or 3-gram, and no word or subword
with a digit in it, that only one distinct text has: that is how a sentence or an account number would be read back.
With `tokens=spaces`, an address or a Chinese sentence is one word, so such words count as phrases.
"""

from collections.abc import Callable

import numpy as np

from dpcnn.compiled import kernel
from dpcnn.text.alphabet import stands_alone
from dpcnn.text.hashing import build_index, find_all
from dpcnn.text.ngrams import all_subword_keys, document_keys, ngram_keys
from dpcnn.text.tokenizer import Tokens, batch_bounds

_NOBODY, _SEVERAL = -1, -2  # in place of the one text that has a feature
_BLOCK = 1_000_000  # tokens looked up at a time
_WORD_BLOCK = 100_000  # words split into subwords at a time


def are_private(
    tokens: Tokens, documents: np.ndarray, keys: np.ndarray, orders: np.ndarray, subwords: int = 0
) -> np.ndarray:
    """For each key, whether storing it would give one of `documents` away.

    `orders` gives the tokens in each feature, and 0 for a subword. `subwords` is the letters in the shortest of those.
    """
    distinct = documents[np.unique(document_keys(tokens)[documents], return_index=True)[1]]
    index, holders = build_index(keys), np.full(len(keys), _NOBODY)
    word_holders, sensitive = np.full(len(tokens.keys), _NOBODY), orders > 1
    for start, end in batch_bounds(tokens.lengths[distinct] + 1, _BLOCK):
        block, texts = tokens.take(distinct[start:end]), np.arange(start, end)
        _note_holders(word_holders, block.words, texts.repeat(block.lengths))
        for n in range(2, orders.max(initial=0) + 1):
            counts = np.maximum(block.lengths - n + 1, 0)
            _note_holders(holders, find_all(index, ngram_keys(block, n)), texts.repeat(counts))

    sizes = np.diff(tokens.bounds)
    telling = letters_that(str.isdigit, tokens) | (letters_that(stands_alone, tokens) & (sizes > 1).repeat(sizes))
    (telling_words,) = any_in_word(tokens, telling).nonzero()
    rows = find_all(index, tokens.keys[telling_words])
    sensitive[rows[rows >= 0]] = True
    _note_holders(holders, rows, word_holders[telling_words])

    # A subword has such a letter if its key changes when those letters do.
    altered = tokens._replace(letters=np.where(telling, np.uint32(0), tokens.letters))
    for start in range(0, len(telling_words) if subwords else 0, _WORD_BLOCK):
        words = telling_words[start : start + _WORD_BLOCK]
        parts, owners = all_subword_keys(tokens.alone(words), subwords)
        changed = parts != all_subword_keys(altered.alone(words), subwords)[0]
        rows = find_all(index, parts[changed])
        sensitive[rows[rows >= 0]] = True
        _note_holders(holders, rows, word_holders[words[owners[changed]]])
    return sensitive & (holders != _SEVERAL)


def letters_that(test: Callable[[str], bool], tokens: Tokens) -> np.ndarray:
    return np.isin(tokens.letters, [code for code in np.unique(tokens.letters).tolist() if test(chr(code))])


def any_in_word(tokens: Tokens, marked: np.ndarray) -> np.ndarray:
    """For each word, whether any of its letters is marked."""
    before = np.append(0, marked.cumsum())
    return before[tokens.bounds[1:]] > before[tokens.bounds[:-1]]


@kernel
def _note_holders(holders: np.ndarray, rows: np.ndarray, texts: np.ndarray) -> None:
    """Record that text `texts[i]` has the feature `rows[i]`."""
    for i in range(len(rows)):
        if rows[i] >= 0 and texts[i] != _NOBODY:
            alone = holders[rows[i]] == _NOBODY or holders[rows[i]] == texts[i]
            holders[rows[i]] = texts[i] if alone else _SEVERAL
