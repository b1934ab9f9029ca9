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
    """Return a mark that splits every line alike, with values that repeat in some column. It is only suggested."""
    lines = [line for line in split_lines(head[:100_000])[:200] if line.strip()]
    runs = _MARKS.findall(lines[0])[:100] if lines else []
    for mark in dict.fromkeys([*(run[-1] for run in runs), *runs]):
        rows = [line.split(mark) for line in lines]
        if len(set(map(len, rows))) == 1 and all(map(all, rows)) and any(map(repeats, zip(*rows, strict=True))):
            return mark
    return None
