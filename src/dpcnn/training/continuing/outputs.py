"""The classes of a continued model, and which of its outputs the old model had."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpcnn.data.labels import MAX_CLASSES, Labelled, Labels, encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.tasks import MultiLabel, Regression, Task


@dataclass
class WithOldClasses:
    """The same rows, with labels that are coded among the old classes and the new."""

    rows: Labelled
    old: Task

    def __iter__(self) -> Iterator[list[str]]:
        return iter(self.rows)

    @property
    def columns(self) -> dict[str, Any] | None:
        return getattr(self.rows, "columns", None)

    @property
    def labels(self) -> Any:
        labels = self.rows.labels
        if not isinstance(labels, Labels) or isinstance(self.old, Regression):
            return labels
        if isinstance(self.old, MultiLabel) and labels.offsets is None:  # each row happens to have one label
            labels = replace(labels, offsets=np.arange(len(labels) + 1))
        if not labels.classes:  # no row has a label
            return replace(labels, classes=self.old.classes)
        if labels.indicator:  # its columns keep their order
            return replace(labels, classes=_column_labels(labels.classes, self.old.classes))
        return labels.matched(encode_labels(_joined(self.old.classes, labels.classes)).classes)


def _column_labels(columns: list[Any], old: list[Any]) -> list[Any]:
    """Columns without names stand for the model's labels, in their order."""
    if columns != list(range(len(columns))) or old == list(range(len(old))):
        return _joined(columns, old)
    if len(columns) != len(old):
        raise DPCNNError(
            f"The 0/1 matrix has {len(columns):,} unnamed columns, and the model has {len(old):,} labels. "
            "Give a column for each of its labels, in order, or give lists of labels."
        )
    return old


def old_places(old: Task, new: Task) -> np.ndarray:
    """Where each old output is among the new ones. Classes and a score have none in common."""
    if isinstance(old, Regression) or isinstance(new, Regression):
        return np.zeros(int(old.name == new.name), np.int64)
    return encode_labels(old.classes).matched(new.classes).codes


def _joined(first: list[Any], second: list[Any]) -> list[Any]:
    """`first`, and then those of `second` that are not among them in any spelling."""
    both = [*second, first[0]]  # `matched` wants one label in common
    joined = Labels(both, np.arange(len(both))).matched(first).classes
    if len(joined) > MAX_CLASSES:
        raise DPCNNError(f"The model and the data have {len(joined):,} classes in all; the limit is {MAX_CLASSES:,}.")
    return joined
