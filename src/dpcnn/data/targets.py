"""Gathers what a file's rows are to teach, a chunk at a time: classes, or scores."""

import logging
from typing import Any

import numpy as np

from dpcnn.data.cells import row_labels
from dpcnn.data.classes import interpret
from dpcnn.data.labels import MAX_FRACTIONAL_CLASSES, LabelCoder, Labels, Scores
from dpcnn.data.paths import column, unlisted
from dpcnn.data.rows import OpenFile
from dpcnn.data.scores import ScoreReader, as_score
from dpcnn.data.source import NONE, Source
from dpcnn.data.table import Block, take
from dpcnn.data.verdicts import verdict_columns
from dpcnn.errors import DPCNNError

log = logging.getLogger("dpcnn")

_FEW_SCORES = 10  # among fewer, one may be the sum of the others by chance


class ClassTargets:
    def __init__(self, source: Source, fractional_classes: bool) -> None:
        self._source, self._fractional_classes = source, fractional_classes
        self._coder = LabelCoder()
        self._has_lists = False  # as opposed to `Found`
        self._fractions: set[Any] = set()
        self._untyped = source.label_separator not in (None, NONE)
        self._class_names: list[str] | None = None
        self._has_verdicts = False

    def add(self, block: Block, rejected: list[bool], file: OpenFile, first_row: int) -> list[int]:
        """Take in a block's labels, and return the rows that have one."""
        wanted = [row for row, refused in enumerate(rejected) if not refused]
        labels = row_labels(take(block, wanted) if any(rejected) else block, file.label, file.source)
        kept = [row for row, label in zip(wanted, labels, strict=True) if label is not None]
        labels = [label for label in labels if label is not None]
        self._has_lists |= list in map(type, labels)
        self._untyped |= not file.table.origin.untyped.isdisjoint(file.label)
        self._class_names = self._class_names or file.table.class_names
        self._has_verdicts |= "answer" in verdict_columns(block) and "answer" not in file.label
        if not self._fractional_classes:
            self._refuse_scores({label for label in labels if not isinstance(label, list)})
        self._coder.add(labels, mixed=True)
        return kept

    def _refuse_scores(self, labels: set[Any]) -> None:
        self._fractions |= {label for label in labels if (as_score(label) or 0) % 1 > 0}
        if len(self._fractions) > MAX_FRACTIONAL_CLASSES:
            raise DPCNNError(
                f"{self._source} has over {MAX_FRACTIONAL_CLASSES} different fractional labels, such as "
                f"{min(map(str, self._fractions))}. Pass --task regression to predict a score, or "
                "--task classification if each is a class."
            )

    def finish(self) -> Labels:
        labels = self._coder.finish(lambda values: interpret(values, self._untyped, self._class_names, self._source))
        if self._has_verdicts and len(labels.classes) == 1:
            raise DPCNNError(
                f"Every accepted row of {self._source} has the label {labels.classes[0]!r}, so the rows answer "
                "yes or no to that one question. Pass --label answer to learn those answers."
            )
        if labels.offsets is not None:
            counts = np.diff(labels.offsets)
            if not self._has_lists and (counts == 1).all():
                labels.offsets = None
            elif empty := int((counts == 0).sum()):
                log.info("%s row(s) of %s have an empty list, so no class applies.", f"{empty:,}", self._source)
        return labels


class ScoreTargets:
    def __init__(self) -> None:
        self._reader = ScoreReader()
        self._parts: list[np.ndarray] = []
        self._last_place = ""

    def add(self, block: Block, rejected: list[bool], file: OpenFile, first_row: int) -> list[int]:
        """Take in a block's scores, and return the rows that have one."""
        if len(file.label) > 1:
            raise DPCNNError("Regression predicts one score. Name one column with --label.")
        cells = list(map(unlisted, column(block, file.label[0])))
        cells = [None if refused else cell for cell, refused in zip(cells, rejected, strict=True)]
        scores = self._reader.read(cells, lambda row: file.place(first_row + row))
        kept = np.flatnonzero(~np.isnan(scores))
        self._parts.append(scores[kept])
        self._last_place = file.place(first_row + kept[-1]) if len(kept) else self._last_place
        return kept.tolist()

    def finish(self) -> Scores:
        self._reader.finish()
        scores = np.concatenate(self._parts)
        others, last = scores[:-1], scores[-1]
        if len(others) >= _FEW_SCORES and np.isclose(last, others.sum(), 1e-3) and abs(last) > 3 * abs(others).max():
            raise DPCNNError(f"{self._last_place} holds the total of the other scores, {last:g}. Delete that row.")
        return Scores(scores)
