"""Plain text: one text on each line."""

import re
from collections.abc import Iterator

from dpcnn.data.decoding import split_lines
from dpcnn.data.source import Source, quoted
from dpcnn.data.table import Table
from dpcnn.data.values import repeats
from dpcnn.errors import DPCNNError

_MARKS = re.compile(r"[^\w\s]+")


def read(head: str, passages: Iterator[str], source: Source, labelled: bool) -> Table:
    if labelled:
        example = f", such as --delimiter {quoted(mark)}" if (mark := _likely_delimiter(head)) else ""
        raise DPCNNError(
            f"{source} has one text per line, so no labels. Labelled data is a table (CSV, TSV, JSON Lines, Parquet, "
            "xlsx), lines that start with __label__NAME, or a folder per class. If a mark separates each text from its "
            f"label, name it{example or ' as the delimiter'}."
        )
    return Table.of(({"text": split_lines(passage)} for passage in passages), text=["text"], has_columns=False)


def _likely_delimiter(head: str) -> str | None:
    """Return a mark that every line has once, with values that repeat on one side of it. It is only suggested."""
    lines = [line for line in split_lines(head[:100_000])[:200] if line.strip()]
    runs = _MARKS.findall(lines[0])[:100] if lines else []
    for mark in sorted({run[start:] for run in runs for start in range(min(len(run), 10))}, key=lambda m: (len(m), m)):
        sides = [line.split(mark) for line in lines]
        if set(map(len, sides)) == {2} and any(repeats(list(side)) and all(side) for side in zip(*sides, strict=True)):
            return mark
    return None
