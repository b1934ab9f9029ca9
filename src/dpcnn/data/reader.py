"""The one reader behind every command: a source in, chunks of texts out."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dpcnn.data.cells import interpret, row_labels
from dpcnn.data.columns import as_list, as_texts, join_texts
from dpcnn.data.formats import open_table
from dpcnn.data.labels import MAX_FRACTIONAL_CLASSES, LabelCoder, Scores
from dpcnn.data.scores import ScoreReader, as_score
from dpcnn.data.source import CHUNK_CHARACTERS, CHUNK_ROWS, Block, Source, Table
from dpcnn.data.streams import PIECE_BYTES, decode_passages, known_encoding, split_lines
from dpcnn.errors import DPCNNError

__all__ = ["Chunk", "Examples", "Source", "pick", "read_chunks", "read_lines"]

log = logging.getLogger("dpcnn")


@dataclass
class Chunk:
    """Consecutive rows: their texts, and their columns as they were read."""

    texts: list[str]
    columns: Block = field(default_factory=dict)
    untyped: frozenset[str] = frozenset()  # the columns in which a number would have been read as a string

    def take(self, rows: list[int]) -> "Chunk":
        columns = {name: as_list(column) for name, column in self.columns.items()}
        taken = {name: [column[row] for row in rows] for name, column in columns.items()}
        return Chunk([self.texts[row] for row in rows], taken, self.untyped)


def read_chunks(source: Source) -> Iterator[Chunk]:
    """Yield every row in order, blank ones too."""
    empty = 0
    for path in source.paths:
        with open_table(replace(source, path=path), labelled=False) as table:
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


def pick(chunks: Iterable[Chunk], rows: Sequence[int] | np.ndarray) -> Chunk:
    """Return some rows of `chunks`, counted from 0, in the order given."""
    wanted = np.asarray(rows, np.int64)
    picked, start = Chunk([""] * len(wanted)), 0
    for chunk in chunks:
        places = np.flatnonzero((wanted >= start) & (wanted < start + len(chunk.texts)))
        part = chunk.take((wanted[places] - start).tolist())
        targets = [picked.texts, *(picked.columns.setdefault(name, [None] * len(wanted)) for name in part.columns)]
        for target, cells in zip(targets, [part.texts, *part.columns.values()], strict=True):
            for place, cell in zip(places, as_list(cells), strict=True):
                target[place] = cell
        picked.untyped |= chunk.untyped
        start += len(chunk.texts)
    return picked


class Examples:
    """The labelled rows of a source. Iterate once for chunks of their texts; `labels` and `columns` are then set.

    With `scores`, the labels are `Scores`. `fractional_classes` says that labels such as 0.37 are meant as classes.
    """

    labels: Any  # Labels, or Scores
    columns: dict[str, Any]  # what a model remembers, for `Source.remembered`

    def __init__(self, source: Source, scores: bool = False, fractional_classes: bool = False) -> None:
        self.source, self.scores, self.fractional_classes = source, scores, fractional_classes

    def __iter__(self) -> Iterator[list[str]]:
        return (chunk.texts for chunk in self.chunks())

    def chunks(self) -> Iterator[Chunk]:
        """Iterate, with the rows' other columns too."""
        source, coder, score_reader, scores = self.source, LabelCoder(), ScoreReader(), []
        rows = skipped = empty = 0
        for path in source.paths:
            file, first_row = replace(source, path=path), 1
            with open_table(file, labelled=True) as table:
                for chunk in _chunks(table):
                    labels = row_labels(chunk.columns, table.label, file)
                    if table.label[0] in labels:  # files that were joined end to end repeat their header
                        header = (" ".join(table.text), table.label[0])
                        labels = [None if row == header else row[1] for row in zip(chunk.texts, labels, strict=True)]
                    kept = [row for row, label in enumerate(labels) if label is not None]
                    if self.scores:
                        scores.append(score_reader.read(labels, first_row, str(file))[kept])
                    else:
                        coder.add([labels[row] for row in kept])
                    first_row += len(labels)
                    rows += len(kept)
                    skipped += len(labels) - len(kept)
                    if kept:
                        chunk = chunk.take(kept)
                        empty += chunk.texts.count("")
                        yield chunk
        if not rows:
            raise DPCNNError(f"{source} has no labelled rows. Check the file, and the label column (--label).")
        if empty == rows:
            raise DPCNNError(f"Every text in {source} is empty. Check the file, and the text column (--text).")
        if skipped:
            log.info("Skipped %s row(s) of %s with no %s.", f"{skipped:,}", source, "score" if self.scores else "label")
        if empty:
            log.info("Kept %s labelled row(s) of %s with an empty text.", f"{empty:,}", source)
        self.columns = {"text": table.text, "label": table.label, "label_separator": source.label_separator}
        if self.scores:
            score_reader.finish()
            self.labels = Scores(np.concatenate(scores))
            return
        self.labels = coder.finish(lambda values: interpret(values, table, source))
        if table.tagged and len(self.labels.codes) == rows:
            self.labels.offsets = None
        fractions = [label for label in self.labels.classes if (as_score(label) or 0) % 1]
        if len(fractions) > MAX_FRACTIONAL_CLASSES and not (self.fractional_classes or source.secondary):
            raise DPCNNError(
                f"{source} has {len(fractions):,} different fractional labels, such as {fractions[0]}. Pass "
                "--task regression to predict a score, or --task classification if each is a class."
            )


def _chunks(table: Table) -> Iterator[Chunk]:
    for block in table.blocks:
        texts = join_texts([as_texts(block[name]) for name in table.text])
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
