"""Parquet. A Parquet input's columns keep their types, and a column that no one type holds becomes text."""

import datetime
from collections.abc import Iterator
from typing import IO, Any

from dpcnn.data.table import cells
from dpcnn.data.writers.cells import as_number, cell_text
from dpcnn.data.writers.spool import WHOLE, Spool
from dpcnn.errors import DPCNNError

_GROUP_BYTES = 8 << 20
_GROUP_BYTES_A_COLUMN = 8 << 10  # the writer holds about 1 KB for each column of each row group until it closes
_CODECS = {"UNCOMPRESSED": "none", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4", "LZ4_RAW": "lz4"}


def write(file: IO[bytes], spool: Spool) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    spool.fill(holds=lambda spellings: spellings == {WHOLE} or (bool(spellings) and WHOLE not in spellings))
    types = _types(spool)
    schema = pa.schema([(name, pa.string() if kind is None else kind) for name, kind in types.items()])
    try:
        with pyarrow.parquet.ParquetWriter(
            file, schema, compression=_CODECS.get(spool.codec or "", "snappy")
        ) as writer:
            for group in _row_groups(spool, types, schema):
                writer.write_table(pa.Table.from_batches(group, schema))
    except pa.ArrowException as error:
        raise DPCNNError(f"Parquet cannot hold these columns ({error}). Write .jsonl instead.") from error


def _row_groups(spool: Spool, types: dict[str, Any], schema: Any) -> Iterator[list[Any]]:
    import pyarrow as pa

    group, size = [], 0
    for block in spool.blocks():
        group.append(pa.record_batch([_typed(block[name], kind) for name, kind in types.items()], schema=schema))
        size += group[-1].get_total_buffer_size()
        if size >= max(_GROUP_BYTES, _GROUP_BYTES_A_COLUMN * len(types)):
            yield group
            group, size = [], 0
    if group:
        yield group


def _types(spool: Spool) -> dict[str, Any]:
    """Return each column's type, or None where it must be text."""
    import pyarrow as pa

    types: dict[str, Any] = dict.fromkeys(spool.names, pa.null())
    for block in spool.blocks():
        for name, known in types.items():
            try:
                if known is not None and (found := _array(block[name]).type) != known:
                    schemas = [pa.schema([(name, kind)]) for kind in (known, found)]
                    types[name] = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
            except (pa.ArrowException, OverflowError, RecursionError):
                types[name] = None
    return {name: None if "struct<>" in str(kind) else kind for name, kind in types.items()}  # Parquet has no {}


def _typed(column: Any, kind: Any) -> Any:
    import pyarrow as pa

    if kind is None:
        return pa.array(map(cell_text, cells(column)), pa.string())
    return _array(column, kind)


def _array(column: Any, kind: Any = None) -> Any:
    import pyarrow as pa

    if not isinstance(column, list):
        return column if kind is None or column.type == kind else column.cast(kind)
    kinds = set(map(type, column))
    if kinds <= {type(None)}:
        return pa.nulls(len(column), kind)
    if {datetime.date, datetime.datetime} <= kinds:  # Arrow would drop the times
        column = [_at_midnight(value) if type(value) is datetime.date else value for value in column]
    if not kinds <= {str, int, float, type(None)}:
        column = _with_numbers(column)
    return pa.array(column, kind)


def _with_numbers(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    return as_number(value)


def _at_midnight(day: datetime.date) -> datetime.datetime:
    return datetime.datetime.combine(day, datetime.time())
