"""Tokens to the rows that describe them: `text/bags.py`."""

from typing import NamedTuple

import numpy as np

from dpcnn.export.standalone.hashing import lengthen
from dpcnn.export.standalone.index import Index
from dpcnn.export.standalone.parts import Bags, piece_rows, subword_rows
from dpcnn.export.standalone.runs import first_occurrences, offsets_of, owners_of
from dpcnn.export.standalone.tokenizer import Tokens
from dpcnn.export.standalone.values import Value
from dpcnn.text.bags import Features
from dpcnn.text.hashing import ODD


class Regions(NamedTuple):
    """What each position of a packed batch reads: its document's tokens from `first` to `end`, around `centres`."""

    centres: Value
    first: Value
    end: Value

    def tokens(self, distance: int) -> Value:
        """The token at that distance from each centre, counted from 1; 0 where there is none."""
        places = self.centres + distance
        return (places + 1) * ((places >= self.first) & (places < self.end))


class Window(NamedTuple):
    """One place in every region's window."""

    slot: int
    tokens: Value  # as from `Regions.tokens`
    grams: list[Value]  # the rows of the n-grams that start at those tokens and count there


def gram_rows(tokens: Tokens, features: Features, index: Index) -> list[Value]:
    """For each n, the row of the n-gram that starts at each token."""
    graph, keys = tokens.keys.graph, tokens.keys
    grams = [index.find(keys)]
    if features.unknown >= 0 and not (features.subwords or features.pieces):
        grams[0] = grams[0] + (grams[0] == 0).cast(np.int32) * index.unknown
    following = tokens.offsets[1:][owners_of(tokens.offsets)] - graph.arange(keys.size) - 1
    for later in range(1, features.order):
        keys = lengthen(keys, tokens.keys.joined([0] * later)[later:])
        grams.append(index.find(keys) * (following >= later))
    return grams


def needs_parts(words: Value, features: Features) -> Value:
    """Which tokens, by the rows of their words, add the rows of their parts."""
    return words >= 0 if features.subwords and not features.folded else words == 0


def part_rows(tokens: Tokens, chosen: Value, features: Features, index: Index) -> Bags:
    """One bag for each token at the `chosen` places."""
    words = tokens.letters, tokens.starts[chosen], tokens.sizes[chosen]
    return subword_rows(*words, index, features.subwords) if features.subwords else piece_rows(*words, index)


def of_documents(tokens: Tokens, features: Features, index: Index) -> list[Bags]:
    """A document's bag is its bags in all of these: that of its n-grams and, if words have parts, that of those."""
    words, *longer = gram_rows(tokens, features, index)
    rows = words.joined(*longer).reshape(features.order, words.size).op("Transpose").reshape(-1)
    grams = Bags(tokens.offsets * features.order, rows).without(rows == 0)
    grams = grams.without(_repeated(grams))
    if not (features.subwords or features.pieces):
        return [grams]
    split = needs_parts(words, features)
    if features.subwords and not features.folded:  # a known word brings its parts only once
        split = (words == 0) | ~_repeated(Bags(tokens.offsets, words))
    parts = part_rows(tokens, split.nonzero(), features, index)
    return [grams, Bags(parts.offsets[offsets_of(split)[tokens.offsets]], parts.rows)]


def _repeated(some: Bags) -> Value:
    """Which rows have come before in their own bag."""
    return ~first_occurrences(owners_of(some.offsets).cast(np.uint64) * ODD + some.rows)


def of_regions(grams: list[Value], regions: Regions, features: Features) -> list[Window]:
    """A region's bag is the `grams` of all these windows, and the parts of their tokens."""
    from_one = [rows.like([0]).joined(rows) for rows in grams]
    windows, first_slot = [], 0
    for size in features.sizes:
        earlier: dict[int, Value] = {}  # by slot, the rows so far in this window: [rows, positions]
        for place in range(size):
            slot = first_slot + (place if features.ordered else 0)
            tokens = regions.tokens(place - (size - 1) // 2)
            fitting = features.order if size == 1 and not features.binary else size - place
            counted = []
            for rows in (each[tokens] for each in from_one[:fitting]):
                if features.binary:
                    rows, earlier[slot] = _unless_repeated(rows, earlier.get(slot))
                counted.append(rows)
            windows.append(Window(slot, tokens, counted))
        first_slot += size if features.ordered else 1
    return windows


def _unless_repeated(rows: Value, earlier: Value | None) -> tuple[Value, Value]:
    """`rows` without those that are among the earlier ones at their position; and those with `rows` added."""
    line = rows.reshape(1, -1)
    if earlier is None:
        return rows, line
    repeated = (earlier == rows).cast(np.uint8).op("ReduceMax", [0], keepdims=0)
    return rows * (repeated.cast(np.int32) == 0), earlier.joined(line)
