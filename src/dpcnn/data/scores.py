"""The numbers that regression learns, from a file's cells or from Python."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from dpcnn.data.columns import as_list, frame_names, is_missing
from dpcnn.data.labels import Scores
from dpcnn.errors import DPCNNError

_NUMBER = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_LARGEST = float(np.finfo(np.float32).max)  # the network computes in float32


def as_score(cell: Any) -> float | None:
    """Return a cell's finite number, NaN if it is empty, or None if it is anything else. `3,5` is 3.5."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, str):
        text = cell.strip().replace("\N{MINUS SIGN}", "-")
        if not text:
            return math.nan
        cell = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
    if isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64):
        number: Any = cell
        return float(number) if -_LARGEST <= number <= _LARGEST else None
    return None


class ScoreReader:
    """Turns cells into scores a batch at a time, and sees to it that a comma means one thing throughout."""

    def __init__(self) -> None:
        self._unclear: str | None = None  # the first cell such as 1,234, with its place
        self._decimal_commas = False

    def read(self, cells: list[Any], place: Callable[[int], str]) -> np.ndarray:
        """Return the cells' scores, with NaN where there is none. `place` names a cell's row from its index."""
        scores = list(map(as_score, cells))
        for row, (cell, score) in enumerate(zip(cells, scores, strict=True)):
            if score is None:
                raise DPCNNError(
                    f"{place(row)} has the score {cell!r:.60}, which is not a finite number. "
                    "Mend it, or empty it to skip the row."
                )
            if isinstance(cell, str) and "," in cell:
                if not _THOUSANDS.fullmatch(cell.strip()):
                    self._decimal_commas = True
                elif self._unclear is None:
                    self._unclear = f"{place(row)} has the score {cell!r}"
        return np.array(scores, np.float64)

    def finish(self) -> None:
        if self._unclear and not self._decimal_commas:
            raise DPCNNError(
                f"{self._unclear}, whose comma may mark decimals or thousands. "
                "Save the scores with a decimal point, and no mark between thousands."
            )


def encode_scores(values: Any) -> Scores:
    """Encode a Python column of scores. A missing one becomes NaN. Rows are counted from 0, as Python does."""
    names = frame_names(values)
    if names and len(names) == 1:
        values = values[names[0]]
    elif isinstance(values, np.ndarray) and values.shape[1:] == (1,):
        values = np.asarray(values)[:, 0]
    elif names or getattr(values, "ndim", 1) > 1:
        raise DPCNNError("Expected one score per text, got several columns. Pass one, or fit a model for each.")
    reader = ScoreReader()
    scores = reader.read(as_list(values, "scores"), lambda row: f"Row {row:,} (counting from 0)")
    reader.finish()
    return Scores(scores)
