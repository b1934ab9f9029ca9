"""The one shape in which every format hands its rows over."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from dpcnn.data.arrow import arrow_cells
from dpcnn.data.records import Records

CHUNK_ROWS = 32_768
CHUNK_CHARACTERS = 4_000_000
CHUNK_CELLS = 1_000_000
SAMPLE_ROWS = 2000  # how far a guess looks

Block = Mapping[str, Any]  # some rows, by column; a column is a list or an Arrow array


class ErrorCell(str):
    """A spreadsheet's #N/A or the like: no label, but written out as it reads."""


@dataclass(frozen=True)
class Origin:
    """What a writer needs to know to give the cells back as they were."""

    untyped: frozenset[str] = frozenset()  # the columns in which a number would have been read as a string
    headers: Mapping[str, str] = field(default_factory=dict)  # as written, where a column's name had to differ
    codec: str | None = None  # Parquet's own compression
    complete: bool = False  # every chunk of the source has the same columns
    lost: str | None = None  # a notice of what the file holds beside its cells' values


@dataclass
class Table:
    """An opened file."""

    sample: Block  # its first rows
    read: Callable[[list[str]], Iterator[Block]]  # every row, given the columns that none may lack
    origin: Origin = Origin()
    text: Sequence[str] = ()  # where the format itself puts the texts
    label: Sequence[str] = ()
    has_columns: bool = True  # False if the names above are ours, as for lines of text
    rows_above: int = 0  # the header and its titles
    prefix: str = ""  # the path to the rows within a JSON document, such as "train."
    escaped_line_breaks: bool = False  # the paper's data sets write backslash-n
    class_names: list[str] | None = None  # what the labels 0, 1, ... stand for

    @property
    def numbered_width(self) -> int | None:
        """How many columns there are, if they have only their numbers for names."""
        return len(self.sample) if all(name == str(number) for number, name in enumerate(self.sample, 1)) else None

    @classmethod
    def of(cls, blocks: Iterator[Block], **facts: Any) -> "Table":
        first = next(blocks, {})
        return cls(first, lambda needed: chain([first], blocks), **facts)


def height(block: Block) -> int:
    return block.height if isinstance(block, Records) else len(next(iter(block.values()), ()))


def rows_at_once(columns: int) -> int:
    return min(CHUNK_ROWS, 1 + CHUNK_CELLS // max(columns, 1))


def cells(column: Any) -> list[Any]:
    """Return a block's column as Python objects."""
    return column if isinstance(column, list) else arrow_cells(column)


def take(block: Block, rows: Sequence[int]) -> Block:
    if isinstance(block, Records):
        return block.take(rows)
    return {name: _take(column, rows) for name, column in block.items()}


def _take(column: Any, rows: Sequence[int]) -> Any:
    if isinstance(column, list):
        return [column[row] for row in rows]
    return column.take(list(rows)) if len(rows) else column[:0]


def exact(block: Block) -> Block:
    """Return a block whose numbers are all as they were written. JSON Lines is first parsed for speed."""
    return block.exact() if isinstance(block, Records) else block
