"""Spreadsheets: xlsx, xls and ods."""

import logging
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from dpcnn.data.formats.extent import check_extent
from dpcnn.data.formats.grid import Grid
from dpcnn.data.formats.header import TITLE_ROWS
from dpcnn.data.names import roles_named
from dpcnn.data.source import Source
from dpcnn.data.table import SAMPLE_ROWS, Block, ErrorCell, Origin, Table, rows_at_once
from dpcnn.errors import DPCNNError

log = logging.getLogger("dpcnn")

_LOST = (
    "Only the values of {} are kept: not its formulas, colours or number formats, such as leading zeros. "
    "An error such as #N/A becomes text, and a date before 1900 cannot be read."
)


def read(stream: IO[bytes], source: Source) -> Table:
    import python_calamine as calamine

    check_extent(stream, source)
    try:
        sheet = _choose_sheet(calamine.CalamineWorkbook.from_filelike(stream), source)
    except calamine.CalamineError as error:
        raise DPCNNError(f"{source} is not a readable spreadsheet ({error}). Save it again as xlsx.") from error
    if sheet is None:
        return Table.of(iter([]))
    width = sheet.end[1] + 1
    step = rows_at_once(width)
    grid = Grid(list(islice(_rows(sheet), max(min(step, SAMPLE_ROWS), TITLE_ROWS))), width, source)

    def blocks() -> Iterator[Block]:
        rows = islice(_rows(sheet), grid.rows_above, None)
        while cells := [cell for row in islice(rows, step) for cell in row]:
            yield grid.block(cells)

    origin = Origin(headers=grid.headers, lost=_LOST.format(source))
    return Table(grid.sample, lambda needed: grid.checked(blocks()), origin, rows_above=grid.rows_above)


def _choose_sheet(book: Any, source: Source) -> Any:
    """Return the visible sheet whose header names the texts and labels; among equals, the longest."""
    import python_calamine as calamine

    ranks, sheet = {}, None
    for about in book.sheets_metadata:
        if about.visible == calamine.SheetVisibleEnum.Visible:
            sheet = None  # one at a time in memory
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            if sheet.end is not None:
                named = max(roles_named(row, source) for row in sheet.to_python(nrows=TITLE_ROWS))
                ranks[about.name] = (named, sheet.height)
    if sheet is None or not ranks:
        return None
    name = max(ranks, key=ranks.__getitem__)
    if len(ranks) > 1:
        log.info("Reading only sheet %r of %s, which has the sheets %s.", name, source, ", ".join(map(repr, ranks)))
    return sheet if sheet.name == name else book.get_sheet_by_name(name, load_merged_cells=False)


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Yield the rows from the first that holds anything. They start at column A, so that numbers match letters."""
    top, left = sheet.start
    for row in islice(sheet.iter_rows(preserve_errors=True, empty_as_none=True), top, None):
        yield [None] * left + [cell if cell is None or type(cell) is str else _value(cell) for cell in row]


def _value(cell: Any) -> Any:
    if isinstance(cell, float):  # a spreadsheet keeps every number as one
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    return ErrorCell(cell.value) if type(cell).__name__ == "CellError" else cell
