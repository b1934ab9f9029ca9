"""Arrow arrays as Python objects, with or without pandas."""

from contextlib import suppress
from typing import Any

from dpcnn.errors import DPCNNError


def arrow_cells(array: Any) -> list[Any]:
    import pyarrow as pa

    try:
        return _without_nanoseconds(array).to_pylist()
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise DPCNNError(f"Cannot read a Parquet column of type {array.type} ({error}). Save it as text.") from error


def _without_nanoseconds(array: Any) -> Any:
    """Python's times end at microseconds, so finer ones become text."""
    import pyarrow as pa

    if "[ns" not in str(array.type):
        return array
    with suppress(pa.ArrowInvalid):  # the cast would lose digits
        return array.cast(_coarser(array.type, as_text=False))
    return array.cast(_coarser(array.type, as_text=True))


def _coarser(kind: Any, as_text: bool) -> Any:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_coarser(field.type, as_text)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_coarser(kind.key_type, as_text), _coarser(kind.item_type, as_text))
    if pa.types.is_nested(kind):
        return pa.large_list(_coarser(kind.value_type, as_text))
    if getattr(kind, "unit", None) != "ns":
        return kind
    if as_text:
        return pa.string()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
