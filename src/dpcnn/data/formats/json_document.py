"""A JSON document: a list of rows, an object that wraps one, an object of columns, or a layout of pandas' to_json."""

import re
import shlex
from collections.abc import Iterator
from itertools import chain
from typing import Any

from dpcnn.data.formats.json_lines import invalid
from dpcnn.data.names import TEXT_NAMES, folded, roles_named
from dpcnn.data.paths import reach
from dpcnn.data.records import EXACT_JSON, Records, as_object
from dpcnn.data.source import Source
from dpcnn.data.streams import gathered
from dpcnn.data.table import CHUNK_ROWS, Table
from dpcnn.errors import DPCNNError

_SPACE = re.compile(r"[\s\x1a]*")


def read(texts: Iterator[str], source: Source, labelled: bool) -> Table:
    # Gathered as bytes, since one emoji makes a string four times as large.
    whole = gathered((text.encode() for text in texts), source)
    values = _values(str(whole.getbuffer(), "utf-8-sig"), source)
    prefix, rows = _find_rows(values[0], source, labelled) if len(values) == 1 else ("", values)
    if rows and isinstance(rows[0], list) and roles_named(rows[0], source, ranks=1) == 2:
        rows = _with_names(rows[0], rows[1:])
    starts = range(0, len(rows), CHUNK_ROWS)
    return Table.of((Records(list(map(as_object, rows[at : at + CHUNK_ROWS]))) for at in starts), prefix=prefix)


def _values(text: str, source: Source) -> list[Any]:
    """Several values may follow each other, as jq writes them."""
    values, position = [], 0
    try:
        while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            value, position = EXACT_JSON.raw_decode(text, position)
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise invalid(error, 1, source) from error
    return values


def _find_rows(document: Any, source: Source, labelled: bool) -> tuple[str, list[Any]]:
    """Return the path that leads to the rows, and the rows."""
    prefix, keys = "", source.text[0].split(".") if source.text else []
    while isinstance(document, dict) and len(keys) > 1 and isinstance(reach(document, keys), list):
        prefix, document, keys = f"{prefix}{keys[0]}.", document[keys[0]], keys[1:]
    if not isinstance(document, dict):
        return prefix, document if isinstance(document, list) else [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return prefix, _with_names(document["columns"], document["data"])
    if rows := _from_columns(document, source):
        return prefix, rows
    if key := _wrapped(document, source, labelled):
        return f"{prefix}{key}.", document[key]
    return prefix, [document]


def _with_names(names: list[Any], rows: list[Any]) -> list[Any]:
    return [dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row for row in rows]


def _from_columns(document: dict[str, Any], source: Source) -> list[Any]:
    """Return the rows of an object of columns, or of pandas' `columns` and `index` layouts."""
    values = list(document.values())
    if all(map(str.isdecimal, document)) and not any(isinstance(value, list | dict) for value in values):  # a Series
        return [{"index": key, "text": value} for key, value in document.items()]
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        if any(value and not isinstance(value[0], list | dict) for value in values):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    elif all(isinstance(value, dict) for value in values) and any(
        isinstance(cell, str) for value in values for cell in value.values()
    ):
        if all(map(str.isdecimal, values[0])) or roles_named(document, source):  # by column, then by row
            keys = dict.fromkeys(chain.from_iterable(values))
            return [{name: column.get(key) for name, column in document.items()} for key in keys]
        return [{"index": key, **row} for key, row in document.items()]
    return []


def _wrapped(document: dict[str, Any], source: Source, labelled: bool) -> str | None:
    """Return the key of the one list of rows, unless the object is itself a row."""
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) != 1:
        return None
    (key,) = lists
    inner = document[key][0]
    own = [name for name, value in document.items() if isinstance(value, str)]
    declared = {folded(name) for name in source.text or source.recall("text") or ()}
    for names in (declared, TEXT_NAMES[0]):
        if names.intersection(map(folded, own)):
            return key if labelled and names.intersection(map(folded, inner)) else None
        if names.intersection(map(folded, inner)):
            return key
    usual = [name for name in own if folded(name) in TEXT_NAMES[1]]
    if usual and inner and not labelled:
        field = max(inner, key=lambda name: len(str(inner[name])))
        raise DPCNNError(
            f"{source} may be one row, or the {len(document[key]):,} row(s) of its list {key!r}. Pass --text "
            f"{shlex.quote(usual[0])} for the first, or --text {shlex.quote(f'{key}.{field}')} for the second."
        )
    return key
