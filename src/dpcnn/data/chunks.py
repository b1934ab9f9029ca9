"""Rows on their way from a reader to a model and a writer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dpcnn.data.records import Records
from dpcnn.data.table import CHUNK_CHARACTERS, CHUNK_ROWS, Block, Origin, cells, exact, take


@dataclass
class Chunk:
    """Some rows: their texts, and their columns as they were read."""

    texts: list[str]
    columns: Block = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)

    def take(self, rows: Sequence[int]) -> "Chunk":
        return Chunk([self.texts[row] for row in rows], take(self.columns, rows), self.origin)

    def bounded(self, most_rows: int = CHUNK_ROWS) -> Iterator["Chunk"]:
        """Yield the rows in parts that are each small enough to answer at once."""
        rows = len(self.texts)
        if rows == 1 or (rows <= most_rows and sum(map(len, self.texts)) <= 2 * CHUNK_CHARACTERS):
            yield self
            return
        step = most_rows if rows > most_rows else (rows + 1) // 2
        for start in range(0, rows, step):
            yield from self.take(range(start, min(start + step, rows))).bounded(most_rows)


def pick(chunks: Iterable[Chunk], rows: Sequence[int] | np.ndarray) -> Chunk:
    """Return some rows of `chunks`, counted from 0, in the order given."""
    wanted = np.asarray(rows, np.int64)
    order = np.argsort(wanted, kind="stable")
    ascending = wanted[order]
    parts, start = [], 0
    for chunk in chunks:
        first, last = np.searchsorted(ascending, [start, start + len(chunk.texts)])
        parts.append(chunk.take((ascending[first:last] - start).tolist()))
        start += len(chunk.texts)
    return _joined(parts).take(np.argsort(order).tolist())


def _joined(parts: list[Chunk]) -> Chunk:
    if not parts:
        return Chunk([])
    texts = [text for part in parts for text in part.texts]
    records = [part.columns for part in parts if isinstance(part.columns, Records)]
    if len(records) == len(parts) and all(block.lines is not None for block in records):
        return Chunk(texts, Records(lines=[line for block in records for line in block.lines or ()]), parts[0].origin)
    blocks = [(exact(part.columns), len(part.texts)) for part in parts]
    names = dict.fromkeys(name for block, _ in blocks for name in block)
    columns = {name: _joined_column([block.get(name, [None] * rows) for block, rows in blocks]) for name in names}
    return Chunk(texts, columns, parts[0].origin)


def _joined_column(parts: list[Any]) -> Any:
    if not any(isinstance(part, list) for part in parts) and len({part.type for part in parts}) == 1:
        import pyarrow

        return pyarrow.concat_arrays(parts)
    return [cell for part in parts for cell in cells(part)]
