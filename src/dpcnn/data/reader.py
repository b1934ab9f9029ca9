"""The one reader behind every command: a source in, chunks of texts out."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from dpcnn.data.cells import interpret, row_labels
from dpcnn.data.columns import as_texts
from dpcnn.data.formats import open_table
from dpcnn.data.labels import LabelCoder, Labels
from dpcnn.data.source import CHUNK_CHARACTERS, CHUNK_ROWS, Block, Source, Table
from dpcnn.data.streams import PIECE_BYTES, decode_passages, known_encoding, split_lines
from dpcnn.errors import DPCNNError

__all__ = ["Chunk", "Examples", "Source", "read_chunks", "read_lines"]

log = logging.getLogger("dpcnn")


@dataclass
class Chunk:
    """Consecutive rows: their texts, and their columns as they were read."""

    texts: list[str]
    columns: Block = field(default_factory=dict)
    untyped: frozenset[str] = frozenset()  # the columns in which a number would have been read as a string


def read_chunks(source: Source) -> Iterator[Chunk]:
    """Yield every row in order, blank ones too."""
    empty = 0
    with open_table(source, labelled=False) as table:
        for chunk in _chunks(table):
            empty += chunk.texts.count("")
            yield chunk
    if empty:
        log.info("%s row(s) of %s have an empty text.", f"{empty:,}", source)


def read_lines(stream: Any, encoding: str | None = None) -> Iterator[Chunk]:
    """Yield the lines of a binary stream as soon as they are complete. UTF-8, unless `encoding` says otherwise."""
    pieces = iter(lambda: stream.read1(PIECE_BYTES), b"")
    for passage in decode_passages(pieces, known_encoding(encoding or "utf-8"), Source("-")):
        texts = split_lines(passage)
        for start in range(0, len(texts), CHUNK_ROWS):  # a passage is short, unless it is one long line
            yield Chunk(part := texts[start : start + CHUNK_ROWS], {"text": part})


class Examples:
    """The labelled rows of a source. Iterate once for chunks of their texts; `labels` is set when that ends."""

    labels: Labels

    def __init__(self, source: Source) -> None:
        self.source = source

    def __iter__(self) -> Iterator[list[str]]:
        source, coder = self.source, LabelCoder()
        rows = skipped = empty = 0
        with open_table(source, labelled=True) as table:
            for chunk in _chunks(table):
                texts, labels = chunk.texts, row_labels(chunk.columns, table.label, source)
                if table.label[0] in labels:  # files that were joined end to end repeat their header
                    header = (" ".join(table.text), table.label[0])
                    labels = [None if row == header else row[1] for row in zip(texts, labels, strict=True)]
                if None in labels:
                    kept = [label is not None for label in labels]
                    texts, labels = list(compress(texts, kept)), list(compress(labels, kept))
                coder.add(labels)
                rows += len(texts)
                skipped += len(chunk.texts) - len(texts)
                empty += texts.count("")
                if texts:
                    yield texts
        if not rows:
            raise DPCNNError(f"{source} has no labelled rows. Check the file, and the label column (--label).")
        if empty == rows:
            raise DPCNNError(f"Every text in {source} is empty. Check the file, and the text column (--text).")
        if skipped:
            log.info("Skipped %s row(s) of %s with no label.", f"{skipped:,}", source)
        if empty:
            log.info("Kept %s labelled row(s) of %s with an empty text.", f"{empty:,}", source)
        self.labels = coder.finish(lambda values: interpret(values, table, source))
        if table.tagged and len(self.labels.codes) == rows:
            self.labels.offsets = None


def _chunks(table: Table) -> Iterator[Chunk]:
    for block in table.blocks:
        columns = [as_texts(block[name]) for name in table.text]
        texts = columns[0] if len(columns) == 1 else [" ".join(filter(None, row)) for row in zip(*columns, strict=True)]
        if table.escaped_line_breaks:
            texts = [text.replace("\\n", "\n") for text in texts]
        yield from _bounded(Chunk(texts, block, frozenset(() if table.typed else block.keys() - table.text)))


def _bounded(chunk: Chunk) -> Iterator[Chunk]:
    rows = len(chunk.texts)
    if rows == 1 or (rows <= CHUNK_ROWS and sum(map(len, chunk.texts)) <= 2 * CHUNK_CHARACTERS):
        yield chunk
        return
    step = CHUNK_ROWS if rows > CHUNK_ROWS else (rows + 1) // 2
    for start in range(0, rows, step):
        columns = {name: column[start : start + step] for name, column in chunk.columns.items()}
        yield from _bounded(Chunk(chunk.texts[start : start + step], columns, chunk.untyped))
