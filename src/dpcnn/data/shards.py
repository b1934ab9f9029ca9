"""The files that DATA stands for, and the name of each one's output."""

import logging
from dataclasses import replace
from functools import partial
from os.path import relpath
from pathlib import Path

from dpcnn.data.formats.folder import visible_files
from dpcnn.data.formats.opening import holds_json_lines
from dpcnn.data.source import Source
from dpcnn.data.streams import extensions
from dpcnn.errors import DPCNNError
from dpcnn.shortening import some

log = logging.getLogger("dpcnn")

TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx")  # the formats that are written too


def files_of(source: Source) -> list[Source]:
    """Return a source for each file, in order. A folder of shards stands for its files; a folder per class stays."""
    return [file for file, _ in _files(source)]


def outputs_of(source: Source, folder: Path) -> list[tuple[Source, Path, str]]:
    """Return each file with its output in `folder`, and that output's format: its own if we write it."""
    for path in source.paths or ("-",):
        if path == "-":
            raise DPCNNError(f"Standard input has no name to give a file in {folder}. Name a file with -o.")
        if Path(path).is_dir() and folder.resolve().is_relative_to(Path(path).resolve()):
            raise DPCNNError(f"{folder} lies within the input {path}, so a later run would read it. Choose another.")
    outputs: dict[str, tuple[Source, Path, str]] = {}
    for file, name in _files(source):
        kind, compression = extensions(name)
        if kind not in TABLES:
            if not (kind == ".json" and holds_json_lines(file)):
                stem = name.with_suffix("") if compression else name
                name = stem.with_suffix(".jsonl" + compression)
            kind = ".jsonl"
        first, *_ = outputs.setdefault(str(name).casefold(), (file, folder / name, kind))
        if first is not file:
            raise DPCNNError(f"{first} and {file} would both be written to {folder / name}. Rename one of them.")
    return list(outputs.values())


def _files(source: Source) -> list[tuple[Source, Path]]:
    """Each file comes with its name below the folder that was given."""
    files = []
    for path in source.paths:
        root = Path(path)
        shards = _shards(root) if path != "-" and root.is_dir() else []
        files += [(replace(source, path=str(shard)), shard.relative_to(root)) for shard in shards]
        if not shards:
            files.append((replace(source, path=path), Path(root.absolute().name)))
    return files


def _shards(root: Path) -> list[Path]:
    """Spark and Arrow start the names of their own bookkeeping with an underscore."""
    files = [file for file in visible_files(root) if not any(part[0] == "_" for part in file.relative_to(root).parts)]
    tables = [file for file in files if _is_table(file)]
    shards = tables or [file for file in files if file.parent == root and extensions(file)[0] == ".json"]
    others = sorted(set(files) - set(shards))
    if not shards or sum(file.parent != root for file in others) > len(shards):
        return []
    name = partial(relpath, start=root)
    log.info("Reading %s file(s) in %s: %s.", f"{len(shards):,}", root, some(shards, spell=name))
    if others:
        log.info("Leaving out %s other file(s) there: %s.", f"{len(others):,}", some(others, spell=name))
    return shards


def _is_table(file: Path) -> bool:
    """A plain .json file beside shards describes them."""
    kind, compression = extensions(file)
    return kind in TABLES or (kind == ".json" and bool(compression))
