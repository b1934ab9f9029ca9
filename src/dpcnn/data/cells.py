"""What one label cell holds: a label, several, or none."""

import ast
import re
from contextlib import suppress
from typing import Any

from dpcnn.data.columns import as_texts, is_missing
from dpcnn.data.paths import Found, column, reach
from dpcnn.data.records import EXACT_JSON, Numeral
from dpcnn.data.source import NONE, Source
from dpcnn.data.table import Block, ErrorCell, cells
from dpcnn.data.verdicts import disagreement
from dpcnn.errors import DPCNNError

_MARKS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_VECTOR = re.compile(r"[01](?:(?:[,;] ?| )[01]){2,}")
_CALL = re.compile(r"(?:c|set|frozenset|array)\([\[{]?(.*?)[]}]?(?:, dtype=.*)?\)", re.DOTALL)  # c("a", "b") is R's
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # NumPy 2 writes np.str_('a')
_ITEM = r"""u?'[^'\n]*'|"[^"\n]*"|True|False|-?[0-9]{1,18}(?:\.[0-9]*)?"""
_ITEMS = re.compile(rf"(?:\s*(?>{_ITEM})(?:\s*,|\s|$))*+\s*")  # NumPy prints an array without commas
_ENCLOSING = ("[]", "{}", "()", "<>", "''", '""')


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
        if cell and all(isinstance(item, dict) and item.keys() == {"label", "value"} for item in cell):  # spaCy 2's
            return _from_object({str(item["label"]): item["value"] for item in cell})
        labels = [label for item in cell for label in _split(item, separator)]
        return Found(labels) if isinstance(cell, Found) else labels
    return (_split(cell, separator) or None) if separator else _label(cell)


def split_label(text: str, separator: str) -> list[str]:
    """Split `a;b` and `[a;b]` into `a` and `b`. Labels that each have their own brackets keep them."""
    parts = [part.strip() for part in text.split(separator) if part.strip()]
    if all(map(enclosing, parts)):
        return parts
    return [part.strip(enclosing(text) + " ") for part in parts]


def enclosing(text: str) -> str:
    """Return the pair of brackets or quotes at a text's ends, if there is one."""
    ends = text[:1] + text[1:][-1:]
    return ends if ends in _ENCLOSING else ""


def _split(cell: Any, separator: str | None) -> list[Any]:
    parts = split_label(cell, separator) if separator and isinstance(cell, str) else [cell]
    return [label for label in map(_label, parts) if label is not None]


def _label(cell: Any) -> Any:
    if isinstance(cell, list | tuple | set | dict):
        raise _NotALabel(cell)
    if is_missing(cell) or isinstance(cell, ErrorCell):
        return None
    if isinstance(cell, int | float | Numeral):
        return cell
    return as_texts([cell])[0].strip() or None  # bytes, dates and decimals too


def _from_object(cell: dict[Any, Any]) -> Found | None:
    """Classes with 0 or 1 each, as spaCy has them; or labels under one key, such as Label Studio's `choices`."""
    values = list(cell.values())
    if len(values) == 1 and isinstance(values[0], list | dict):
        labels = _labels(values[0], None)
        return None if labels is None else Found(labels)
    marks = [_mark(value) for value in values]
    if any(mark and mark not in _MARKS for mark in marks):
        raise _NotALabel(cell)
    return Found(name for name, mark in zip(cell, marks, strict=True) if _MARKS.get(mark)) if any(marks) else None


def _unpacked(cell: str) -> Any:
    """Return the list or object that JSON, Python, NumPy or R wrote into a cell. Anything else stays as it is."""
    text = cell.strip()
    if _VECTOR.fullmatch(text):
        return list(map(int, re.findall("[01]", text)))
    written = f"[{call[1]}]" if (call := _CALL.fullmatch(text)) else text
    if enclosing(written) not in ("[]", "{}", "()"):
        return text
    with suppress(ValueError, RecursionError):
        return EXACT_JSON.decode(written)
    written = _NUMPY_SCALAR.sub(r"\1", written)
    is_remark = written[0] == "(" and "," not in written  # (1) is no tuple
    if not is_remark and _ITEMS.fullmatch(written[1:-1]):
        return list(map(_item, re.findall(_ITEM, written)))
    value = _python(written)
    return value if isinstance(value, list | tuple | set | dict) else text


def _item(text: str) -> Any:
    """A number stays as written, so that 1.10 is not 1.1. NumPy writes 1.0 as `1.`."""
    return text.removesuffix(".") if text[0] in "-0123456789" else _python(text)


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
