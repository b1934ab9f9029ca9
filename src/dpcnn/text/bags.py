"""Tokens to bags of table rows: one bag a region for the pyramid, one bag a document for the linear path."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpcnn.compiled import lean
from dpcnn.text.token_rows import TokenRows, look_up_ngrams, split_into_pieces, split_into_subwords
from dpcnn.text.tokenizer import Tokens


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
        own = self._of_tokens(tokens, index)
        offsets, rows = np.empty(starts[-1] + 1, np.int64), np.empty(own.most_rows * sum(self.sizes) + 1, np.int32)
        windows = np.array(self.sizes), self.slots, self.ordered, self.binary
        count = _region_rows(tokens.offsets, *own, starts, shift, *windows, offsets, rows)
        return Bags(offsets, rows[:count])

    def of_documents(self, tokens: Tokens, index: np.ndarray) -> Bags:
        """Each distinct word and n-gram once, with the subwords of each distinct word and of every unknown one."""
        own = self._of_tokens(tokens, index)
        offsets, rows = np.empty(len(tokens.offsets), np.int64), np.empty(own.most_rows + 1, np.int32)
        seen = np.zeros(len(index) // 64 + 2, np.uint32)  # an index is at most half full
        count = _document_rows(tokens.offsets, *own, seen, offsets, rows)
        return Bags(offsets, rows[:count])

    def _of_tokens(self, tokens: Tokens, index: np.ndarray) -> TokenRows:
        ngrams = look_up_ngrams(tokens, index, self.order)
        if self.subwords:
            return split_into_subwords(tokens, index, ngrams, self.subwords, known_too=not self.folded)
        if self.pieces:
            return split_into_pieces(tokens, index, ngrams)
        if self.unknown >= 0:
            ngrams[ngrams[:, 0] < 0, 0] = self.unknown
        return TokenRows(ngrams, np.zeros(len(ngrams) + 1, np.int64), np.empty(0, np.int32))


@lean
def _region_rows(
    documents: np.ndarray,
    ngrams: np.ndarray,
    part_offsets: np.ndarray,
    parts: np.ndarray,
    starts: np.ndarray,
    shift: int,
    sizes: np.ndarray,
    slots: int,
    ordered: bool,
    binary: bool,
    offsets: np.ndarray,
    rows: np.ndarray,
) -> int:
    order = ngrams.shape[1]
    count = offsets[0] = 0
    for document in range(len(documents) - 1):
        first_token, end = documents[document], documents[document + 1]
        for bag in range(starts[document], starts[document + 1] - 1):
            centre, first_slot = first_token + bag - starts[document] + shift, 0
            for window in range(len(sizes)):
                size, opened = sizes[window], count
                left = centre - (size - 1 >> 1)
                for token in range(np.maximum(left, first_token), np.minimum(left + size, end)):
                    slot = first_slot + (token - left) * ordered
                    longest = np.minimum(order, left + size - token) if binary | (size > 1) else order
                    for n in range(longest):
                        entry = ngrams[token, n]
                        row, new = entry * slots + slot, entry >= 0
                        for earlier in range(opened, count * binary):
                            new &= rows[earlier] != row
                        rows[count] = row
                        count += new
                    for part in range(part_offsets[token], part_offsets[token + 1]):
                        rows[count] = parts[part] * slots + slot
                        count += 1
                first_slot += size if ordered else 1
            offsets[bag + 1] = count
        offsets[starts[document + 1]] = count
    return count


@lean
def _document_rows(
    documents: np.ndarray,
    ngrams: np.ndarray,
    part_offsets: np.ndarray,
    parts: np.ndarray,
    seen: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
) -> int:
    """`seen` has a bit for each row, after one for "no row", which always counts as seen."""
    count = offsets[0] = 0
    for document in range(len(documents) - 1):
        seen[0] = 1
        for token in range(documents[document], documents[document + 1]):
            first_part, end = part_offsets[token], part_offsets[token + 1]
            word = ngrams[token, 0] + 1
            if end > first_part and (word == 0 or not seen[word >> 5] >> (word & 31) & 1):
                for part in range(first_part, end):
                    rows[count] = parts[part]
                    count += 1
            for n in range(ngrams.shape[1]):  # without branches, which would be mispredicted half the time
                bit = ngrams[token, n] + 1
                bits = np.int64(seen[bit >> 5])
                rows[count] = bit - 1
                count += 1 - (bits >> (bit & 31) & 1)
                seen[bit >> 5] = bits | 1 << (bit & 31)
        for i in range(offsets[document], count):
            seen[rows[i] + 1 >> 5] = 0
        offsets[document + 1] = count
    return count
