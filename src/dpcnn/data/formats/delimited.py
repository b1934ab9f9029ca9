"""CSV, TSV and any other delimiter, including the header-less files of the paper and of the tutorial."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from dpcnn.data import decoding
from dpcnn.data.formats.delimiters import SEPARATOR_LINE, SUFFIXES, sample_rows, usual_width
from dpcnn.data.formats.grid import Grid
from dpcnn.data.formats.quoting import Lines, csv, row_reader
from dpcnn.data.source import NONE, Source, check_width
from dpcnn.data.streams import open_bytes
from dpcnn.data.table import SAMPLE_ROWS, Block, Origin, Table, rows_at_once
from dpcnn.data.values import FEW_ROWS, filled, is_number, repeats
from dpcnn.errors import DPCNNError

_PAPER_ROW = re.compile(r'"\d+","')


def read(head: str, passages: Iterator[str], delimiter: str, suffix: str, source: Source, labelled: bool) -> Table:
    """Open a table whose text is `passages`, the first of which is `head`."""
    declared = SEPARATOR_LINE.match(head)
    head = head[declared.end() :] if declared else head
    first = head.partition("\n")[0]
    spaced = delimiter != "\t" and 0 < first.count(delimiter) == first.count(delimiter + " ")  # "text, label"
    rows = sample_rows(head, delimiter, source, SAMPLE_ROWS, spaced)
    rows = rows[: rows_at_once(max(map(len, rows), default=1))]
    lines = Lines(passages, delimiter, source)
    stop = source if delimiter == "\t" and not source.delimiter else None
    reader = row_reader(lines, delimiter, spaced, stop)
    expected = suffix != ".txt" and delimiter != NONE and (suffix in SUFFIXES or delimiter != "\t")
    if declared:
        next(iter(reader))
    grid = Grid(rows, usual_width(rows)[0], source, expected)

    def blocks(needed: list[str]) -> Iterator[Block]:
        fewest = 1 + max((grid.names.index(name) for name in needed), default=0)
        return grid.checked(_blocks(reader, lines, grid, fewest, source))

    if not rows:
        next(blocks([]), None)  # a fault in the very first row explains more than "no such column"
    table = Table(
        grid.sample, blocks, Origin(frozenset(grid.names), grid.headers, complete=True), rows_above=grid.rows_above
    )
    if grid.rows_above:
        return table
    if _is_the_papers(head, grid.sample):
        return replace(table, text=grid.names[1:], label=grid.names[:1], escaped_line_breaks=delimiter == ",")
    if labelled and delimiter == "\t" and len(grid.names) == 2:
        return replace(table, class_names=_class_names(source))
    return table


def _blocks(reader: Any, lines: Lines, grid: Grid, fewest: int, source: Source) -> Iterator[Block]:
    """Yield about a passage's rows at a time. A row may leave out its last cells, but not the first `fewest`."""
    width = len(grid.names)
    cells: list[str] = []  # one flat list, because a list per row keeps the garbage collector busy
    full = rows_at_once(width) * width
    line, passage = reader.line_num, 1
    rows = iter(reader)
    try:
        for _ in islice(rows, grid.rows_above):
            line = reader.line_num
        for row in rows:
            cells += row if len(row) == width else _fitted(row, width, fewest, f"Line {line + 1} of {source}")
            line = reader.line_num
            if lines.begun > passage or len(cells) == full:
                yield grid.block(cells)
                cells, passage = [], lines.begun
    except csv.Error as error:
        raise DPCNNError(
            f"The row that starts on line {line + 1} of {source} is malformed ({error}). "
            'Close its quote, and write a quote inside a quoted text as "".'
        ) from error
    if cells:
        yield grid.block(cells)


def _fitted(row: list[str], width: int, fewest: int, place: str) -> list[str]:
    check_width(len(row), place)
    if filled(row[width:]) or (len(row) < fewest and filled(row)):
        raise DPCNNError(
            f"{place} has {len(row)} cell(s) where {width} are expected. "
            "Add what is missing, or put a text that holds the delimiter or a line break in double quotes."
        )
    return (row + [""] * width)[:width]


def _is_the_papers(head: str, sample: Block) -> bool:
    """The paper's data sets have a class number, then one to three texts, and quote every cell."""
    classes, *texts = map(filled, sample.values())
    if not 1 <= len(texts) <= 3 or sum(map(is_number, classes)) <= 0.9 * len(classes):
        return False
    if _PAPER_ROW.match(head):
        return repeats(classes) or (len(classes) < FEW_ROWS and not repeats(texts[-1]))  # else those are ids
    return repeats(classes) and not any(map(repeats, texts))


def _class_names(source: Source) -> list[str] | None:
    """The tutorial's class.txt names the labels 0, 1, ..."""
    path = Path(source.paths[0]).with_name("class.txt")
    if source.paths == ("-",) or not path.is_file():
        return None
    listing = Source(str(path), encoding=source.encoding)
    with open_bytes(listing) as (stream, _):
        content = stream.read()
    text = "".join(decoding.decode([content], decoding.choose_encoding(content, listing), listing))
    return [line.strip() for line in decoding.split_lines(text.rstrip() + "\n")]
