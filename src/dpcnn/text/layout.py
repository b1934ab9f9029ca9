"""Where each document lies in a packed batch, at every level of the pyramid.

A level is one `[positions, maps]` matrix: the documents end to end, each followed by one gap row. The gap rows are
zeroed before each convolution, which is all the padding that a kernel of 3 needs.
"""

from typing import NamedTuple

import numpy as np

from dpcnn.compiled import kernel
from dpcnn.config import Config


class Layout(NamedTuple):
    """`starts[level][d]` is document d's first row. Region 0 is centred on token `shift`. The network reads `arrays`:

    mask{level}    [positions, 1]      0 on gap rows, else 1
    pool{level}    [2 * positions + 1] row r is the maximum of the previous level's rows pool[2r : 2r + 3]
    owners{level}  [positions]         each row's document; gap rows belong to one extra document
    bounds{level}  [2 * documents + 1] each document's first row and its gap row in turn, and then the end
    shares         [documents, 1]      what each row counts in its document's sum
    """

    starts: list[np.ndarray]
    shift: int
    arrays: dict[str, np.ndarray]


def count_regions(config: Config, lengths: np.ndarray) -> np.ndarray:
    if config.fixed_length:
        lengths = np.full_like(lengths, config.fixed_length)
    return np.maximum(lengths + config.extra_regions * (lengths > 0), 1)


def shares_of(regions: np.ndarray) -> np.ndarray:
    """A mean would let a long text's evidence fade, and a plain sum would let it swamp the maximum."""
    return (0.4 / np.sqrt(regions)).astype(np.float32)[:, None]


def lay_out(config: Config, lengths: np.ndarray, round_up: bool = False) -> Layout:
    """`round_up` adds up to 6% of gap rows, so that few shapes occur: PyTorch prepares each new one at some cost."""
    regions, starts = count_regions(config, lengths), []
    arrays: dict[str, np.ndarray] = {}
    shares = shares_of(regions)
    for level in range(max(config.blocks, 1)):
        regions, first_rows, mask, pool, owners, bounds = _level(
            regions, level > 0, config.pooling == "centred", round_up
        )
        arrays |= {f"mask{level}": mask, f"pool{level}": pool, f"owners{level}": owners, f"bounds{level}": bounds}
        starts.append(first_rows)
    size = max(config.region_sizes)
    shift = {"same": 0, "narrow": (size - 1) // 2, "wide": -(size // 2)}[config.padding]
    return Layout(starts, shift, arrays | {"shares": shares})


@kernel
def _level(before: np.ndarray, pooled: bool, centred: bool, round_up: bool) -> tuple[np.ndarray, ...]:
    lengths, starts = before.copy(), np.zeros(len(before) + 1, np.int64)
    for document in range(len(before)):
        if pooled:
            lengths[document] = before[document] // 2 + 1 if centred else max(before[document] // 2, 1)
        starts[document + 1] = starts[document] + lengths[document] + 1
    step = 1
    while round_up and (step < 16 or step * 32 <= starts[-1]):
        step *= 2
    rows = max(-(-starts[-1] // step), 1) * step
    mask, owners = np.zeros((rows, 1), np.float32), np.full(rows, len(before), np.int64)
    pool, source = np.zeros(2 * rows + 1 if pooled else 0, np.int64), 0
    for document in range(len(before)):
        for row in range(starts[document], starts[document + 1] - 1):
            mask[row, 0], owners[row] = 1, document
        for i in range(2 * lengths[document] + 1 if pooled else 0):
            # The paper skips positions outside the document, here by repeating an end. The tutorial reads the gap.
            position = min(max(i - 1, 0), before[document] - 1) if centred else min(i, before[document])
            pool[2 * starts[document] + i] = source + position
        source += before[document] + 1
    bounds = np.empty(2 * len(before) + 1, np.int64)
    for i in range(len(bounds)):
        bounds[i] = starts[(i + 1) // 2] - i % 2
    return lengths, starts, mask, pool, owners, bounds
