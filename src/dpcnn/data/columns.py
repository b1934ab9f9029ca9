"""Python containers (lists, NumPy, pandas, Polars, Arrow, Hugging Face) as plain lists."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from dpcnn.errors import DPCNNError


def as_texts(values: Any, columns: Sequence[str] = ()) -> list[str]:
    """Return one string per row; a missing value is the empty text. A frame's columns are joined.

    `columns` names those that a model was trained on. A frame that has them gives just those, in that order.
    """
    if type(values) is not list:
        if names := frame_names(values):
            return join_texts([as_texts(values[name]) for name in _text_columns(names, columns)])
        values = as_list(values, "texts")
    if set(map(type, values)) <= {str}:
        return values
    return [_as_text(value) for value in values]


def join_texts(columns: list[list[str]]) -> list[str]:
    """Join each row's texts with a space, leaving out the empty ones."""
    if len(columns) == 1:
        return columns[0]
    return [" ".join(filter(None, row)) for row in zip(*columns, strict=True)]


def _text_columns(names: list[Any], trained_on: Sequence[str]) -> list[Any]:
    by_name = {str(name): name for name in names}
    if len(by_name) < len(names):
        raise DPCNNError(f"Some of the columns {names} share a name. Rename them.")
    missing = [name for name in trained_on if name not in by_name]
    if trained_on and not missing:
        return [by_name[name] for name in trained_on]
    if len(missing) < len(trained_on) or (trained_on and len(names) not in (1, len(trained_on))):
        raise DPCNNError(
            f"Expected the columns {list(trained_on)}, which the model was trained on, but got {names}. "
            "Pass those columns, or one column of texts."
        )
    return names


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray) and len(value) == 1:
        value = value[0]
    if isinstance(value, list | tuple | np.ndarray | Mapping | Set):
        raise DPCNNError(f"Expected one string per row, got {value!r:.60}. Pass one column of whole texts.")
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError as error:
            raise DPCNNError(f"The text {value!r:.60} is not UTF-8. Decode the texts first.") from error
    return "" if is_missing(value) else str(value)


def frame_names(values: Any) -> list[Any] | None:
    """Return the column names of a data frame, an Arrow table or a data set; None for anything else."""
    for attribute in ("column_names", "columns"):
        if hasattr(type(values), attribute):  # on the type, as a pandas Series offers its index as attributes
            return list(getattr(values, attribute))
    return None


def as_list(values: Any, what: str = "values") -> list[Any]:
    """Return the rows of one column or array as Python objects."""
    single = isinstance(values, str | bytes) or getattr(values, "ndim", None) == 0
    if single or isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise DPCNNError(
            f"Expected a list or column of {what}, got one {type(values).__name__}. Pass a list, even for one row."
        )
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":  # `tolist` makes integers of nanoseconds
        return list(values)
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def is_missing(value: Any) -> bool:
    """Tell whether a value is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")
