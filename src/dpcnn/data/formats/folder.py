"""A folder per class, with a file per text."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dpcnn.data.decoding import choose_encoding, undecodable
from dpcnn.data.source import MAX_WHOLE_BYTES, Source, too_large
from dpcnn.data.streams import PIECE_BYTES
from dpcnn.data.table import CHUNK_CHARACTERS, CHUNK_ROWS, Block, Origin, Table
from dpcnn.errors import DPCNNError

_NOT_TEXTS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".gz", ".zip")
_CLUTTER = ("Thumbs.db", "desktop.ini", "__MACOSX")
_DEEPEST = 10  # a link may lead back to its own folder


def read(source: Source) -> Table:
    """Files beside the class folders are texts without a label."""
    root = Path(source.paths[0])
    files = visible_files(root)
    for file in files:
        if root not in file.parents[:2] or file.suffix.lower() in _NOT_TEXTS:
            raise DPCNNError(
                f"{source} holds {file.relative_to(root)}, but a folder must hold either shards, or one folder per "
                "class with one text file per example. Name such a folder, or the data files."
            )
    # Most single texts are too short to tell their encoding, so it is found once, from files of every class.
    spread = files[:: len(files) // 500 + 1]
    sample = b"\n".join(_read(file)[:PIECE_BYTES] for file in spread)
    blocks = _blocks(root, files, choose_encoding(sample, source))
    return Table.of(blocks, origin=Origin(frozenset(["label"])), text=["text"], label=["label"], has_columns=False)


def visible_files(folder: Path, levels: int = _DEEPEST) -> list[Path]:
    """Return the files in and below a folder, in order, without hidden ones and Office's lock files."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise _unreadable(folder, error) from error
    files = []
    for entry in entries:
        if not entry.name.startswith((".", "~$")) and entry.name not in _CLUTTER:
            path = folder / entry.name
            files += visible_files(path, levels - 1) if entry.is_dir() and levels else [path]
    return files


def _blocks(root: Path, files: list[Path], encoding: str) -> Iterator[Block]:
    block: dict[str, list[Any]] = {"file": [], "text": [], "label": []}
    size = 0
    for file in files:
        try:
            text = _read(file).decode(encoding).replace("\r\n", "\n").rstrip("\n")
        except UnicodeError as error:
            raise undecodable(str(file), encoding) from error
        block["file"].append(file.relative_to(root).as_posix())
        block["text"].append(text)
        block["label"].append("" if file.parent == root else file.parent.name)
        size += len(text)
        if size >= CHUNK_CHARACTERS or len(block["text"]) == CHUNK_ROWS or file is files[-1]:
            yield block
            block, size = {name: [] for name in block}, 0


def _read(file: Path) -> bytes:
    try:
        if file.stat().st_size > MAX_WHOLE_BYTES:
            raise too_large(Source(str(file)))
        return file.read_bytes()
    except OSError as error:
        raise _unreadable(file, error) from error


def _unreadable(path: Path, error: OSError) -> DPCNNError:
    return DPCNNError(f"Cannot read {path}: {error.strerror}. Check its permissions.")
