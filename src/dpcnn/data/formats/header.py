"""Which row is the header. No row that may be data is ever taken for it, or for a title above it."""

from typing import Any

from dpcnn.data.names import roles_named
from dpcnn.data.source import Source
from dpcnn.data.values import FEW_ROWS, filled, is_closed, is_number, is_ruler
from dpcnn.errors import DPCNNError
from dpcnn.shortening import some

Row = list[Any]
TITLE_ROWS = 30  # how far down a header may be


def find_header(rows: list[Row], source: Source, expected: bool) -> int | None:
    """Return the header's index among the first rows, or None. `expected` says that the format usually has one."""
    rows = [[] if is_ruler(row) else row for row in rows]
    first = _first_full_row(rows, source)
    if source.header is False or first is None:
        return None
    row, below = rows[first], [other for other in rows[first + 1 :] if other != rows[first]]
    if roles_named(row, source, ranks=1) or (roles_named(row, source) and not _recurs(row, below)):
        return first
    if (named := _named_below_titles(rows, first, source)) is not None:
        return named
    return first if source.header or _is_header(row, below, source, expected) else None


def _first_full_row(rows: list[Row], source: Source) -> int | None:
    """Return the first row that is about as full as most, or that names the columns."""
    counts = [len(filled(row)) for row in rows]
    usual = sorted(filter(None, counts))[sum(map(bool, counts)) // 2] if any(counts) else 1
    for index, (row, count) in enumerate(zip(rows[:TITLE_ROWS], counts, strict=False)):
        if count >= max(min(usual, 2), usual - 1) or (count > 1 and roles_named(row, source)):
            return index
        if len(row) >= usual and roles_named(row, source, ranks=1):  # such as pandas' ",text"
            return index
    return None


def _named_below_titles(rows: list[Row], first: int, source: Source) -> int | None:
    """Return a later row that names the columns, if the full rows above it are unlike those below."""
    for index in range(first + 1, min(len(rows), TITLE_ROWS)):
        row, below = rows[index], rows[index + 1 :]
        set_apart, named = not filled(rows[index - 1]), roles_named(row, source)
        if named < (1 if set_apart else 2) or _recurs(row, [other for other in below if other != row]):
            continue
        declared = roles_named(row, source, ranks=1) > 0
        if any(_recurs(rows[above], rows[above + 1 :]) for above in range(first, index)):
            if declared and named == 2:
                raise DPCNNError(
                    f"Row {index + 1} of {source}, {_shown(row)}, looks like the header, but the rows above it look "
                    "like data. Move it to the top, or pass --no-header to read it as data too."
                )
        elif declared or any(map(is_closed, _columns(row, below))):
            return index
    return None


def _is_header(row: Row, below: list[Row], source: Source, expected: bool) -> bool:
    """Judge a first row that has none of the usual names. A header's cells are short, and unlike those below them."""
    cells = [str(cell).strip() for cell in filled(row)]
    columns = [column for cell, column in zip(row, _columns(row, below), strict=True) if filled([cell])]
    numeric = [bool(column) and all(map(is_number, column)) for column in columns]
    is_count = cells == [str(number) for number in range(len(cells))]  # as pandas names columns
    if is_count and below and not all(numeric):
        return True
    if _recurs(row, below):
        return False
    short = all(map(_is_short, cells))
    above_numbers = any(numbers and not is_number(cell) for cell, numbers in zip(cells, numeric, strict=True))
    stands_out = above_numbers or any(map(is_closed, columns))
    if any(map(is_number, cells)) or not (expected or above_numbers):
        doubtful = short and stands_out  # such as years that name columns
    else:
        unlike = stands_out or any(map(_is_prose, columns))
        # In a few rows, a phrase with a label of its own is as likely as a header.
        convincing = above_numbers or not 0 < len(below) < FEW_ROWS or all(map(_is_word, cells))
        if len(cells) > 1 and short and unlike and convincing:
            return True
        doubtful = expected and (short or stands_out)
    if doubtful:
        raise DPCNNError(
            f"Cannot tell whether the first row of {source}, {_shown(row)}, names its columns or is data. "
            "Pass --header if it names them, or --no-header if it is data."
        )
    return False


def _recurs(row: Row, below: list[Row]) -> bool:
    """Labels recur in their column; names and titles do not."""
    columns = _columns(row, below)
    return any(filled([cell]) and str(cell).strip() in column for cell, column in zip(row, columns, strict=True))


def _columns(row: Row, below: list[Row]) -> list[list[str]]:
    columns = (filled(other[index] for other in below if index < len(other)) for index in range(len(row)))
    return [[str(cell).strip() for cell in column] for column in columns]


def _is_short(cell: str) -> bool:
    """As short as a column's name: three words, or ten Chinese characters."""
    return len(cell.split()) <= 3 and len(cell.encode(errors="replace")) <= 30


def _is_word(cell: str) -> bool:
    return " " not in cell and (cell.isascii() or len(cell.encode(errors="replace")) <= 15)


def _is_prose(column: list[str]) -> bool:
    return 2 * sum(map(_is_short, column)) <= len(column)


def _shown(row: Row) -> str:
    return some([str(cell) for cell in filled(row)])
