"""Where the header of a CSV file or a sheet is, if it has one."""

import logging
from collections.abc import Sequence
from typing import Any

from dpcnn.data.roles import LABEL_NAMES, NUMBER, TEXT_NAMES, folded
from dpcnn.data.source import Source

log = logging.getLogger("dpcnn")

Row = Sequence[Any]
SAMPLE_ROWS = 2000
TITLE_ROWS = 30


def filled(row: Row) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in row)


def roles_named(row: Row, source: Source) -> int:
    """Count how many of the two roles, text and label, the cells of a row name."""
    cells = {folded(cell) for cell in row if len(str(cell)) < 500}
    return sum(
        bool(cells & set().union(*ranks, (folded(name) for name in flags if not name.isdecimal())) - {""})
        for ranks, flags in ((TEXT_NAMES, source.text), (LABEL_NAMES, source.label))
    )


def find_header(rows: Sequence[Row], source: Source, expected: bool = True) -> int | None:
    """Return the header's index among the first rows, or None. `expected` settles a row that could be either."""
    top = list(enumerate(rows[:TITLE_ROWS]))
    for index, row in top:
        if roles_named(row, source) == 2:
            return index
    # What lies above the first row that is about as full as the data is a title.
    counts = sorted(count for count in map(filled, rows) if count) or [1]
    usual = counts[len(counts) // 2]
    for index, row in top:
        if filled(row) >= max(min(usual, 2), usual - 1) or (roles_named(row, source) and len(row) >= usual):
            return index if _is_header(row, rows[index + 1 :], source, expected) else None
    return None


def _is_header(row: Row, below: Sequence[Row], source: Source, expected: bool) -> bool:
    cells = [str(cell).strip() for cell in row]
    if [cell for cell in cells if cell] == [str(number) for number in range(filled(row))] and filled(row) > 1:
        return True  # pandas' names for unnamed columns
    columns = [
        {str(other[index]).strip() for other in below if index < len(other) and other != row} - {""}
        for index in range(len(row))
    ]
    recurs = any(cell in column for cell, column in zip(cells, columns, strict=True))
    if roles_named(row, source) and (len(row) == 1 or not recurs):
        return True
    if recurs or any(NUMBER.fullmatch(cell) for cell in cells):
        return False
    above_numbers = any(
        cell and column and all(map(NUMBER.fullmatch, column)) for cell, column in zip(cells, columns, strict=True)
    )
    name_like = all(len(cell.encode()) <= 30 and len(cell.split()) <= 3 for cell in cells)
    return above_numbers + name_like + expected >= 2  # no one sign is enough alone


def column_names(rows: Sequence[Row], header: int | None, width: int, source: Source) -> list[str]:
    """Return distinct names for the columns; with no header, their numbers from 1."""
    if header is None:
        log.info("%s has no header, so its columns are numbered from 1.", source)
        return [str(number + 1) for number in range(width)]
    if titles := sum(map(bool, map(filled, rows[:header]))):
        log.info("Skipping %d title row(s) above the header of %s.", titles, source)
    if not roles_named(rows[header], source):
        log.info("Taking %.100s as the header of %s. If it is data, add a header above it.", rows[header], source)
    names: list[str] = []
    for cell in rows[header]:
        name = str(cell).strip()
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names
