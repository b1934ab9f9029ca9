"""Python containers (lists, NumPy, pandas, Polars, Arrow, Hugging Face) as plain lists."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from dpcnn.errors import DPCNNError


def as_texts(values: Any) -> list[str]:
    """Return one string per row; a missing value is the empty text."""
    if type(values) is not list:
        names = frame_names(values)
        if names is not None and len(names) != 1:
            raise DPCNNError(f"Expected one column of texts, got the columns {names}. Pass the one with the texts.")
        values = as_list(values[names[0]] if names else values, "texts")
    if set(map(type, values)) <= {str}:
        return values
    return [_as_text(value) for value in values]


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
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def is_missing(value: Any) -> bool:
    """Tell whether a value is None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")
