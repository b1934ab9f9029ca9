"""CSV and TSV that a spreadsheet opens safely."""

import codecs
import re
from typing import IO, Any

from dpcnn.data.table import cells
from dpcnn.data.values import NUMBER
from dpcnn.data.writers.cells import cell_text, number_texts
from dpcnn.data.writers.spool import Spool

_FORMULA = re.compile(r"[ \n]*[=+\-@\t\r]")
_ANY_FORMULA = re.compile("\0" + _FORMULA.pattern)


def write(file: IO[bytes], spool: Spool, delimiter: str) -> None:
    spool.fill()
    file.write(codecs.BOM_UTF8)  # by which Excel knows UTF-8
    if spool.names:
        file.write((delimiter.join(_written(spool.headers, delimiter)) + "\r\n").encode())
    for block in spool.blocks():
        columns = [_written(cells(column), delimiter) for column in block.values()]
        file.write("\r\n".join([*map(delimiter.join, zip(*columns, strict=True)), ""]).encode())


def _written(column: list[Any], delimiter: str) -> list[str]:
    """Return a column's cells, guarded and quoted. Most columns need neither, which one search of the whole shows."""
    kinds = set(map(type, column))
    if kinds == {type(None)}:
        return [""] * len(column)
    if numbers := number_texts(column, kinds):
        return numbers
    if kinds != {str}:
        column = ["" if value is None else cell_text(value) or "" for value in column]
    whole = "\0" + "\0".join(column)
    if _ANY_FORMULA.search(whole):
        column = [f"'{text}" if _FORMULA.match(text) and not NUMBER.fullmatch(text) else text for text in column]
    if any(mark in whole for mark in (delimiter, '"', "\n", "\r")):
        column = [
            '"' + text.replace('"', '""') + '"'
            if delimiter in text or '"' in text or "\n" in text or "\r" in text
            else text
            for text in column
        ]
    return column
