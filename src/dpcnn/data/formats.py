"""Tell a source's format, by its content first and its extension second."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

from dpcnn.data import binary, delimited, folders, lines, records
from dpcnn.data.source import Source, Table
from dpcnn.data.streams import PIECE_BYTES, decode_file, open_bytes

_SPREADSHEET_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_table(source: Source, labelled: bool) -> Iterator[Table]:
    """Open a source. Label columns are looked for only if `labelled`."""
    if source.paths != ("-",) and Path(source.paths[0]).is_dir():
        yield folders.read_folder(source)
        return
    with open_bytes(source) as (stream, suffix):
        head = stream.read(PIECE_BYTES)
        if head.startswith(b"PAR1\x15") or suffix == ".parquet":
            yield binary.read_parquet(_rewound(head, stream), source, labelled)
        elif head.startswith(_SPREADSHEET_MAGIC) or suffix == ".xlsx":
            yield binary.read_sheet(_rewound(head, stream), source, labelled)
        else:
            yield _read_text(decode_file(head, stream, source), suffix, source, labelled)


def _rewound(head: bytes, stream: IO[bytes]) -> IO[bytes]:
    if isinstance(stream, io.BufferedReader) and stream.seekable():
        stream.seek(0)
        return stream
    return io.BytesIO(head + stream.read())


def _read_text(passages: Iterator[str], suffix: str, source: Source, labelled: bool) -> Table:
    head = next(passages, "") + next(passages, "")  # two, so that a long first text does not hide the second row
    passages = chain([head], passages)
    if not head.strip():
        return Table(iter([]), [], []) if labelled or not head else lines.read_plain(passages, source, labelled)
    if suffix in records.SUFFIXES or records.looks_like_json(head):
        return records.read_json(head, passages, suffix, source, labelled)
    if lines.looks_like_fasttext(head):
        return lines.read_fasttext(passages)
    if delimiter := delimited.find_delimiter(head, suffix, source, labelled):
        return delimited.read_delimited(head, passages, delimiter, suffix, source, labelled)
    return lines.read_plain(passages, source, labelled)
