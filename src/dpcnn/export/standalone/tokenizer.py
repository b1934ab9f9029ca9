"""Letters to tokens: `text/tokenizer.py`, with every letter's state found at once."""

from typing import NamedTuple

import numpy as np

from dpcnn.export.standalone.folding import code_of, drop_invisible, fold, kind_of, leaders, order_marks
from dpcnn.export.standalone.hashing import word_keys
from dpcnn.export.standalone.runs import offsets_of, ranges, sizes_of
from dpcnn.export.standalone.utf8 import END
from dpcnn.export.standalone.values import Value
from dpcnn.text.alphabet import FLAG, JOINER, LETTER, MARK, SINGLE, SPACE
from dpcnn.text.scan import FIRST_EMOJI
from dpcnn.text.tokenizer import Tokenizer


class Tokens(NamedTuple):
    """Document d has the tokens from `offsets[d]` to `offsets[d + 1]`.

    Token t has the key `keys[t]`, and the `sizes[t]` code points from `letters[starts[t]]` on.
    """

    offsets: Value
    keys: Value
    starts: Value
    sizes: Value
    letters: Value

    @property
    def lengths(self) -> Value:
        return sizes_of(self.offsets)

    def cut(self, starts: Value, lengths: Value) -> "Tokens":
        """One document for each range of token positions."""
        kept = ranges(starts, lengths)
        return Tokens(offsets_of(lengths), self.keys[kept], self.starts[kept], self.sizes[kept], self.letters)

    def between(self, start: Value, end: Value) -> "Tokens":
        """The documents from `start` up to `end`."""
        kept = slice(self.offsets.rows(start), self.offsets.rows(end))
        offsets = self.offsets[start : end + 1] - kept.start
        return Tokens(offsets, self.keys[kept], self.starts[kept], self.sizes[kept], self.letters)

    def take(self, documents: Value) -> "Tokens":
        return self.cut(self.offsets[documents], self.lengths[documents])


def tokenize(codes: Value, tokenizer: Tokenizer) -> Tokens:
    entries, before_joiners = drop_invisible(fold(codes, tokenizer.alphabet), tokenizer.drops_dots)
    entries, latest = order_marks(entries)
    kinds, letters = kind_of(entries), code_of(entries)
    if tokenizer.mode == "spaces":
        joins = (kinds != SPACE) & (_previous(kinds) != SPACE)
    else:
        joins = _joins_by_kind(kinds, before_joiners[code_of(latest[before_joiners]) >= FIRST_EMOJI])
    if tokenizer.mode == "characters":
        joins = joins & (kinds != LETTER)
        letters = ((kinds != SPACE) | (letters == END)).where(letters, ord(" "))

    bounds = (~joins).joined([True]).nonzero()  # each space, and each end of a text, is a token for now
    starts = bounds[:-1]
    ends_text = letters[starts] == END
    real = ~ends_text if tokenizer.mode == "characters" else kinds[starts] != SPACE
    offsets = starts.like([0]).joined(real.cumsum()[ends_text])
    kept = real.nonzero()
    starts, sizes, letters = starts[kept], sizes_of(bounds)[kept], letters.cast(np.uint64)
    return Tokens(offsets, word_keys(letters, starts, sizes), starts, sizes, letters)


def _previous(states: Value) -> Value:
    return states.like([SPACE]).joined(states[:-1])


def _joins_by_kind(kinds: Value, glued: Value) -> Value:
    """Which letters continue the open token. `glued` are the places of the emoji that a joiner follows."""

    def joins_words(previous: Value) -> Value:
        return (kinds == LETTER) & (previous == LETTER)

    def joins_any() -> list[Value]:
        previous = _previous(_states(kinds, glued))
        marks = (kinds == MARK) & (previous != SPACE)
        emoji = ((kinds == SINGLE) & (previous == JOINER)) | ((kinds == FLAG) & (previous == FLAG))
        return [joins_words(previous) | marks | emoji]

    unusual = (kinds > SINGLE).any() | (glued.size > 0)
    return kinds.graph.when(unusual, joins_any, [joins_words(_previous(kinds))])[0]


def _states(kinds: Value, glued: Value) -> Value:
    """The kind of token that is open after each letter."""
    graph = kinds.graph
    marks = (kinds == MARK).nonzero()
    bases = leaders(marks)
    bases = bases + (kinds[bases] == SPACE)  # with no letter to sit on, the first mark stands in for one

    def carried_through_marks(states: Value) -> Value:
        return states.put(marks, states[bases])

    def pair_flags() -> list[Value]:
        flags = (kinds == FLAG).nonzero()
        opens_row = _previous(single)[flags] != FLAG
        places_in_row = graph.arange(flags.size) - opens_row.nonzero()[opens_row.cumsum() - 1]
        return [carried_through_marks(single.put(flags[places_in_row % 2 == 1], SINGLE))]

    def glue() -> list[Value]:
        emoji = graph.arange(kinds.size).put(marks, bases)[glued[paired[glued] == SINGLE]]
        return [carried_through_marks(paired.put(emoji, JOINER, "max"))]

    single = carried_through_marks(kinds.put(marks, SINGLE))
    (paired,) = graph.when((kinds == FLAG).any(), pair_flags, [single])
    return graph.when(glued.size > 0, glue, [paired])[0]
