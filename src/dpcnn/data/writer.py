"""Predictions beside the input's columns, as CSV, TSV, JSON Lines, Parquet or xlsx."""

import csv
import datetime
import math
import os
import pickle
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import orjson

from dpcnn.data.columns import as_list, is_missing
from dpcnn.data.reader import Chunk
from dpcnn.data.roles import NUMBER
from dpcnn.data.source import Block
from dpcnn.errors import DPCNNError
from dpcnn.files import check_writable, replacing, scratch_folder

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_FORMULA_STARTS = frozenset("=+-@\t\r")
# At most 15 digits: a spreadsheet would round a longer id.
_EXACT_NUMBER = re.compile(r"(?:-?(?=[0-9.]{1,15}$)(?:0|[1-9][0-9]*)(?:\.[0-9]+)?)?")


def write_rows(path: str | os.PathLike[str], batches: Iterable[tuple[Chunk, dict[str, list[Any]]]]) -> None:
    """Write the rows of each chunk, followed by their new columns, in the format that the extension names."""
    write = _WRITERS.get(Path(path).suffix.lower())
    if write is None:
        raise DPCNNError(f"Cannot tell what format to write {path} in. End its name with {', '.join(_WRITERS)}.")
    check_writable(path)
    with replacing(path) as draft, tempfile.TemporaryFile(dir=draft.parent) as file:
        try:
            write(draft, _Spool(file, batches))
        except (UnicodeEncodeError, orjson.JSONEncodeError) as error:
            raise DPCNNError(f"Cannot write {path}: {error}. Mend that value in the input.") from error


class _Spool:
    """Holds the rows on disk until all have been seen, as only then are the columns and their types known.

    It reads its input when first asked, so a missing library is reported before the work and not after it.
    """

    def __init__(self, file: IO[bytes], batches: Iterable[tuple[Chunk, dict[str, list[Any]]]]) -> None:
        self._file = file
        self._batches = batches
        self._count = 0
        self._kept: dict[str, bool] = {}  # the input's columns, and whether each holds only numbers saved as text
        self._added: dict[str, str] = {}  # our columns, and the names that they get

    def fill(self, find_numbers: bool) -> list[str]:
        """Take in every batch, and return the names of the columns."""
        for chunk, added in self._batches:
            columns = chunk.columns or {"text": chunk.texts}
            for name, column in columns.items():
                numeric = find_numbers and name in chunk.untyped and self._kept.get(name, True)
                self._kept[name] = numeric and _all_numbers(column)
            self._added |= {name: name for name in added}
            pickle.dump((len(chunk.texts), columns, added), self._file)
            self._count += 1
        taken = {name.casefold() for name in self._kept}
        for name in self._added:
            while self._added[name].casefold() in taken:
                self._added[name] = f"predicted_{self._added[name]}"
        return [*self._kept, *self._added.values()]

    def __iter__(self) -> Iterator[Block]:
        self._file.seek(0)
        for _ in range(self._count):
            rows, columns, added = pickle.load(self._file)
            block = {name: columns.get(name, [None] * rows) for name in self._kept}
            for name in filter(self._kept.get, self._kept):
                block[name] = [(float(cell) if "." in cell else int(cell)) if cell else None for cell in block[name]]
            yield block | {new_name: added.get(name, [None] * rows) for name, new_name in self._added.items()}


def _all_numbers(column: list[Any]) -> bool:
    return set(map(type, column)) == {str} and all(map(_EXACT_NUMBER.fullmatch, set(column)))


def _json(value: Any, option: int = 0) -> bytes:
    return orjson.dumps(value, default=str, option=option | orjson.OPT_SERIALIZE_NUMPY)


def _flat(value: Any) -> str | None:
    """Return any value as the text of one cell."""
    if is_missing(value):
        return None
    return _json(value).decode() if isinstance(value, list | tuple | dict) else str(value)


def _write_csv(path: Path, spool: _Spool) -> None:
    names = spool.fill(find_numbers=False)
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel knows UTF-8 by its byte-order mark
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerows([_harmless(names)] if names else [])
        for block in spool:
            writer.writerows(zip(*(_harmless(as_list(column)) for column in block.values()), strict=True))


def _harmless(column: list[Any]) -> list[Any]:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    kinds = set(map(type, column))
    if kinds <= {int, float} and math.isfinite(sum(column)):
        return column
    texts = column if kinds == {str} else list(map(_flat, column))
    return [
        f"'{text}" if text and text.lstrip(" \n")[:1] in _FORMULA_STARTS and not NUMBER.fullmatch(text) else text
        for text in texts
    ]


def _write_json_lines(path: Path, spool: _Spool) -> None:
    names = spool.fill(find_numbers=True)
    with path.open("wb") as file:
        for block in spool:
            rows = zip(*map(as_list, block.values()), strict=True)
            file.writelines([_json(dict(zip(names, row, strict=True)), orjson.OPT_APPEND_NEWLINE) for row in rows])


def _write_parquet(path: Path, spool: _Spool) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    def as_array(column: Any, kind: Any = None) -> Any:
        return column if isinstance(column, pa.Array) else pa.array(column, kind)

    fields = {name: pa.field(name, pa.null()) for name in spool.fill(find_numbers=True)}
    mixed: set[str] = set()  # columns that no one type holds are written as text
    for block in spool:
        for name in block.keys() - mixed:
            try:
                schemas = [pa.schema([fields[name]]), pa.schema([(name, as_array(block[name]).type)])]
                fields[name] = pa.unify_schemas(schemas, promote_options="permissive").field(0)
            except (pa.ArrowException, OverflowError):
                fields[name] = pa.field(name, pa.string())
                mixed.add(name)
    schema = pa.schema(fields.values())
    try:
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for block in spool:
                block |= {name: list(map(_flat, block[name])) for name in mixed}
                arrays = [as_array(block[field.name], field.type) for field in schema]
                writer.write_table(pa.Table.from_arrays(arrays, schema=schema))
    except pa.ArrowException as error:
        raise DPCNNError(f"Parquet cannot hold these columns ({error}). Write .jsonl instead.") from error


def _write_sheet(path: Path, spool: _Spool) -> None:
    import xlsxwriter

    names = spool.fill(find_numbers=True)
    options = {"constant_memory": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    try:
        with (
            scratch_folder(path.parent) as scratch,
            xlsxwriter.Workbook(path, options | {"use_zip64": True, "tmpdir": scratch}) as book,
        ):
            sheet = book.add_worksheet("predictions")
            sheet.freeze_panes(1, 0)
            _write_sheet_row(sheet, 0, names)
            rows = (row for block in spool for row in zip(*map(as_list, block.values()), strict=True))
            for index, row in enumerate(rows, 1):
                _write_sheet_row(sheet, index, row)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error  # the OSError, which `replacing` explains


def _write_sheet_row(sheet: Any, row: int, values: Iterable[Any]) -> None:
    for column, value in enumerate(values):
        if isinstance(value, datetime.date) or (isinstance(value, int | float) and abs(value) < 1e15):
            refused = sheet.write(row, column, value)
        else:  # `write` would make formulas and links of some texts
            text = _flat(value)
            refused = sheet.write_string(row, column, text) if text else 0
        if refused:
            raise DPCNNError(
                f"Row {row:,} does not fit in xlsx, which holds {_SHEET_ROWS:,} rows, {_SHEET_COLUMNS:,} columns and "
                f"{_CELL_CHARACTERS:,} characters in a cell. Write .csv, .jsonl or .parquet instead."
            )


_WRITERS: dict[str, Callable[[Path, _Spool], None]] = {
    ".csv": _write_csv,
    ".tsv": _write_csv,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
    ".xlsx": _write_sheet,
}
