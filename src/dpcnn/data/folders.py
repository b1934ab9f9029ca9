"""A folder per class, with a file per text."""

from collections.abc import Iterator
from pathlib import Path

from dpcnn.data.source import CHUNK_CHARACTERS, CHUNK_ROWS, Block, Source, Table
from dpcnn.data.streams import PIECE_BYTES, choose_encoding, undecodable
from dpcnn.errors import DPCNNError

_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".gz", ".zip")


def read_folder(source: Source) -> Table:
    """Files beside the class folders are texts without a label."""
    root = Path(source.paths[0])
    files = [file for entry in _entries(root) for file in (_entries(entry) if entry.is_dir() else [entry])]
    for file in files:
        if file.is_dir() or file.suffix.lower() in _TABLES:
            raise DPCNNError(
                f"{source} holds {file.relative_to(root)}, but a folder must hold one folder per class, with one text "
                "file per example. Name such a folder, or a single data file."
            )
    # Most single texts are too short to tell their encoding, so it is found once, from files of every class.
    spread = files[:: len(files) // 500 + 1]
    encoding = choose_encoding(b"".join(map(_read, spread))[:PIECE_BYTES], source)
    return Table(_blocks(root, files, encoding), ["text"], ["label"])


def _entries(folder: Path) -> list[Path]:
    try:
        names = sorted(entry.name for entry in folder.iterdir())
    except OSError as error:
        raise _unreadable(folder, error) from error
    clutter = ("Thumbs.db", "desktop.ini", "__MACOSX")
    return [folder / name for name in names if not name.startswith(".") and name not in clutter]


def _blocks(root: Path, files: list[Path], encoding: str) -> Iterator[Block]:
    block: Block = {"file": [], "text": [], "label": []}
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
        return file.read_bytes()
    except OSError as error:
        raise _unreadable(file, error) from error


def _unreadable(path: Path, error: OSError) -> DPCNNError:
    return DPCNNError(f"Cannot read {path}: {error.strerror}. Check its permissions.")
