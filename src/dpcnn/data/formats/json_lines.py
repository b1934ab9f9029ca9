"""JSON Lines: an object, an array or a string on each line."""

import re
from collections.abc import Iterator
from typing import Any

import orjson

from dpcnn.data.decoding import split_lines
from dpcnn.data.records import EXACT_JSON, Records, as_object
from dpcnn.data.source import Source
from dpcnn.data.table import CHUNK_ROWS, Block, Table
from dpcnn.errors import DPCNNError

_OPENING = re.compile(r'\s*(?:\[\s*)?[\[{]\s*"|\s*\[\s*"')
_DOCUMENT_OPENING = re.compile(r"\s*(?:[\[{]\s*\n|\[\s*\{|\[\s*\[)")


def looks_like_json(start: str) -> bool:
    """Tell JSON from lines of text of which the first merely starts with a bracket."""
    if not _OPENING.match(start):
        return False
    lines = [line for line in start.split("\n", 100)[:100] if line.strip()]
    if len(lines) > 1 and _parses(lines[0]):
        return 2 * sum(line.lstrip()[0] == lines[0].lstrip()[0] for line in lines) > len(lines)
    try:
        EXACT_JSON.decode(start)
    except (ValueError, RecursionError) as error:
        return getattr(error, "pos", 0) > len(start) // 2  # `start` may end anywhere
    return True


def is_lines(start: str, suffix: str) -> bool:
    """Tell JSON Lines from one document. People give each the other's extension."""
    first, _, rest = start.lstrip().partition("\n")
    if rest.strip() and _parses(first):
        return True
    return suffix in (".jsonl", ".ndjson") and not _DOCUMENT_OPENING.match(start)


def _parses(text: str) -> bool:
    try:
        EXACT_JSON.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def read(passages: Iterator[str], source: Source) -> Table:
    return Table.of(_blocks(passages, source))


def _blocks(passages: Iterator[str], source: Source) -> Iterator[Block]:
    number = 1
    for lines in map(split_lines, passages):
        for start in range(0, len(lines), CHUNK_ROWS):
            batch = lines[start : start + CHUNK_ROWS]
            yield _block(batch, number, source)
            number += len(batch)


def _block(lines: list[str], number: int, source: Source) -> Records:
    try:
        rows = list(map(orjson.loads, lines))
    except orjson.JSONDecodeError:  # blank lines, and the NaN that Python writes, are welcome
        lines = [line if line.strip() else "{}" for line in lines]
        rows = [_parse(line, at, source) for at, line in enumerate(lines, number)]
    if set(map(type, rows)) == {dict}:
        return Records(rows, lines)
    return Records([as_object(_parse(line, at, source)) for at, line in enumerate(lines, number)])


def _parse(line: str, number: int, source: Source) -> Any:
    try:
        return EXACT_JSON.decode(line)
    except (ValueError, RecursionError) as error:
        raise invalid(error, number, source) from error


def invalid(error: Exception, first_line: int, source: Source) -> DPCNNError:
    line = first_line + getattr(error, "lineno", 1) - 1
    reason = getattr(error, "msg", "it is nested too deeply")
    return DPCNNError(f"Line {line} of {source} is not valid JSON ({reason}). Mend or remove it.")
