"""xlsx, in which no text is ever a formula or a link."""

import datetime
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from dpcnn.data.table import cells
from dpcnn.data.writers.cells import as_number, cell_text
from dpcnn.data.writers.spool import POINT_ZERO, Spool
from dpcnn.errors import DPCNNError
from dpcnn.files import scratch_folder

_ROWS, _COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def write(file: IO[bytes], spool: Spool, folder: Path) -> None:
    """The library's temporary files go into `folder`, and are removed however this ends."""
    import xlsxwriter

    spool.fill(holds=lambda spellings: POINT_ZERO not in spellings)
    with scratch_folder(folder) as scratch:
        draft = Path(scratch, "book.xlsx")  # the library seeks, which a compressed stream cannot
        book = xlsxwriter.Workbook(draft, {"constant_memory": True, "use_zip64": True, "tmpdir": scratch})
        formats = {kind: book.add_format({"num_format": code}) for kind, code in _TIME_FORMATS.items()}
        sheet = book.add_worksheet("predictions")
        sheet.freeze_panes(1, 0)
        _write_row(sheet, 0, spool.headers, formats)
        rows = (row for block in spool.blocks() for row in zip(*map(cells, block.values()), strict=True))
        for index, row in enumerate(rows, 1):
            _write_row(sheet, index, row, formats)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from error  # the OSError, which `replacing` explains
        with draft.open("rb") as whole:
            shutil.copyfileobj(whole, file)


def _write_row(sheet: Any, row: int, values: Iterable[Any], formats: dict[Any, Any]) -> None:
    for column, value in enumerate(map(as_number, values)):
        if type(value) in formats and _fits(value):
            refused = sheet.write_datetime(row, column, value, formats[type(value)])
        elif isinstance(value, int | float) and abs(value) < 1e15:  # more digits would be rounded
            refused = sheet.write(row, column, value)
        else:  # `write` would make formulas and links of some texts
            text = cell_text(value)
            refused = sheet.write_string(row, column, text) if text else 0
        if refused:
            raise DPCNNError(
                f"Row {row:,} does not fit in xlsx, which holds {_ROWS:,} rows, {_COLUMNS:,} columns and "
                f"{_CELL_CHARACTERS:,} characters in a cell. Write .csv, .jsonl or .parquet instead."
            )


def _fits(time: Any) -> bool:
    """Excel has no time zones, and no days before 1900."""
    return getattr(time, "tzinfo", None) is None and getattr(time, "year", 1900) >= 1900
