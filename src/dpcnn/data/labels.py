"""Labels as a sorted list of classes and compact integer codes."""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol

import numpy as np

from dpcnn.data.columns import as_list, frame_names, is_missing
from dpcnn.errors import DPCNNError
from dpcnn.shortening import some

MAX_CLASSES = 10_000
MAX_FRACTIONAL_CLASSES = 15  # half stars and the like stay below it; more are scores
PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?")
_LISTS = (list, tuple, set, frozenset, np.ndarray)


@dataclass
class Labels:
    """Row i has the class `codes[i]`, or, if there are offsets, the classes `codes[offsets[i]:offsets[i + 1]]`."""

    classes: list[Any]
    codes: np.ndarray
    offsets: np.ndarray | None = None
    indicator: bool = False  # they came as a 0/1 matrix, whose order the classes keep

    def __len__(self) -> int:
        return len(self.codes) if self.offsets is None else len(self.offsets) - 1

    @property
    def multilabel(self) -> bool:
        return self.offsets is not None

    def matrix(self, rows: Any = None) -> np.ndarray:
        """Return booleans [rows, classes], for all rows or for those that indices, a mask or a slice select."""
        rows = slice(None) if rows is None else rows
        if self.offsets is None:
            return self.codes[rows][:, None] == np.arange(len(self.classes))
        starts = self.offsets[:-1][rows]
        counts = self.offsets[1:][rows] - starts
        positions = np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
        matrix = np.zeros((len(starts), len(self.classes)), bool)
        matrix[np.repeat(np.arange(len(starts)), counts), self.codes[positions]] = True
        return matrix

    def matched(self, classes: Sequence[Any] | np.ndarray) -> "Labels":
        """Re-code onto a model's classes, where 1, "1" and 1.0 are one label. Labels that it lacks follow its own."""
        known = [_plain(label) for label in classes]
        exact = {str(label): code for code, label in enumerate(known)}  # a model may know both "1.1" and "1.10"
        loose = {_meaning(label): code for code, label in enumerate(known)}
        if not any(_meaning(label) in loose for label in self.classes):
            raise DPCNNError(
                f"The data shares no label with the model: it has {some(self.classes)}, and the model knows "
                f"{some(known)}. Check the model and the label column (--label)."
            )
        recode = []
        for label in self.classes:
            code = exact.get(str(label), loose.setdefault(_meaning(label), len(known)))
            if code == len(known):
                known.append(label)
            recode.append(code)
        return _recoded(known, recode, self.codes, self.offsets)


@dataclass
class Scores:
    """A number for each row: what regression has in place of labels."""

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def matrix(self, rows: Any = None) -> np.ndarray:
        """Return the scores as [rows, 1], for all rows or for some."""
        return self.values[slice(None) if rows is None else rows, None]


class Labelled(Protocol):
    """Chunks of texts. `labels` may be read once they have been."""

    @property
    def labels(self) -> Labels: ...

    def __iter__(self) -> Iterator[list[str]]: ...


class LabelCoder:
    """Collects labels a batch at a time, in four bytes each."""

    def __init__(self) -> None:
        self._code_of: dict[Any, int] = {}
        self._codes = array("i")
        self._counts = array("i")
        self._has_lists: set[bool] = set()

    def add(self, values: Sequence[Any], mixed: bool = False) -> None:
        """Take one label, or one list of labels, per row. With `mixed`, a label beside lists is a list of one."""
        self._has_lists |= {issubclass(kind, _LISTS) for kind in set(map(type, values))}
        if len(self._has_lists) > 1 and not mixed:
            raise DPCNNError(
                "Some rows have a single label and others a list. For several labels per text give every row a list, "
                'such as ["billing"]; otherwise give none a list.'
            )
        if True in self._has_lists:
            if not self._counts:
                self._counts.extend([1] * len(self._codes))
            values = [value if isinstance(value, _LISTS) else [value] for value in values]
            self._counts.extend(map(len, values))
            values = list(chain.from_iterable(values))
        try:
            distinct = dict.fromkeys(values)
        except TypeError as error:
            raise DPCNNError(f"A label must be a string, a number or a boolean ({error}). Flatten them.") from error
        for label in distinct:
            if is_missing(label):
                raise DPCNNError("Some labels are missing (None or NaN). Drop those rows, or label them.")
            self._code_of.setdefault(label, len(self._code_of))
        if len(self._code_of) > MAX_CLASSES:
            raise DPCNNError(
                f"There are more than {MAX_CLASSES:,} different labels, such as {some(list(distinct))}. "
                "That is the limit, and usually means that the column is an id or the text. Choose another (--label)."
            )
        self._codes.extend(map(self._code_of.__getitem__, values))

    def finish(self, interpret: Callable[[list[Any]], list[Any]] = list) -> Labels:
        """Return the labels. `interpret` maps the distinct values to what they stand for, and may merge some."""
        values = interpret([_plain(label) for label in self._code_of])
        codes, counts = np.asarray(self._codes, np.int32), np.asarray(self._counts, np.int64)
        if len(counts) and counts.min() == counts.max() > 1 and set(values) <= {0, 1}:
            return _from_matrix(np.array(values, bool)[codes].reshape(len(counts), -1), list(range(counts[0])))
        return _sorted(values, codes, np.concatenate([[0], counts.cumsum()]) if len(counts) else None)


def encode_labels(values: Any) -> Labels:
    """Encode a Python column of labels. Lists of labels, or a 2-D array or frame of 0 and 1, mean multi-label."""
    names = frame_names(values)
    if hasattr(type(values), "toarray"):
        values = values.toarray()
    if names is not None and len(names) > 1:
        return _from_matrix(np.array([as_list(values[name]) for name in names], object).T, names)
    if names:
        values = values[names[0]]
    elif isinstance(values, np.ndarray) and values.ndim == 2:
        if values.shape[1] != 1:
            return _from_matrix(values, list(range(values.shape[1])))
        values = np.asarray(values)[:, 0]
    values = as_list(values, "labels")
    fractions = sorted({float(label) for label in values if isinstance(label, float | np.floating) and label % 1 > 0})
    if len(fractions) > MAX_FRACTIONAL_CLASSES:
        raise DPCNNError(
            f"There are {len(fractions):,} different fractional labels, such as {some(fractions)}, so they look like "
            "scores. Use DPCNNRegressor (the command's --task regression), or make them strings if they are classes."
        )
    coder = LabelCoder()
    coder.add(values)
    return coder.finish()


def _from_matrix(matrix: np.ndarray, names: list[Any]) -> Labels:
    if (matrix.dtype == object and any(map(is_missing, matrix.flat))) or not ((matrix == 0) | (matrix == 1)).all():
        raise DPCNNError("Labels in several columns must all be 0 or 1. Pass one column, or a list of labels per row.")
    if len(names) > MAX_CLASSES:
        raise DPCNNError(f"There are {len(names):,} label columns, and the limit is {MAX_CLASSES:,}. Pass fewer.")
    marked = matrix.astype(bool)
    offsets = np.concatenate([[0], marked.sum(axis=1).cumsum()])
    return Labels([_plain(name) for name in names], marked.nonzero()[1].astype(np.int32), offsets, indicator=True)


def _sorted(values: list[Any], codes: np.ndarray, offsets: np.ndarray | None) -> Labels:
    numbers = {_meaning(value): value for value in values if isinstance(value, int | float) and value % 1 == 0}
    numbers |= {str(value): value for value in values if isinstance(value, float)}
    # "1" beside 1 is that number.
    values = [numbers.get(value, numbers.get(_meaning(value), value)) for value in values]
    classes = sorted(set(values), key=lambda label: (isinstance(label, str), label))
    if huge := [label for label in classes if isinstance(label, int) and not -(2**63) <= label < 2**63]:
        raise DPCNNError(f"The label {huge[0]} is too large for a number in JSON. Make the labels strings.")
    code_of = {label: code for code, label in enumerate(classes)}
    return _recoded(classes, [code_of[value] for value in values], codes, offsets)


def _recoded(classes: list[Any], recode: list[int], codes: np.ndarray, offsets: np.ndarray | None) -> Labels:
    codes = np.array(recode, np.int32)[codes]
    if offsets is None:
        return Labels(classes, codes)
    # Each row's codes come out sorted and without repeats.
    row_starts = np.arange(len(offsets), dtype=np.int64) * MAX_CLASSES * 2
    pairs = np.unique(np.repeat(row_starts[:-1], np.diff(offsets)) + codes)
    return Labels(classes, (pairs % (MAX_CLASSES * 2)).astype(np.int32), np.searchsorted(pairs, row_starts))


def _plain(label: Any) -> Any:
    if isinstance(label, np.generic) and label.dtype.kind not in "mM":  # `item` makes integers of nanoseconds
        label = label.item()
    for kind in (bool, int, float):
        if isinstance(label, kind):
            return kind(label)
    if not isinstance(label, str):
        raise DPCNNError(
            f"A label must be a string, a number or a boolean, not {label!r:.60}. "
            "Convert the labels, for instance with .astype(str)."
        )
    return str.__str__(label)  # the value of a string enum, not its name


def as_number(text: str) -> int | float:
    """Return the value of a plain number; a whole one is an int, even if written 1.0."""
    whole, _, fraction = text.partition(".")
    return float(text) if fraction.strip("0") else int(whole)


def _meaning(label: Any) -> Any:
    """Return a key that is equal for one label however a file spells it."""
    text = str(label).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    return as_number(text) if PLAIN_NUMBER.fullmatch(text) else text
