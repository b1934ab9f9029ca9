"""Tokens to bags of table rows: one bag a region for the pyramid, one bag a document for the linear path."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpcnn.compiled import inlined, kernel
from dpcnn.text.hashing import CONTINUATION, WORD, extend, find, find_all, lengthen
from dpcnn.text.ngrams import MOST_SUBWORDS, subword_keys
from dpcnn.text.tokenizer import Tokens

LONGEST_PIECE = 24
ACCENTS = (0x300, 0x370)  # the combining marks of Latin, Greek and Cyrillic
_GROUP = 64  # words whose subwords are looked up together


class Bags(NamedTuple):
    """Bag b is `rows[offsets[b]:offsets[b + 1]]`."""

    offsets: np.ndarray
    rows: np.ndarray


@dataclass(frozen=True)
class Features:
    """Which rows of a table describe some tokens. Every region input is a choice of these."""

    sizes: tuple[int, ...] = (1,)  # tokens in each window
    order: int = 1  # longest n-gram. A window holds those inside it; one token, unless binary, those starting there
    ordered: bool = False  # a word has a row for each place in the window
    binary: bool = False  # a row counts once in a window
    unknown: int = -1  # the row of unknown words, if they have one
    subwords: int = 0  # letters in the shortest subword, if words add their subwords' rows
    folded: bool = False  # a known word's row already includes those
    pieces: bool = False  # an unknown word is spelt with the longest known pieces

    @property
    def slots(self) -> int:
        """Rows for each entry of the vocabulary: entry e in slot s is row `e * slots + s`."""
        return sum(self.sizes) if self.ordered else len(self.sizes)

    def sound(self, keys: int) -> bool:
        """Whether these features, read from a file, stay inside a table with that many keys."""
        return self.unknown in (-1, keys) and 0 < min(self.sizes) <= max(self.sizes) <= 25 and 0 < self.order <= 3

    def of_regions(self, tokens: Tokens, index: np.ndarray, starts: np.ndarray, shift: int = 0) -> Bags:
        """Document d gets bags `starts[d]` onwards, the first centred on token `shift`, then an empty one."""
        own = _token_rows(tokens, index, self.order, self.unknown, self.subwords, self.folded, self.pieces)
        sizes = np.array(self.sizes)
        return Bags(*_region_rows(tokens.offsets, *own, starts, shift, sizes, self.slots, self.ordered, self.binary))

    def of_documents(self, tokens: Tokens, index: np.ndarray) -> Bags:
        """Each distinct word and n-gram once, with the subwords of each distinct word and of every unknown one."""
        own = _token_rows(tokens, index, self.order, self.unknown, self.subwords, self.folded, self.pieces)
        return Bags(*_document_rows(tokens.offsets, *own, len(index) // 2))


@inlined
def _spell(letters: np.ndarray, start: int, end: int, index: np.ndarray, rows: np.ndarray, count: int) -> int:
    """Append the rows of the longest pieces that spell a word, left to right, and return the new count."""
    at, end = start, min(end, start + MOST_SUBWORDS)
    while at < end:
        key = unaccented = WORD if at == start else CONTINUATION
        best, reach = -1, at + 1
        for last in range(at, min(end, at + LONGEST_PIECE)):
            key = extend(key, letters[last])
            if not ACCENTS[0] <= letters[last] < ACCENTS[1]:  # uncased models know words only without their accents
                unaccented = extend(unaccented, letters[last])
            row = find(index, key)
            if row < 0 and unaccented != key:
                row = find(index, unaccented)
            if row >= 0:
                best, reach = row, last + 1
        if best >= 0:
            rows[count] = best
            count += 1
        at = reach
    return count


@kernel
def _token_rows(
    tokens: Tokens, index: np.ndarray, order: int, unknown: int, subwords: int, folded: bool, pieces: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`grams[t, n - 1]` is the row of the n-gram that starts at token t, or -1. Then each token's parts, as bags."""
    offsets, words, keys, letters, bounds = tokens
    wanted = np.zeros((len(words), order), np.uint64)
    for document in range(len(offsets) - 1):
        end = np.uint64(offsets[document + 1])
        for token in range(np.uint64(offsets[document]), end):
            wanted[token, 0] = keys[np.uint32(words[token])]
        for n in range(np.uint64(1), np.uint64(order)):
            for token in range(np.uint64(offsets[document]) + n, end):
                wanted[token - n, n] = lengthen(wanted[token - n, n - np.uint64(1)], wanted[token, 0])
    grams = find_all(index, wanted.ravel()).reshape(wanted.shape)
    split, splitting = np.empty(len(words) + 1, np.int64), 0  # the tokens that need their parts
    for token in range(len(words)):
        split[splitting] = token
        splitting += (grams[token, 0] < 0) | ((subwords > 0) & (not folded))
    starts, parts = np.zeros(len(words) + 1, np.int64), np.empty(MOST_SUBWORDS, np.int32)
    count, scratch = 0, np.empty((_GROUP + 1) * MOST_SUBWORDS, np.uint64)
    for first in range(0, splitting, _GROUP):
        group = split[first : min(first + _GROUP, splitting)]
        if len(parts) < count + len(scratch):
            parts = np.concatenate((parts[:count], np.empty(count + len(scratch), np.int32)))
        if subwords:
            ends = np.zeros(len(group) + 1, np.int64)
            for i, token in enumerate(group):
                ends[i + 1] = subword_keys(
                    letters, bounds[words[token]], bounds[words[token] + 1], subwords, scratch, ends[i]
                )
            found = find_all(index, scratch[: ends[-1]])
        for i, token in enumerate(group):
            before = count
            if subwords:
                for j in range(ends[i], ends[i + 1]):
                    parts[np.uint64(count)] = found[np.uint64(j)]
                    count += found[np.uint64(j)] >= 0
            elif pieces:
                count = _spell(letters, bounds[words[token]], bounds[words[token] + 1], index, parts, count)
            else:
                grams[token, 0] = unknown
            starts[token + 1] = count - before
    for token in range(len(words)):
        starts[token + 1] += starts[token]
    return grams, starts, parts[:count]


@kernel
def _region_rows(
    offsets: np.ndarray,
    grams: np.ndarray,
    part_starts: np.ndarray,
    parts: np.ndarray,
    starts: np.ndarray,
    shift: int,
    sizes: np.ndarray,
    slots: int,
    ordered: bool,
    binary: bool,
) -> tuple[np.ndarray, np.ndarray]:
    rows, count = np.empty((grams.size + len(parts)) * sizes.sum() + 1, np.int32), 0
    bags = np.zeros(starts[-1] + 1, np.int64)
    for document in range(len(offsets) - 1):
        for bag in range(starts[document], starts[document + 1] - 1):
            centre, first_slot = offsets[document] + bag - starts[document] + shift, 0
            for size in sizes:
                left, opened = centre - (size - 1) // 2, count
                for token in range(max(left, offsets[document]), min(left + size, offsets[document + 1])):
                    slot = first_slot + (token - left if ordered else 0)
                    fitting = grams.shape[1] if size == 1 and not binary else min(grams.shape[1], left + size - token)
                    for n in range(fitting):
                        rows[count], new = grams[token, n] * slots + slot, grams[token, n] >= 0
                        for earlier in range(opened, count if binary else 0):
                            new &= rows[earlier] != rows[count]
                        count += new
                    for part in range(part_starts[token], part_starts[token + 1]):
                        rows[count] = parts[part] * slots + slot
                        count += 1
                first_slot += size if ordered else 1
            bags[bag + 1] = count
        bags[starts[document + 1]] = count
    return bags, rows[:count]


@kernel
def _document_rows(
    offsets: np.ndarray, grams: np.ndarray, part_starts: np.ndarray, parts: np.ndarray, table_size: int
) -> tuple[np.ndarray, np.ndarray]:
    rows, count = np.empty(grams.size + len(parts) + 1, np.int32), 0
    bags = np.zeros(len(offsets), np.int64)
    seen = np.zeros(table_size // 32 + 2, np.uint32)  # a bit for each row, and first one for "no row"
    for document in range(len(offsets) - 1):
        seen[0] = 1
        for token in range(offsets[document], offsets[document + 1]):
            word = grams[token, 0] + 1
            if part_starts[token + 1] > part_starts[token] and (word == 0 or not seen[word >> 5] >> (word & 31) & 1):
                for part in range(part_starts[token], part_starts[token + 1]):
                    rows[count] = parts[part]
                    count += 1
            for n in range(grams.shape[1]):  # without branches, which would be mispredicted half the time
                bit = np.uint32(grams[np.uint64(token), n] + 1)
                rows[np.uint64(count)] = bit - 1
                count += 1 - int(np.int64(seen[bit >> 5] >> (bit & 31) & 1))
                seen[bit >> 5] |= np.uint32(1) << (bit & 31)
        for i in range(bags[document], count):
            seen[np.uint64(rows[np.uint64(i)] + 1 >> 5)] = 0
        bags[document + 1] = count
    return bags, rows[:count]
