"""Near copies: texts that differ only in their numbers, or in a few words.

Texts are compared by the Jaccard similarity of their shingles (runs of neighbouring tokens), with every identifier as
one wildcard. MinHash with banding (Broder 1997) proposes the pairs, so the time is linear in the text.
"""

import numpy as np

from dpcnn.compiled import kernel
from dpcnn.text.hashing import WORD, extend, lengthen
from dpcnn.text.ngrams import count_words
from dpcnn.text.privacy import any_in_word, letters_that
from dpcnn.text.tokenizer import Tokens

_SIMILARITY = 2 / 3  # what is left when one word of ten changes
_BANDS, _HASHES_A_BAND = 10, 3  # proposes 97% of the pairs at that similarity
_BOILERPLATE_SHARE, _BOILERPLATE_TEXTS = 0.1, 50  # a shingle in more texts than both says nothing about copying
_CODE_SHARE, _CODE_COUNT = 0.01, 10  # a word with a digit that is more frequent than both is a code, not an identifier
_LONGEST = 200  # tokens compared: 100 at each end of a longer text
_COUNTERS = 1 << 22
_NUMBER = np.uint64(1)


def group_copies(tokens: Tokens, documents: np.ndarray, shingle: int = 2) -> np.ndarray:
    """For each of `documents`, the place among them of the first text of its group of near copies."""
    rare = count_words(tokens, documents) <= max(_CODE_SHARE * len(documents), _CODE_COUNT)
    identifiers = rare & any_in_word(tokens, letters_that(str.isdigit, tokens))
    wildcarded = tokens._replace(keys=np.where(identifiers, _NUMBER, tokens.keys))
    signatures, boilerplate = _signatures(wildcarded, documents, shingle)
    parents = np.arange(len(documents))
    for band, signature in enumerate(signatures):
        order = np.argsort(signature, kind="stable")
        (agreeing,) = (signature[order[1:]] == signature[order[:-1]]).nonzero()
        pairs = np.stack([order[agreeing], order[agreeing + 1]], 1)
        _join(parents, pairs, band == 0, wildcarded, documents, shingle, boilerplate)
    while (parents != parents[parents]).any():
        parents = parents[parents]
    return parents


@kernel
def _shingles(tokens: Tokens, document: int, size: int) -> tuple[np.ndarray, np.uint64]:
    """The keys of a document's shingles, with its ends as tokens; and the key of the whole document."""
    start, end = tokens.offsets[document], tokens.offsets[document + 1]
    kept, count = np.zeros(min(end - start, _LONGEST) + size, np.uint64), 1
    whole = previous = WORD
    for token in range(start, end):
        key = tokens.keys[tokens.words[token]]
        if key == _NUMBER and previous == _NUMBER:  # an identifier in several parts
            continue
        whole, previous = lengthen(whole, key), key
        if token - start < _LONGEST // 2 or end - token <= _LONGEST // 2:
            kept[count] = key
            count += 1
    shingles = np.empty(max(count + 2 - size, 1), np.uint64)
    for first in range(len(shingles)):
        key = WORD
        for i in range(first, first + size):
            key = lengthen(key, kept[i])
        shingles[first] = key
    return shingles, whole


@kernel
def _signatures(tokens: Tokens, documents: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`[1 + bands, documents]`: the key of each whole text, and then its bands. Also which counters are boilerplate."""
    signatures = np.empty((1 + _BANDS, len(documents)), np.uint64)
    counts, last_text = np.zeros(_COUNTERS, np.int32), np.zeros(_COUNTERS, np.int32)
    for text in range(len(documents)):
        shingles, signatures[0, text] = _shingles(tokens, documents[text], size)
        for key in shingles:
            counter = key % np.uint64(_COUNTERS)
            counts[counter] += last_text[counter] != text + 1
            last_text[counter] = text + 1
    boilerplate = counts > max(_BOILERPLATE_SHARE * len(documents), _BOILERPLATE_TEXTS)

    least = np.empty(_BANDS * _HASHES_A_BAND, np.uint64)
    for text in range(len(documents)):
        least[:] = ~np.uint64(0)
        for key in _shingles(tokens, documents[text], size)[0]:
            if not boilerplate[key % np.uint64(_COUNTERS)]:
                for i in range(len(least)):
                    least[i] = min(least[i], extend(extend(key, np.uint64(i)), key))
        signatures[1:, text] = WORD
        for i in range(len(least)):
            band = 1 + i // _HASHES_A_BAND
            signatures[band, text] = lengthen(signatures[band, text], least[i])
    return signatures, boilerplate


@kernel
def _join(
    parents: np.ndarray,
    pairs: np.ndarray,
    certain: bool,
    tokens: Tokens,
    documents: np.ndarray,
    size: int,
    boilerplate: np.ndarray,
) -> None:
    """Merge the groups of each pair that is similar enough (union-find)."""
    sides = np.zeros(_COUNTERS, np.uint8)  # a bit for each text of the pair that has the shingle
    for pair in pairs:
        left, right = _root(parents, pair[0]), _root(parents, pair[1])
        if left == right:
            continue
        similar = certain
        if not certain:
            both = (_shingles(tokens, documents[pair[0]], size)[0], _shingles(tokens, documents[pair[1]], size)[0])
            for side in range(2):
                for key in both[side]:
                    sides[key % np.uint64(_COUNTERS)] |= 1 + side
            shared = either = 0
            for shingles in both:
                for key in shingles:
                    counter = key % np.uint64(_COUNTERS)
                    if not boilerplate[counter]:
                        shared += sides[counter] == 3
                        either += sides[counter] != 0
                    sides[counter] = 0
            similar = either > 0 and shared >= _SIMILARITY * either
        if similar:
            parents[max(left, right)] = min(left, right)


@kernel
def _root(parents: np.ndarray, text: int) -> int:
    while parents[text] != text:
        parents[text] = parents[parents[text]]
        text = parents[text]
    return text
