"""Parquet files and spreadsheets."""

import logging
from collections.abc import Iterator
from typing import IO, Any

from dpcnn.data.header import SAMPLE_ROWS, TITLE_ROWS, column_names, filled, find_header, roles_named
from dpcnn.data.roles import choose_columns
from dpcnn.data.source import CHUNK_CHARACTERS, CHUNK_ROWS, Block, Source, Table
from dpcnn.errors import DPCNNError

log = logging.getLogger("dpcnn")


def read_parquet(stream: IO[bytes], source: Source, labelled: bool) -> Table:
    import pyarrow
    import pyarrow.parquet

    def blocks() -> Iterator[Block]:
        try:
            file = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            size = sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))
            rows = min(CHUNK_ROWS, 1 + CHUNK_CHARACTERS * file.metadata.num_rows // max(size, 1))
            for batch in file.iter_batches(rows, use_threads=False):
                yield dict(zip(batch.schema.names, batch.columns, strict=True))
        except pyarrow.ArrowException as error:
            raise DPCNNError(f"{source} is not a whole Parquet file ({error}). Export it again.") from error

    sample = next(blocks(), None)
    if sample is None:
        return Table(iter([]), [], [])
    return Table(blocks(), *choose_columns(sample, source, labelled), typed=True)


def read_sheet(stream: IO[bytes], source: Source, labelled: bool) -> Table:
    """Open the visible sheet whose header names the texts and labels; among equals, the longest."""
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(stream)
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in visible}
    except calamine.CalamineError as error:
        raise DPCNNError(f"{source} is not a readable spreadsheet ({error}). Save it again as xlsx.") from error
    sheets = {name: rows for name, rows in sheets.items() if any(map(filled, rows))}
    if not sheets:
        return Table(iter([]), [], [])
    name = max(sheets, key=lambda name: (_names_roles(sheets[name], source), len(sheets[name])))
    if len(sheets) > 1:
        log.info("Reading only sheet %r of %s, which has the sheets %s.", name, source, ", ".join(map(repr, sheets)))
    rows = [list(map(_cell, row)) for row in sheets[name]]
    header = find_header(rows[:SAMPLE_ROWS], source)
    names = column_names(rows, header, len(rows[0]), source)
    blocks = [
        {
            name: [None if row[index] == "" else row[index] for row in rows[start : start + CHUNK_ROWS]]
            for index, name in enumerate(names)
        }
        for start in range(0 if header is None else header + 1, len(rows), CHUNK_ROWS)
    ]
    if not blocks:
        return Table(iter([]), [], [])
    return Table(iter(blocks), *choose_columns(blocks[0], source, labelled), typed=True)


def _names_roles(rows: list[list[Any]], source: Source) -> int:
    return max(roles_named(row, source) for row in rows[:TITLE_ROWS])


def _cell(value: Any) -> Any:
    """A spreadsheet keeps every number as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
