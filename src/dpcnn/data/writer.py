"""The input's rows with columns added, as CSV, TSV, JSON Lines, Parquet or xlsx."""

import bz2
import gzip
import lzma
import os
import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

import orjson

from dpcnn.data.chunks import Chunk
from dpcnn.data.shards import TABLES
from dpcnn.data.streams import extensions
from dpcnn.data.writers import delimited, json_lines, parquet, sheet
from dpcnn.data.writers.spool import Added, Spool
from dpcnn.errors import DPCNNError
from dpcnn.files import check_writable, replacing

_GZIP_LEVEL = 1  # on English it is over four times as fast as the usual 6, for files a sixth larger


def check_output(path: str | os.PathLike[str], kind: str | None = None) -> None:
    """Fail now, before long work, if `write_rows` would refuse the name or the place."""
    if (kind or extensions(path)[0]) not in TABLES:
        raise DPCNNError(
            f"Cannot tell what format to write {path} in. End its name with {', '.join(TABLES)}, and then with .gz or "
            ".zst to compress it."
        )
    check_writable(path)


def write_rows(path: str | os.PathLike[str], batches: Iterable[tuple[Chunk, Added]], kind: str | None = None) -> None:
    """Write each chunk's rows, followed by their new columns. The extension names the format, unless `kind` does."""
    check_output(path, kind)
    named, compression = extensions(path)
    kind = kind or named
    with (
        replacing(path) as draft,
        tempfile.TemporaryFile(dir=draft.parent) as waiting,
        draft.open("wb") as raw,
        _compressing(raw, compression) as file,
    ):
        spool = Spool(waiting, batches)
        try:
            if kind in (".csv", ".tsv"):
                delimited.write(file, spool, "," if kind == ".csv" else "\t")
            elif kind == ".parquet":
                parquet.write(file, spool)
            elif kind == ".xlsx":
                sheet.write(file, spool, draft.parent)
            else:
                json_lines.write(file, spool)
        except (UnicodeEncodeError, orjson.JSONEncodeError, RecursionError) as error:
            raise DPCNNError(
                f"Cannot write {path}: a value is broken or nested too deeply ({error}). Mend it in the input."
            ) from error


def _compressing(file: IO[bytes], compression: str) -> AbstractContextManager[Any]:
    if compression == ".gz":
        return gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)  # no name or time, so a rerun gives the same bytes
    if compression == ".zst":
        import pyarrow

        return pyarrow.CompressedOutputStream(file, "zstd")
    if compression == ".bz2":
        return bz2.open(file, "wb")
    return lzma.open(file, "wb") if compression == ".xz" else nullcontext(file)
