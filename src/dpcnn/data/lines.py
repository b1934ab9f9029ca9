"""Formats with one text per line: plain text, and fastText's."""

import re
from collections.abc import Iterator

from dpcnn.data.source import Block, Source, Table
from dpcnn.data.streams import split_lines
from dpcnn.errors import DPCNNError

_LABEL = re.compile(r"__label__(?<!\S__label__)(\S+)\s*")


def read_plain(passages: Iterator[str], source: Source, labelled: bool) -> Table:
    if labelled or not (source.secondary or source.text in ((), ("text",), ("1",))):
        raise DPCNNError(
            f"{source} has one text per line, so no labels and no columns to name. Labelled data is a table (CSV, "
            "TSV, JSON Lines, Parquet, xlsx), lines that start with __label__NAME, or a folder per class."
        )
    return Table(({"text": split_lines(passage)} for passage in passages), ["text"], [])


def looks_like_fasttext(head: str) -> bool:
    lines = [line for line in head.split("\n", 100)[:100] if line.strip()]
    if re.match(r"__label__[^\s,;]+[,;](?!__label__)\S", lines[0]):  # a CSV file whose labels kept the prefix
        return False
    return bool(_LABEL.search(lines[0])) or 2 * sum(line.startswith("__label__") for line in lines) > len(lines)


def read_fasttext(passages: Iterator[str]) -> Table:
    return Table(map(_fasttext_block, passages), ["text"], ["label"], tagged=True)


def _fasttext_block(passage: str) -> Block:
    parts = list(map(_LABEL.split, split_lines(passage)))  # texts and labels alternate
    return {"text": ["".join(part[::2]).strip() for part in parts], "label": [part[1::2] or None for part in parts]}
