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
    """A file, a folder or "-" for standard input, with the flags that say how to read it."""

    path: str
    text: tuple[str, ...] = ()  # several are joined
    label: tuple[str, ...] = ()  # several are 0/1 columns, one per class
    encoding: str | None = None
    label_separator: str | None = None
    secondary: bool = False  # the columns were named for another file, so they count only if this one has them

    def __str__(self) -> str:
        return "standard input" if self.path == "-" else str(self.path)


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
