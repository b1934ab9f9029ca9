"""The one reader behind every command: a source in, chunks of texts out."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dpcnn.data.chunks import Chunk, pick
from dpcnn.data.decoding import decode, known_encoding, passages, split_lines
from dpcnn.data.paths import column
from dpcnn.data.rows import open_files
from dpcnn.data.source import Source
from dpcnn.data.streams import PIECE_BYTES
from dpcnn.data.targets import ClassTargets, ScoreTargets
from dpcnn.data.values import RULER_MARKS, is_ruler
from dpcnn.data.verdicts import rejected
from dpcnn.errors import DPCNNError

__all__ = ["Chunk", "Examples", "Source", "pick", "read_chunks", "read_lines"]

log = logging.getLogger("dpcnn")


def read_chunks(source: Source, even_empty: bool = False) -> Iterator[Chunk]:
    """Yield every row in order, blank ones too. With `even_empty`, a file with no rows still gives its columns."""
    empty = 0
    for file in open_files(source, labelled=False):
        for chunk in file.chunks():
            empty += chunk.texts.count("")
            if chunk.texts or even_empty:
                yield chunk
    if empty:
        log.info("%s row(s) of %s have an empty text.", f"{empty:,}", source)


def read_lines(stream: Any, encoding: str | None = None) -> Iterator[Chunk]:
    """Yield the lines of a binary stream as soon as they are complete. UTF-8, unless `encoding` says otherwise."""
    pieces, source = iter(lambda: stream.read1(PIECE_BYTES), b""), Source("-")
    for passage in passages(decode(pieces, known_encoding(encoding or "utf-8"), source), source):
        texts = split_lines(passage)
        yield from Chunk(texts, {"text": texts}).bounded()


class Examples:
    """The labelled rows of a source. Iterate once for chunks of their texts; `labels` and `columns` are then set.

    With `scores`, the labels are `Scores`. `fractional_classes` says that labels such as 0.37 are meant as classes.
    """

    labels: Any  # Labels, or Scores
    columns: dict[str, Any]  # what a model remembers, for `Source.remembered`

    def __init__(self, source: Source, scores: bool = False, fractional_classes: bool = False) -> None:
        self.source = replace(source, label_separator=source.label_separator or source.recall("label_separator"))
        self.scores, self.fractional_classes = scores, fractional_classes or source.secondary

    def __iter__(self) -> Iterator[list[str]]:
        return (chunk.texts for chunk in self.chunks())

    def chunks(self) -> Iterator[Chunk]:
        """Iterate, with the rows' other columns too."""
        source = self.source
        targets = ScoreTargets() if self.scores else ClassTargets(source, self.fractional_classes)
        counts: Counter[str] = Counter()
        for file in open_files(source, labelled=True, scores=self.scores):
            if not file.label:  # it is empty
                continue
            if not counts:
                self.columns = file.columns
            first_row = 1
            for chunk in file.chunks():
                refused, rulers = rejected(chunk.columns, file.label), _rulers(chunk, file.label)
                counts.update(rejected=sum(refused), rulers=len(rulers))
                for row in rulers:
                    refused[row] = True
                kept = targets.add(chunk.columns, refused, file, first_row)
                first_row += len(chunk.texts)
                counts.update(kept=len(kept), refused=sum(refused), read=len(chunk.texts))
                if kept:
                    chunk = chunk if len(kept) == len(chunk.texts) else chunk.take(kept)
                    counts.update(empty=chunk.texts.count(""))
                    yield chunk
        self._report(counts)
        self.labels = targets.finish()

    def _report(self, counts: Counter[str]) -> None:
        source, what = self.source, "score" if self.scores else "label"
        if counts["rejected"]:
            log.info(
                "Skipped %s row(s) of %s that are marked as rejected or ignored.", f"{counts['rejected']:,}", source
            )
        if counts["rulers"]:
            log.info("Skipped %s row(s) of %s that only draw a line.", f"{counts['rulers']:,}", source)
        if not counts["kept"]:
            raise DPCNNError(f"{source} has no labelled rows. Check the file, and the label column (--label).")
        if counts["empty"] == counts["kept"]:
            raise DPCNNError(f"Every text in {source} is empty. Check the file, and the text column (--text).")
        if unlabelled := counts["read"] - counts["kept"] - counts["refused"]:
            log.info("Skipped %s row(s) of %s with no %s.", f"{unlabelled:,}", source, what)
        if counts["empty"]:
            log.info("Kept %s labelled row(s) of %s with an empty text.", f"{counts['empty']:,}", source)


def _rulers(chunk: Chunk, label: list[str]) -> list[int]:
    """Return the rows whose text and labels only draw a line. Beside a real text, `---` is a label."""
    wordless = [row for row, text in enumerate(chunk.texts) if not text.strip(RULER_MARKS)]
    columns = [column(chunk.columns, name) for name in label] if wordless else []
    return [row for row in wordless if is_ruler([chunk.texts[row], *(cells[row] for cells in columns)])]
