"""What the label cells of a file mean."""

import ast
import logging
import re
import unicodedata
from typing import Any

from dpcnn.data.columns import as_list, is_missing
from dpcnn.data.labels import PLAIN_NUMBER, as_number
from dpcnn.data.roles import NUMBER
from dpcnn.data.source import Block, Source, Table
from dpcnn.errors import DPCNNError

log = logging.getLogger("dpcnn")

_ITEM = re.compile(r"""'[^'\\\n]*'|"(?:[^"\\\n]|\\u[0-9a-fA-F]{4}|\\["\\])*"|-?(?:0|[1-9][0-9]{0,17})""")
_WRITTEN_LIST = re.compile(rf"\[(?:\s*(?>{_ITEM.pattern})\s*+,?)*+\s*\]")
_MARKS = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}


def row_labels(block: Block, names: list[str], source: Source) -> list[Any]:
    """Return for each row its label, its list of labels, or None."""
    columns = [as_list(block[name]) for name in names]
    if len(names) > 1:
        return [_marked(row, names, source) for row in zip(*columns, strict=True)]
    (cells,) = columns
    if set(map(type, cells)) <= {str, int, type(None)}:  # few distinct values, so each is worked out once
        meanings = {cell: _label(cell, source.label_separator) for cell in set(cells)}
        return list(map(meanings.__getitem__, cells))
    return [_label(cell, source.label_separator) for cell in cells]


def _label(cell: Any, separator: str | None) -> Any:
    if isinstance(cell, list):
        return [label for item in cell if (label := _label(item, None)) is not None]
    if is_missing(cell):
        return None
    if isinstance(cell, int | float | dict):
        return [cell] if separator else cell
    text = str(cell).strip()  # dates and decimals too
    if _WRITTEN_LIST.fullmatch(text):  # how pandas saves a list in a CSV file
        return [ast.literal_eval(item) for item in _ITEM.findall(text)]
    if separator and text:
        return _label(text.split(separator), None)
    return text or None


def _marked(row: tuple[Any, ...], names: list[str], source: Source) -> list[str] | None:
    marks = ["" if is_missing(cell) else str(cell).strip().lower() for cell in row]
    if marks == [name.lower() for name in names] or not any(marks):
        return None
    for name, mark in zip(names, marks, strict=True):
        if mark and mark not in _MARKS:
            raise DPCNNError(
                f"Several --label columns must each hold 0 or 1, but column {name!r} of {source} holds {mark!r:.60}. "
                "For one label per text, name one column."
            )
    return [name for name, mark in zip(names, marks, strict=True) if _MARKS.get(mark)]


def interpret(values: list[Any], table: Table, source: Source) -> list[Any]:
    """Return the class that each distinct label of a file stands for."""
    split = source.label_separator is not None
    if (split or not table.typed) and all(PLAIN_NUMBER.fullmatch(str(value)) for value in values):
        spellings = {as_number(str(value)): value for value in values if not str(value).endswith(".0")}
        for value in values:
            if (other := spellings.get(number := as_number(str(value)), value)) != value and number % 1:
                log.info("Taking %r and %r as one number. If they differ, put a letter before them.", value, other)
        values = [as_number(str(value)) for value in values]
    if all(type(value) in (int, float) for value in values):
        whole = all(value % 1 == 0 for value in values)
        values = list(map(int if whole else float, values))
        if whole and table.class_names:
            return _named(values, table.class_names, source)
    _point_out_slips({value for value in values if isinstance(value, str)}, len(values), split)
    return values


def _point_out_slips(names: set[str], classes: int, split: bool) -> None:
    """Labels are taken as they are, but those that look like slips of the hand are named."""
    spellings: dict[str, str] = {}
    for name in sorted(names):
        first = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            log.info("Taking %r and %r as two classes. If they are one, spell them alike.", first, name)
    words = sorted(name for name in names if not NUMBER.fullmatch(name))
    if 0 < 2 * len(words) <= classes:
        log.info("Most labels are numbers, but %r is not. It is a class too; empty its cells to skip them.", words[0])
    for separator in "" if split else ",;|":
        for name in words:
            if separator in name and any(part.strip() in names for part in name.split(separator)):
                log.info("Taking %r as one label. If it is several, pass --label-separator '%s'.", name, separator)
                break


def _named(numbers: list[int], class_names: list[str], source: Source) -> list[str]:
    if strays := [number for number in numbers if not 0 <= number < len(class_names)]:
        raise DPCNNError(
            f"{source} has the label {strays[0]}, but the class.txt beside it names only the classes 0 to "
            f"{len(class_names) - 1}. Add the missing names, or move class.txt away to keep the numbers."
        )
    log.info("Naming the classes after class.txt.")
    return [class_names[number] for number in numbers]
