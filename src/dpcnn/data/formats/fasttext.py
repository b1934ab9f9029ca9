"""fastText's format: `__label__billing I was charged twice`."""

import re
from collections.abc import Iterator
from itertools import compress

from dpcnn.data.decoding import split_lines
from dpcnn.data.paths import Found
from dpcnn.data.table import Block, Origin, Table

# A label ends at a space, or at a comma or semicolon that another label follows.
_LABEL = re.compile(r"__label__(?<![^\s,;]__label__)(\S+?)(?:[,;]\s*(?=__label__)|\s+|$)")
_CSV_ROW = re.compile(r"__label__[^\s,;]+[,;](?!\s*__label__)|.*[,;]__label__[^\s,;]+$")
_QUOTED_LINE = re.compile(
    r'^"(__label__[^\s"]+ (?:[^"\n]|"")*+)"(?=\r?$)', re.MULTILINE
)  # as to_csv writes a line with a comma
_NEARLY_ALL = 0.9


def has_form(head: str, labelled: bool, suffix: str) -> bool:
    """Where there must be labels, half the lines are enough."""
    lines = [line.strip() for line in _unquoted(head).split("\n", 1000)[:1000] if line.strip()]
    marked = [bool(_LABEL.search(line)) for line in lines]
    if not any(marked) or (suffix in (".csv", ".tsv") and not marked[0]):
        return False
    if all(map(_CSV_ROW.match, compress(lines, marked))):  # a CSV file whose labels kept the prefix
        return False
    return sum(marked) >= (0.5 if labelled else _NEARLY_ALL) * len(lines)


def read(passages: Iterator[str]) -> Table:
    origin = Origin(untyped=frozenset(["label"]))
    return Table.of(map(_block, passages), origin=origin, text=["text"], label=["label"], has_columns=False)


def _unquoted(passage: str) -> str:
    if '"__label__' not in passage:
        return passage
    return _QUOTED_LINE.sub(lambda line: line[1].replace('""', '"'), passage)


def _block(passage: str) -> Block:
    parts = list(map(_LABEL.split, split_lines(_unquoted(passage))))  # texts and labels alternate
    texts = ["".join(part[::2]).strip() for part in parts]
    return {"text": texts, "label": [Found(part[1::2]) or None for part in parts]}
