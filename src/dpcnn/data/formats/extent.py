"""Refuse a spreadsheet that is too large, before the library that reads it takes memory for every cell.

One stray cell far from the rest makes a file of 5 KB a sheet of millions of cells. The size that a file states may be
missing or wrong, so its cells' addresses are scanned. An xls file cannot exceed the limit.
"""

import re
import zipfile
from collections.abc import Iterator
from typing import IO

from dpcnn.data.source import MAX_SHEET_CELLS, MAX_WHOLE_BYTES, Source, check_width, too_large
from dpcnn.data.streams import pieces
from dpcnn.errors import DPCNNError

_XLSX_CELL = re.compile(rb"""r=["']([A-Z]{1,7})([0-9]{1,10})["'][^>]*+(?<!/)>""")  # an empty one ends with "/>"
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)(\s[^>]*)?>")
_ODS_REPEATS = re.compile(rb"""-repeated=["']([0-9]{1,10})""")


def check_extent(stream: IO[bytes], source: Source) -> None:
    if zipfile.is_zipfile(stream):
        try:
            with zipfile.ZipFile(stream) as archive:
                _check_parts(archive, source)
        except RuntimeError as error:  # a password, or a compression method that Python lacks
            raise DPCNNError(f"{source} is not a readable spreadsheet ({error}). Save it again as xlsx.") from error
    stream.seek(0)


def _check_parts(archive: zipfile.ZipFile, source: Source) -> None:
    parts = [part for part in archive.infolist() if part.filename.lower().endswith((".xml", ".bin"))]
    if sum(part.file_size for part in parts) > MAX_WHOLE_BYTES:
        raise too_large(source)
    for part in parts:
        if "worksheets/" in part.filename.lower() or part.filename == "content.xml":
            extents = _ods_extents if part.filename == "content.xml" else _xlsx_extents
            with archive.open(part) as xml:
                for rows, columns in extents(_whole_tags(xml)):
                    check_width(columns, source)
                    if rows * columns > MAX_SHEET_CELLS:
                        raise DPCNNError(
                            f"A sheet of {source} reaches to row {rows:,} and column {columns:,}, which is over the "
                            f"limit of {MAX_SHEET_CELLS:,} cells. If a stray cell lies there (Ctrl+End finds it), "
                            "delete it. Otherwise save the sheet as CSV."
                        )


def _whole_tags(xml: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces(xml.read(1), xml):
        whole, bracket, unfinished = piece.rpartition(b">")
        yield rest + whole + bracket
        rest = unfinished if bracket else (rest + unfinished)[-1000:]


def _xlsx_extents(xml: Iterator[bytes]) -> Iterator[tuple[int, int]]:
    rows = columns = 0
    for piece in xml:
        if addresses := _XLSX_CELL.findall(piece):
            letters, numbers = map(set, zip(*addresses, strict=True))
            rows = max(rows, *map(int, numbers))
            columns = max(columns, *map(_column_number, letters))
            yield rows, columns


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _ods_extents(xml: Iterator[bytes]) -> Iterator[tuple[int, int]]:
    """Cells have no addresses here; each row and cell says how often it is repeated."""
    row = column = widest = 0
    for piece in xml:
        for tag, attributes in _ODS_TAG.findall(piece):
            repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
            if tag == b"table":
                row = widest = 0
            elif tag == b"table-row":
                row, column = row + repeats, 0
            else:
                column += repeats
                if b"value-type" in attributes:
                    widest = max(widest, column)
                    yield row, widest
