"""Tell a file's format: by flag, then by extension, and by content only where those say nothing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO

from dpcnn.data import decoding, streams
from dpcnn.data.formats import delimited, fasttext, folder, json_document, json_lines, parquet, plain, sheet
from dpcnn.data.formats.delimiters import SUFFIXES, find_delimiter
from dpcnn.data.source import NONE, Source
from dpcnn.data.table import Table
from dpcnn.errors import DPCNNError

log = logging.getLogger("dpcnn")

_JSON = (".json", ".jsonl", ".ndjson")
_SPREADSHEET_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NOT_READ = {".yml": "YAML", ".yaml": "YAML", ".xml": "XML", ".arff": "ARFF", ".pdf": "PDF", ".docx": "Word"}
_NOT_READ |= {".arrow": "Arrow", ".feather": "Arrow", ".pkl": "a pickle", ".tar": "tar", ".tgz": "tar"}


@contextmanager
def open_table(source: Source, labelled: bool) -> Iterator[Table]:
    """Open one file, or a folder per class. `labelled` says that it must have labels."""
    if source.paths != ("-",) and Path(source.paths[0]).is_dir():
        yield folder.read(source)
        return
    with streams.open_bytes(source) as (stream, suffix):
        if suffix in _NOT_READ and not source.delimiter:
            raise DPCNNError(f"{source} is {_NOT_READ[suffix]}, which is not read. Save it as CSV or JSON Lines.")
        head = stream.read(streams.PIECE_BYTES)
        if head.startswith(b"PAR1\x15") or suffix == ".parquet":
            yield parquet.read(streams.seekable(head, stream, source), source)
        elif head.startswith(_SPREADSHEET_MAGIC) or suffix == ".xlsx":
            yield sheet.read(streams.seekable(head, stream, source), source)
        else:
            yield _read_text(_decoded(head, stream, source), suffix, source, labelled)


def holds_json_lines(source: Source) -> bool:
    with streams.open_bytes(source) as (stream, suffix):
        return json_lines.is_lines(next(_decoded(stream.read(streams.PIECE_BYTES), stream, source)), suffix)


def _decoded(head: bytes, rest: IO[bytes], source: Source) -> Iterator[str]:
    whole_lines = head[: head.rfind(b"\n") + 1] if len(head) == streams.PIECE_BYTES else head  # no cut character
    encoding = decoding.choose_encoding(whole_lines or head, source)
    texts = decoding.decode(streams.pieces(head, rest), encoding, source)
    if head.count(b"\r") > 2 * head.count(b"\n"):  # the line ends of Excel for Mac
        return (text.replace("\r\n", "\n").replace("\r", "\n") for text in texts)
    return texts


def _read_text(texts: Iterator[str], suffix: str, source: Source, labelled: bool) -> Table:
    start = next(texts)
    texts = chain([start], texts)
    if source.secondary and source.delimiter and (suffix in _JSON or source.delimiter not in start):
        source = replace(source, delimiter=None, header=None)
    lines_only = suffix == ".txt" and not (labelled or source.text or source.header or source.delimiter)
    is_json = not source.delimiter and (suffix in _JSON or json_lines.looks_like_json(start))
    if is_json and not lines_only and start.strip():
        if json_lines.is_lines(start, suffix):
            return json_lines.read(decoding.passages(texts, source), source)
        return json_document.read(texts, source, labelled)

    passages = decoding.passages(texts, source)
    head = next(passages, "")
    if head.count("\n") < 3:  # so that a long first text does not hide the next rows
        head += next(passages, "")
    passages = chain([head], passages)
    if not head.strip() and (labelled or not head):
        return Table.of(iter([]))
    if not source.delimiter and fasttext.has_form(head, labelled, suffix):
        return fasttext.read(passages)
    delimiter = source.delimiter or find_delimiter(head, suffix, source, labelled, tabs_only=lines_only)
    if delimiter and (delimiter != NONE or suffix in SUFFIXES or source.header) and head.strip():
        return delimited.read(head, passages, delimiter, suffix, source, labelled)
    if lines_only and (is_json or find_delimiter(head, "", source, labelled)):
        log.info("Reading each line of %s as one text. If it has columns, name one with --text.", source)
    return plain.read(head, passages, source, labelled)
