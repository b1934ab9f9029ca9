"""Where each document lies in a packed batch, at every level of the pyramid.

A level is one `[positions, maps]` matrix: the documents end to end, each followed by one gap row. The gap rows are
zeroed before each convolution, which is all the padding that a kernel of 3 needs.
"""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from dpcnn.compiled import inlined, kernel
from dpcnn.config import Architecture

Array = TypeVar("Array")  # NumPy's in prediction, and PyTorch's in training

SUM_SCALE = 0.4  # keeps a document's sum at about the size of its maximum
_SHAPES_AN_OCTAVE = 16  # what `round_up` leaves, which costs at most 6% more rows


class Level(NamedTuple, Generic[Array]):
    starts: Array  # [documents + 1]: each document's first row, and then the end
    gaps: Array  # [documents, 1]: each document's gap row
    mask: Array  # [positions, 1]: 0 on gap rows, else 1
    owners: Array  # [positions, 1]: each row's document; gap rows belong to one extra document
    bounds: Array  # [2 * documents + 1]: each document's first row and its gap row in turn, and then the end
    shares: Array  # [documents, 1]: what each of its rows counts in a document's sum
    pool: Array  # [2 * positions + 1]: row r is the maximum of the rows pool[2r : 2r + 3] of the level below


def count_regions(architecture: Architecture, lengths: np.ndarray) -> np.ndarray:
    if architecture.fixed_length:
        lengths = np.full_like(lengths, architecture.fixed_length)
    return np.maximum(lengths + architecture.extra_regions * (lengths > 0), 1)


def first_centre(architecture: Architecture) -> int:
    """The token on which a document's first region is centred."""
    size = max(architecture.region_sizes)
    return {"same": 0, "narrow": (size - 1) // 2, "wide": -(size // 2)}[architecture.padding]


def lay_out(architecture: Architecture, lengths: np.ndarray, round_up: bool = False) -> list[Level[np.ndarray]]:
    """One level for each block, for documents of that many tokens.

    `round_up` adds gap rows at the end so that few shapes occur, since PyTorch prepares each new one at some cost.
    """
    rows, levels = count_regions(architecture, lengths), list[Level[np.ndarray]]()
    for depth in range(max(architecture.blocks, 1)):
        rows, *arrays = _level(rows, depth > 0, architecture.pooling == "centred", round_up)
        levels.append(Level(*arrays))
    return levels


def shares_by_level(architecture: Architecture, tokens: int) -> list[float]:
    """`Level.shares` for one document, without the cost of laying it out."""
    lengths = [int(count_regions(architecture, np.array([tokens]))[0])]
    while len(lengths) < architecture.blocks:
        lengths.append(_pooled_length(lengths[-1], architecture.pooling == "centred"))
    return list(map(_share, lengths))


@inlined
def _pooled_length(length: int, centred: bool) -> int:
    return length // 2 + 1 if centred else max(length // 2, 1)


@inlined
def _share(length: int) -> float:
    """A mean would let a long text's evidence fade, and a plain sum would let it swamp the maximum."""
    return SUM_SCALE / np.sqrt(length)


@kernel
def _level(below: np.ndarray, pooled: bool, centred: bool, round_up: bool) -> tuple[np.ndarray, ...]:
    """Each document's length and then the fields of `Level`, from the lengths at the level below."""
    documents = len(below)
    lengths, starts = np.empty(documents, np.int64), np.zeros(documents + 1, np.int64)
    gaps, shares = np.empty((documents, 1), np.int64), np.empty((documents, 1), np.float32)
    bounds = np.zeros(2 * documents + 1, np.int64)
    for document in range(documents):
        length = _pooled_length(below[document], centred) if pooled else below[document]
        gap = starts[document] + length
        lengths[document], gaps[document, 0], starts[document + 1] = length, gap, gap + 1
        bounds[2 * document + 1], bounds[2 * document + 2] = gap, gap + 1
        shares[document, 0] = _share(length)

    step = _SHAPES_AN_OCTAVE if round_up else 1
    while round_up and 2 * step * _SHAPES_AN_OCTAVE <= starts[-1]:
        step *= 2
    rows = max((starts[-1] + step - 1) // step, 1) * step

    mask, owners = np.empty((rows, 1), np.float32), np.empty((rows, 1), np.int64)
    for row in range(rows):
        mask[row, 0], owners[row, 0] = 0, documents
    for document in range(documents):
        for row in range(starts[document], gaps[document, 0]):
            mask[row, 0], owners[row, 0] = 1, document

    pool, start_below = np.zeros(2 * rows + 1 if pooled else 0, np.int64), 0
    for document in range(documents if pooled else 0):
        for i in range(2 * lengths[document] + 1):
            # The paper skips positions outside the document, here by repeating an end. The tutorial reads the gap.
            position = min(max(i - 1, 0), below[document] - 1) if centred else min(i, below[document])
            pool[2 * starts[document] + i] = start_below + position
        start_below += below[document] + 1
    return lengths, starts, gaps, mask, owners, bounds, shares, pool
