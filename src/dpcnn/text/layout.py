"""Where each document lies in a packed batch, at every level of the pyramid.

A level is one `[positions, maps]` matrix: the documents end to end, each followed by one gap row. The gap rows are
zeroed before each convolution, which is all the padding that a kernel of 3 needs.
"""

import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from dpcnn.compiled import lean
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


def lay_out(architecture: Architecture, tokens: np.ndarray, round_up: bool = False) -> list[Level[np.ndarray]]:
    """One level for each block, for documents of that many tokens.

    `round_up` adds gap rows at the end so that few shapes occur, since PyTorch prepares each new one at some cost.
    """
    levels, below = [], None
    for lengths in lengths_by_level(architecture, tokens):
        levels.append(_level(lengths, below, architecture.pooling == "centred", round_up))
        below = lengths
    return levels


def lengths_by_level(architecture: Architecture, tokens: np.ndarray) -> list[np.ndarray]:
    lengths = [count_regions(architecture, tokens)]
    while len(lengths) < architecture.blocks:
        halves = lengths[-1] >> 1
        lengths.append(halves + 1 if architecture.pooling == "centred" else np.maximum(halves, 1))
    return lengths


def shares_of(lengths: np.ndarray) -> np.ndarray:
    """A mean would let a long text's evidence fade, and a plain sum would let it swamp the maximum."""
    return (SUM_SCALE / np.sqrt(lengths[:, None])).astype(np.float32)


def _level(lengths: np.ndarray, below: np.ndarray | None, centred: bool, round_up: bool) -> Level[np.ndarray]:
    bounds = np.empty(2 * len(lengths) + 1, np.int64)
    rows = _fill_bounds(lengths, bounds)
    if round_up:
        step = max(2 ** rows.bit_length() // (2 * _SHAPES_AN_OCTAVE), _SHAPES_AN_OCTAVE)
        rows = step * max(math.ceil(rows / step), 1)
    mask, owners = np.empty((rows, 1), np.float32), np.empty((rows, 1), np.int64)
    _fill_rows(bounds, mask, owners)
    pool = np.zeros(0 if below is None else 2 * rows + 1, np.int64)
    if below is not None:
        _fill_pool(bounds, below, centred, pool)
    return Level(bounds[::2].copy(), bounds[1::2, None].copy(), mask, owners, bounds, shares_of(lengths), pool)


@lean
def _fill_bounds(lengths: np.ndarray, bounds: np.ndarray) -> int:
    end = bounds[0] = 0
    for document in range(len(lengths)):
        end += lengths[document] + 1
        bounds[2 * document + 1], bounds[2 * document + 2] = end - 1, end
    return end


@lean
def _fill_rows(bounds: np.ndarray, mask: np.ndarray, owners: np.ndarray) -> None:
    documents = len(bounds) >> 1
    for row in range(len(mask)):
        mask[row, 0], owners[row, 0] = 0, documents
    for document in range(documents):
        for row in range(bounds[2 * document], bounds[2 * document + 1]):
            mask[row, 0], owners[row, 0] = 1, document


@lean
def _fill_pool(bounds: np.ndarray, below: np.ndarray, centred: bool, pool: np.ndarray) -> None:
    """The paper skips positions outside the document, here by repeating an end. The tutorial reads the gap."""
    start_below = 0
    for document in range(len(below)):
        start, length = bounds[2 * document], bounds[2 * document + 1] - bounds[2 * document]
        for i in range(2 * length + 1):
            position = np.minimum(np.maximum(i - centred, 0), below[document] - centred)
            pool[2 * start + i] = start_below + position
        start_below += below[document] + 1
