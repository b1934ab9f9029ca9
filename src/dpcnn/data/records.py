"""JSON and JSON Lines."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import orjson

from dpcnn.data.roles import choose_columns, folded
from dpcnn.data.source import CHUNK_ROWS, Block, Source, Table
from dpcnn.data.streams import split_lines
from dpcnn.errors import DPCNNError

SUFFIXES = (".json", ".jsonl", ".ndjson")


def looks_like_json(head: str) -> bool:
    """Tell JSON from lines of text that merely start with a bracket."""
    start = "".join(head[:200].split())
    return start.startswith(('{"', '[{"')) or (start.startswith(('["', '[["')) and _parses(head))


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def read_json(head: str, passages: Iterator[str], suffix: str, source: Source, labelled: bool) -> Table:
    """Open JSON whose text is `passages`, the first of which is `head`. Only JSON Lines streams."""
    first, _, rest = head.lstrip().partition("\n")
    several = bool(rest.strip()) and (_parses(first) or first[0] == rest.lstrip()[0] == "{")
    if several or (suffix in SUFFIXES[1:] and first.startswith('{"') and not rest.strip()):
        batches = _line_batches(passages, source)
    else:
        rows = _document_rows(_parse("".join(passages), 1, source))
        batches = (rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS))
    blocks = map(_block, batches)
    sample = next(blocks, None)
    if sample is None:
        return Table(iter([]), [], [])
    text, label = choose_columns(sample, source, labelled)
    return Table(_with_columns(chain([sample], blocks), text + label), text, label, typed=True)


def _line_batches(passages: Iterator[str], source: Source) -> Iterator[list[Any]]:
    number = 1
    for lines in map(split_lines, passages):
        for start in range(0, len(lines), CHUNK_ROWS):
            batch = lines[start : start + CHUNK_ROWS]
            try:
                rows = list(map(orjson.loads, batch))
            except orjson.JSONDecodeError:  # blank lines, and the NaN that Python writes, are welcome
                rows = [_parse(line, at, source) if line.strip() else None for at, line in enumerate(batch, number)]
            yield rows
            number += len(batch)


def _parse(text: str, first_line: int, source: Source) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"), strict=False)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", error)
        raise DPCNNError(f"Line {line} of {source} is not valid JSON ({reason}). Mend or remove it.") from error


def _document_rows(document: Any) -> list[Any]:
    """Return the rows of a list, of an object that wraps one, or of any layout of pandas' `to_json`."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        names = list(map(str, document["columns"]))
        return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in document["data"]]
    values = list(document.values())
    wrapped = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(wrapped) == 1 and "text" not in document:
        return wrapped[0]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        if all(map(str.isdecimal, values[0])) or "text" in document:  # by column, then by row
            keys = dict.fromkeys(chain.from_iterable(values))
            return [{name: column.get(key) for name, column in document.items()} for key in keys]
        return [{"index": key, **row} for key, row in document.items()]
    return [document]


def _block(rows: list[Any]) -> Block:
    if set(map(type, rows)) != {dict}:
        rows = list(map(_as_object, rows))
    names = list(dict.fromkeys(chain.from_iterable(rows))) or ["text"]
    return {name: [row.get(name) for row in rows] for name in names}


def _as_object(row: Any) -> dict[str, Any]:
    if isinstance(row, list):
        return {str(number): cell for number, cell in enumerate(row, 1)}
    return row if isinstance(row, dict) else {} if row is None else {"text": row}


def _with_columns(blocks: Iterator[Block], needed: list[str]) -> Iterator[Block]:
    """Rows may leave a key out, or spell it in another case."""
    for block in blocks:
        size = len(next(iter(block.values())))
        for name in needed:
            column = block.get(name, [None] * size)
            for other in block:
                if other != name and folded(other) == folded(name):
                    column = [spare if cell is None else cell for cell, spare in zip(column, block[other], strict=True)]
            block[name] = column
        yield block
