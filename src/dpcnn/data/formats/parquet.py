"""Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from dpcnn.data.names import distinct_names
from dpcnn.data.source import Source, check_width
from dpcnn.data.table import CHUNK_CHARACTERS, Block, Origin, Table, rows_at_once
from dpcnn.errors import DPCNNError

_BUFFERED_BYTES = 16 << 20  # shared among the columns


def read(stream: IO[bytes], source: Source) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with _explained(source):
        metadata = pq.read_metadata(stream)
        check_width(metadata.num_columns, source)
        buffer = min(_BUFFERED_BYTES // max(metadata.num_columns, 1), 1 << 20)
        file = pq.ParquetFile(stream, metadata=metadata, buffer_size=buffer, pre_buffer=False)
        schema = file.schema_arrow
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    size = sum(group.total_byte_size for group in groups)
    rows = min(rows_at_once(len(schema)), 1 + CHUNK_CHARACTERS * metadata.num_rows // max(size, 1))
    names = schema.names if len(set(schema.names)) == len(schema) else distinct_names(schema.names)

    def blocks() -> Iterator[Block]:
        if not metadata.num_rows:
            yield {name: pa.nulls(0, kind) for name, kind in zip(names, schema.types, strict=True)}
        with _explained(source):
            for batch in file.iter_batches(rows, use_threads=False):
                yield dict(zip(names, batch.columns, strict=True))

    codec = groups[0].column(0).compression if groups and names else None
    return Table.of(blocks(), origin=Origin(codec=codec, complete=True))


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except pa.ArrowException as error:
        raise DPCNNError(f"{source} is not a whole Parquet file ({error}). Export it again.") from error
