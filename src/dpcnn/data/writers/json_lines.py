"""JSON Lines. A line that was read from JSON Lines stays as it was, with the new fields before its last brace."""

from typing import IO, Any

from dpcnn.data.records import Records
from dpcnn.data.table import Block, cells
from dpcnn.data.writers.cells import json_text, number_texts
from dpcnn.data.writers.spool import Spool


def write(file: IO[bytes], spool: Spool) -> None:
    spool.fill(holds=lambda spellings: bool(spellings))
    for rows, columns, added in spool.parts():
        if isinstance(columns, Records):
            openings, fields = _openings(columns, more=bool(added)), added
        else:
            openings, fields = ["{"] * rows, {**columns, **added}
        file.write(_lines(openings, fields).encode())


def _openings(records: Records, more: bool) -> list[str]:
    """Return each row's JSON without its last brace, and with a comma if `more` follows."""
    openings = [line.rstrip()[:-1] for line in records.lines or map(json_text, records.rows)]
    return [opening + "," if '"' in opening else opening for opening in openings] if more else openings


def _lines(openings: list[str], fields: Block) -> str:
    """Lay the pieces of all the lines into one list, a column at a time, so that no Python runs for each row."""
    stride = 2 * len(fields) + 2
    pieces = ["}\n"] * (stride * len(openings))
    pieces[0::stride] = openings
    for index, (name, column) in enumerate(fields.items()):
        pieces[2 * index + 1 :: stride] = [("," if index else "") + json_text(name) + ":"] * len(openings)
        pieces[2 * index + 2 :: stride] = _values(cells(column))
    return "".join(pieces)


def _values(column: list[Any]) -> list[str]:
    kinds = set(map(type, column))
    if numbers := number_texts(column, kinds):
        return numbers
    if kinds <= {str, type(None)}:  # labels repeat
        texts = {value: json_text(value) for value in set(column)}
        return list(map(texts.__getitem__, column))
    return list(map(json_text, column))
