"""The rows that stand for the parts of words: subwords, and word pieces. Each word's rows are one bag."""

from typing import NamedTuple

import numpy as np

from dpcnn.export.standalone.hashing import extend
from dpcnn.export.standalone.index import Index
from dpcnn.export.standalone.runs import offsets_of, spread
from dpcnn.export.standalone.values import Value
from dpcnn.text.hashing import CONTINUATION, SUBWORD, WORD
from dpcnn.text.ngrams import LETTERS_READ, LONGEST_SUBWORD, MOST_SUBWORDS
from dpcnn.text.token_rows import ACCENTS, LONGEST_PIECE


class Bags(NamedTuple):
    """Bag b is `rows[offsets[b]:offsets[b + 1]]`."""

    offsets: Value
    rows: Value

    def without(self, unwanted: Value) -> "Bags":
        kept = ~unwanted
        return Bags(offsets_of(kept)[self.offsets], self.rows[kept])


def subword_rows(letters: Value, starts: Value, sizes: Value, index: Index, shortest: int) -> Bags:
    spaced_sizes = (sizes.minimum(LETTERS_READ) + 2) * (sizes > 1)  # a lone character has no parts
    owners, places = spread(spaced_sizes)
    room = spaced_sizes[owners] - places
    inside = (places > 0) & (room > 1)
    spaced = (letters[starts[owners] + places - 1] - ord(" ")) * inside + ord(" ")
    spaced = spaced.joined([0] * LONGEST_SUBWORD)
    keys = [extend(spaced[:-LONGEST_SUBWORD], SUBWORD)]  # of the subword of each length from each place
    for last in range(1, LONGEST_SUBWORD):
        keys.append(extend(keys[-1], spaced[last : last - LONGEST_SUBWORD]))
    lengths = np.arange(shortest, LONGEST_SUBWORD + 1)
    rows = index.find(keys[shortest - 1].joined(*keys[shortest:])).reshape(len(lengths), room.size)
    rows = (rows * (room >= lengths[:, None])).op("Transpose").reshape(-1)
    return Bags(offsets_of(spaced_sizes) * len(lengths), rows).without(rows == 0)


def piece_rows(letters: Value, starts: Value, sizes: Value, index: Index) -> Bags:
    """The longest pieces that spell each word, left to right."""
    graph = letters.graph
    sizes = sizes.minimum(MOST_SUBWORDS)
    owners, places = spread(sizes)
    room = sizes[owners] - places
    seeds = graph.constant(np.array([WORD, CONTINUATION]))[places.minimum(1)]
    best, lengths = _longest_pieces(letters[starts[owners] + places], room, seeds, index)

    def take_piece(rows: Value, at: Value) -> list[Value]:
        return [rows.put(at, best[at]), (at + lengths[at])[lengths[at] < room[at]]]

    offsets = offsets_of(sizes)
    rows, _ = graph.repeat(lambda _, at: at.size > 0, take_piece, [best * 0, offsets[:-1]])
    return Bags(offsets, rows).without(rows == 0)


def _longest_pieces(letters: Value, room: Value, seeds: Value, index: Index) -> list[Value]:
    """The row and the length of the longest piece that starts at each letter; or no row, and a length of 1."""
    graph, limits = letters.graph, room.minimum(LONGEST_PIECE)

    def grow(at: Value, best: Value, lengths: Value, keys: Value, unaccented: Value, done: Value) -> list[Value]:
        letter = letters[at + done]
        accents = ((letter >= ACCENTS[0]) & (letter < ACCENTS[1])).nonzero()
        keys, unaccented = extend(keys, letter), extend(unaccented, letter).put(accents, unaccented[accents])
        rows = index.find(keys)
        missed = ((rows == 0) & (unaccented != keys)).nonzero()
        rows = rows.put(missed, index.find(unaccented[missed]))
        found, done = (rows > 0).nonzero(), done + 1
        best, lengths = best.put(at[found], rows[found]), lengths.put(at[found], found * 0 + done)
        going = (limits[at] > done).nonzero()
        return [at[going], best, lengths, keys[going], unaccented[going], done]

    count = letters.size
    state = [graph.arange(count), graph.full(count, 0, np.int32), graph.full(count, 1), seeds, seeds, room.like(0)]
    return graph.repeat(lambda at, *_: at.size > 0, grow, state)[1:3]
