"""What one label cell holds: a label, several, or none."""

import ast
import re
from contextlib import suppress
from typing import Any

from dpcnn.data.columns import is_missing
from dpcnn.data.paths import Found, column, reach
from dpcnn.data.records import EXACT_JSON, Numeral
from dpcnn.data.source import NONE, Source
from dpcnn.data.table import Block, ErrorCell, cells
from dpcnn.data.verdicts import disagreement
from dpcnn.errors import DPCNNError

_MARKS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|c?\(.*\)", re.DOTALL)  # c("a", "b") is R's
_VECTOR = re.compile(r"[01](?:(?:[,;] ?| )[01]){2,}")
_TAGS = re.compile(r"(?:<[^<>]+> ?){2,}|(?:\[[^][]+\] ?){2,}")  # as Stack Exchange and issue trackers write them
_QUOTED = r"""u?'[^'\n]*'|"[^"\n]*\""""
_NUMBER = r"-?[0-9]{1,18}(?:\.[0-9]*)?"
_SPACED_ITEMS = re.compile(rf"(?:\s*(?>{_QUOTED}|{_NUMBER})(?:\s*,|\s|$))*+\s*")  # as NumPy prints an array
_BARE_ITEMS = re.compile(r"[^][(){},]+(?:,[^][(){},]+)+")  # as Java, Spark and PostgreSQL print a list


def row_labels(block: Block, names: list[str], source: Source) -> list[Any]:
    """Return for each row its label, its list of labels, or None."""
    if len(names) > 1:
        return [_marked(row, names, source) for row in zip(*(column(block, name) for name in names), strict=True)]
    (name,) = names
    _check_agreement(block, name, source)
    values, separator = column(block, name), None if source.label_separator == NONE else source.label_separator
    try:
        if set(map(type, values)) <= {str, int, type(None)}:  # few distinct values, so each is worked out once
            meanings = {cell: _labels(cell, separator) for cell in set(values)}
            return list(map(meanings.__getitem__, values))
        return [_labels(cell, separator) for cell in values]
    except _NotALabel as error:
        (value,) = error.args
        fields = [key for key in value if isinstance(value[key], str)] if isinstance(value, dict) else []
        stored = fields and not any(isinstance(cell, str) for cell in values)  # a path does not reach into a string
        cure = (
            f"Name a field of it, such as --label {name}.{fields[0]}" if stored else "Give classes, or 0 and 1 for each"
        )
        raise DPCNNError(f"Column {name!r} of {source} holds {value!r:.80}, which is no label. {cure}.") from None


class _NotALabel(Exception):
    pass


def _labels(cell: Any, separator: str | None) -> Any:
    if type(cell) is str:
        cell = _unpacked(cell)
    if isinstance(cell, dict):
        return _from_object(cell)
    if isinstance(cell, list | tuple | set):
        if cell and all(isinstance(item, tuple) and len(item) == 2 for item in cell):  # Parquet's maps
            return _from_object(dict(cell))
        labels = [label for item in cell for label in _split(item, separator)]
        return Found(labels) if isinstance(cell, Found) else labels
    return (_split(cell, separator) or None) if separator else _label(cell)


def _split(cell: Any, separator: str | None) -> list[Any]:
    parts = cell.split(separator) if separator and isinstance(cell, str) else [cell]
    return [label for label in map(_label, parts) if label is not None]


def _label(cell: Any) -> Any:
    if isinstance(cell, list | tuple | set | dict):
        raise _NotALabel(cell)
    if is_missing(cell) or isinstance(cell, ErrorCell):
        return None
    return cell if isinstance(cell, int | float | Numeral) else str(cell).strip() or None  # dates and decimals too


def _from_object(cell: dict[Any, Any]) -> Found | None:
    """Classes with 0 or 1 each, as spaCy has them; or one list under a key, as Label Studio has."""
    values = list(cell.values())
    if len(values) == 1 and isinstance(values[0], list):
        return Found(_labels(values[0], None))
    marks = [_mark(value) for value in values]
    if any(mark and mark not in _MARKS for mark in marks):
        raise _NotALabel(cell)
    return Found(name for name, mark in zip(cell, marks, strict=True) if _MARKS.get(mark)) if any(marks) else None


def _unpacked(cell: str) -> Any:
    """Return the list or object that a program wrote into a cell. Anything else, such as `[Bug]`, stays as it is."""
    text = cell.strip()
    if _VECTOR.fullmatch(text):
        return list(map(int, re.findall("[01]", text)))
    if _TAGS.fullmatch(text):
        return re.split(r"[]>] ?[\[<]", text[1:-1])
    if text == "set()":
        return []
    return _parsed(text) if _BRACKETED.fullmatch(text) else text


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return EXACT_JSON.decode(text)
    inner = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text.removeprefix("c")[1:-1])  # NumPy 2 writes np.str_('a')
    if text.startswith("(") and inner and "," not in inner:
        return text
    if _SPACED_ITEMS.fullmatch(inner):
        items = re.findall(f"{_QUOTED}|{_NUMBER}", inner)
        return [item if item[0] in "-0123456789" and item[-1] != "." else _python(item) for item in items]
    if isinstance(value := _python(text), list | tuple | set | dict):
        return value
    return [item.strip().strip("'\"") for item in inner.split(",")] if _BARE_ITEMS.fullmatch(inner) else text


def _python(text: str) -> Any:
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return text


def _mark(cell: Any) -> str:
    return "" if is_missing(cell) else re.sub(r"[.,]0*$", "", str(cell).strip().lower())


def _marked(row: tuple[Any, ...], names: list[str], source: Source) -> list[str] | None:
    marks = list(map(_mark, row))
    for name, mark in zip(names, marks, strict=True):
        if mark and mark not in _MARKS:
            raise DPCNNError(
                f"Several --label columns must each hold 0 or 1, but column {name!r} of {source} holds {mark!r:.60}. "
                "For one label per text, name one column."
            )
    return [name for name, mark in zip(names, marks, strict=True) if _MARKS.get(mark)] if any(marks) else None


def _check_agreement(block: Block, name: str, source: Source) -> None:
    """In Label Studio's export, each item of `annotations` is one annotator's whole answer."""
    if name.startswith("annotations.result.") and "annotations" in block:
        keys = name.split(".")[1:]
        for annotations in filter(None, cells(block["annotations"])):
            answers = (reach([annotation], keys) for annotation in annotations)
            if len({frozenset(map(str, answer)) for answer in answers if answer is not None}) > 1:
                raise disagreement(name, source)
