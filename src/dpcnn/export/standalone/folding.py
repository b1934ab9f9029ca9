"""Code points to the letters that tokens are made of: the alphabet's lookups, and the order of marks.

Letters are the entries of `text/alphabet.py`, with the code point always filled in.
"""

import numpy as np

from dpcnn.export.standalone.runs import offsets_of, spread
from dpcnn.export.standalone.values import Value
from dpcnn.text.alphabet import CODE_POINTS, EXPANDS, IGNORED, JOINER, MARK, PAGE, SPACE
from dpcnn.text.scan import DOT_ABOVE, MOST_MARKS

_PLACE = 1 << 31  # a mark's sort key is its run, then its combining class, then its place
_RUN = 256 * _PLACE


def kind_of(entries: Value) -> Value:
    return entries.cast(np.int32) & 7


def class_of(entries: Value) -> Value:
    return (entries >> 3).cast(np.int32) & 255


def code_of(entries: Value) -> Value:
    return (entries >> 11).cast(np.int32)


def fold(codes: Value, alphabet: np.ndarray) -> Value:
    """Each code point's entry, or the entries that it expands to. The end of a text is a space."""
    graph, pages = codes.graph, CODE_POINTS // PAGE
    page_starts = graph.constant(np.append(alphabet[:pages], len(alphabet)).astype(np.int32) - pages)
    table = graph.constant(np.append(alphabet[pages:], np.uint32(SPACE)))
    entries = table[page_starts[codes // PAGE] + (codes & PAGE - 1)]
    entries = entries + codes.cast(np.uint32) * (1 << 11) * (code_of(entries) == 0)
    expands = kind_of(entries) == EXPANDS

    def expand() -> list[Value]:
        places = expands.nonzero()
        sizes = class_of(entries[places]).cast(np.int64)
        owners, numbers = spread(sizes)
        parts = table[numbers + (code_of(entries[places]) - pages)[owners]]
        starts = places + offsets_of(sizes - 1)[:-1]
        targets = starts[owners] + numbers
        advances = graph.full(entries.size + parts.size - places.size, 1).put(targets, numbers == 0)
        return [entries[advances.cumsum() - 1].put(targets, parts)]

    return graph.when(expands.any(), expand, [entries])[0]


def leaders(followers: Value) -> Value:
    """For some rising places, the place before each one's unbroken run of them. The first letter follows place -1."""
    opens = followers != followers.like([-2]).joined(followers)[:-1] + 1
    return followers[opens][opens.cumsum() - 1] - 1


def drop_invisible(entries: Value, drops_dots: bool) -> list[Value]:
    """The letters that stay, and the places among those that a joiner came after."""
    graph, kinds = entries.graph, kind_of(entries)
    invisible = (kinds == IGNORED) | (kinds == JOINER)
    if drops_dots:
        (invisible,) = _with_dots(entries, invisible)

    def drop() -> list[Value]:
        dropped = invisible.nonzero()
        kept_before = dropped - graph.arange(dropped.size)
        return [entries[~invisible], kept_before[kinds[dropped] == JOINER] - 1]

    return graph.when(invisible.any(), drop, [entries, graph.vector()])


def _with_dots(entries: Value, invisible: Value) -> list[Value]:
    """Also the dots above an i."""
    codes = code_of(entries)

    def find() -> list[Value]:
        followers = (invisible | (kind_of(entries) == MARK)).nonzero()
        letters, dots = leaders(followers), codes[followers] == DOT_ABOVE
        other_marks = offsets_of((kind_of(entries) == MARK) & (codes != DOT_ABOVE))
        near = other_marks[followers] - other_marks[letters + 1] < MOST_MARKS
        dots = dots & near & (codes[letters] == ord("i"))
        return [invisible.put(followers[dots], True)]

    return entries.graph.when((codes == DOT_ABOVE).any(), find, [invisible])


def order_marks(entries: Value) -> list[Value]:
    """The letters with their marks in Unicode's order, and the one that stood last as each was added."""
    graph, classes = entries.graph, class_of(entries)
    misplaced = (classes > 0) & (classes < classes.like([0]).joined(classes[:-1]))

    def sort() -> list[Value]:
        marks = (classes > 0).nonzero()
        runs = leaders(marks) + 1
        disordered = graph.full(entries.size, False, bool).put(runs[misplaced[marks]], True)[runs]
        marks, runs = marks[disordered], runs[disordered]
        numbers = (runs == marks).cumsum()
        ordered, latest = _insertion_sort(numbers * _RUN + classes[marks].cast(np.int64) * _PLACE + marks)
        return [entries.put(marks, entries[keys % _PLACE]) for keys in (ordered, latest)]

    return graph.when(misplaced.any(), sort, [entries, entries])


def _insertion_sort(keys: Value) -> tuple[Value, Value]:
    """The keys when none may move back past more than MOST_MARKS others; and the last key after each step."""

    def insert(movable: Value, key: Value) -> list[Value]:
        inputs = [movable.joined(key), [MOST_MARKS + 1]]
        ordered, _ = keys.graph.node("TopK", inputs, [np.int64, np.int64], largest=0)
        return [ordered[1:], ordered[np.array([0, MOST_MARKS])]]

    movable, steps = keys.graph.scan(insert, keys.graph.full(MOST_MARKS, -1), keys.column())
    by_step = steps.op("Transpose")
    settled, latest = by_step[0], by_step[1]
    return settled.joined(movable)[MOST_MARKS:], latest
