"""Labels on rows, in memory that grows with the rows and never with rows times classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpcnn.data.labels import Labels

NO_LABEL = -1
_CODE_BITS = 16  # room for a model's classes and the data's together


@dataclass(frozen=True)
class Marks:
    """The row `rows[i]` has the class `codes[i]`. They are in the order of the rows."""

    rows: np.ndarray
    codes: np.ndarray
    probabilities: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Marks":
        return Marks(self.rows[which], self.codes[which], self.probabilities[which])

    @classmethod
    def true(cls, labels: Labels) -> "Marks":
        counts = 1 if labels.offsets is None else np.diff(labels.offsets)
        return cls(np.arange(len(labels)).repeat(counts), labels.codes.astype(np.int64), np.ones(len(labels.codes)))

    @classmethod
    def likeliest(cls, probabilities: np.ndarray, first_row: int) -> "Marks":
        return cls(first_row + np.arange(len(probabilities)), probabilities.argmax(1), probabilities.max(1))

    @classmethod
    def joined(cls, parts: Sequence["Marks"]) -> "Marks":
        return cls(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.probabilities for part in parts]),
        )

    def among(self, others: "Marks") -> np.ndarray:
        """Which of these marks `others` has too."""
        return np.isin(self._keys(), others._keys(), assume_unique=True)

    def on(self, row: int) -> "Marks":
        return self[self.rows.searchsorted(row) : self.rows.searchsorted(row, "right")]

    def padded(self, rows: np.ndarray) -> "Marks":
        """With NO_LABEL on each of `rows` that has no mark."""
        bare = np.setdiff1d(rows, self.rows)
        marks = Marks.joined([self, Marks(bare, np.full(len(bare), NO_LABEL), np.zeros(len(bare)))])
        return marks[np.argsort(marks.rows, kind="stable")]

    def _keys(self) -> np.ndarray:
        return self.rows << _CODE_BITS | self.codes
