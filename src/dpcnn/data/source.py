"""What to read, and the one shape in which every format hands it over."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

CHUNK_ROWS = 32_768
CHUNK_CHARACTERS = 4_000_000
MAX_ROW_CHARACTERS = 100_000_000

Block = dict[str, Any]  # some rows, by column; a column is a list, a tuple or an Arrow array


@dataclass(frozen=True)
class Source:
    """Files, folders or "-" for standard input, with the flags that say how to read them."""

    path: str | tuple[str, ...]
    text: tuple[str, ...] = ()  # several are joined
    label: tuple[str, ...] = ()  # several are 0/1 columns, one per class
    encoding: str | None = None
    label_separator: str | None = None
    secondary: bool = False  # the columns were named for another file, so they count only if this one has them
    delimiter: str | None = None
    header: bool | None = None
    remembered: dict[str, Any] | None = None  # a model's columns, as `Examples.columns` gave them

    @property
    def paths(self) -> tuple[str, ...]:
        return self.path if isinstance(self.path, tuple) else (self.path,)

    def __str__(self) -> str:
        if len(self.paths) > 1:
            return f"{self.paths[0]} and {len(self.paths) - 1:,} more"
        return "standard input" if self.paths in ((), ("-",)) else str(self.paths[0])


@dataclass
class Table:
    """An opened source: its rows, and which columns hold the texts and the labels."""

    blocks: Iterator[Block]
    text: list[str]
    label: list[str]
    typed: bool = False  # False if the format saves numbers as text
    escaped_line_breaks: bool = False  # the paper's data sets write backslash-n
    class_names: list[str] | None = None  # what the labels 0, 1, ... stand for
    tagged: bool = False  # labels are lists by the format's nature, so only a longer one means multi-label
