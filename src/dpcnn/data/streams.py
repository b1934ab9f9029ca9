"""A file's bytes, unpacked."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

from dpcnn.data.source import MAX_WHOLE_BYTES, Source, too_large
from dpcnn.errors import DPCNNError

PIECE_BYTES = 1 << 20
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


def extensions(path: str | os.PathLike[str]) -> tuple[str, str]:
    """Return the extensions of a name's format and of its compression, in lower case. Either may be empty."""
    name = PurePath(PurePath(path).name.lower())
    if name.suffix in COMPRESSIONS:
        return PurePath(name.stem).suffix, name.suffix
    return name.suffix, ""


@contextmanager
def open_bytes(source: Source) -> Iterator[tuple[IO[bytes], str]]:
    """Yield the unpacked stream of one file, and the extension of what it holds."""
    (name,) = source.paths
    with reading(source), ExitStack() as stack:
        stream: Any = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))
        if extensions(name) == (".zip", ""):
            archive = stack.enter_context(zipfile.ZipFile(stream))
            stream = _only_member(archive, source)
            name = stream.name
        yield _decompressed(stream), extensions(name)[0]


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Turn a failed read into a user's error."""
    try:
        yield
    except RecursionError as error:
        raise DPCNNError(f"Cannot read {source}: a value is nested too deeply. Flatten or remove it.") from error
    except FileNotFoundError as error:
        raise DPCNNError(f"Cannot read {source}: there is no such file. Check the path.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise DPCNNError(f"Cannot read {source}: {reason}. Check that it is whole and that you may read it.") from error


def _only_member(archive: zipfile.ZipFile, source: Source) -> IO[bytes]:
    members = [item for item in archive.infolist() if not item.is_dir() and not item.filename.startswith("__MACOSX")]
    if len(members) != 1:
        raise DPCNNError(f"{source} must hold exactly one file, not {len(members)}. Unpack it and name the data.")
    try:
        return archive.open(members[0])
    except RuntimeError as error:
        raise DPCNNError(
            f"{source} has a password, or a compression method such as Deflate64 that Python does not read. "
            "Unpack it and name the data."
        ) from error


def _decompressed(stream: Any) -> Any:
    start = stream.peek(10) if hasattr(stream, "peek") else b""
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(stream)
    if start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
        return bz2.open(stream)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(stream)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        import pyarrow

        return pyarrow.CompressedInputStream(stream, "zstd")
    return stream


def pieces(head: bytes, rest: IO[bytes]) -> Iterator[bytes]:
    piece = head
    while piece:
        yield piece
        piece = rest.read(PIECE_BYTES)


def seekable(head: bytes, rest: IO[bytes], source: Source) -> IO[bytes]:
    """Return the whole stream from its start. One that is compressed or piped has to be held in memory."""
    if isinstance(rest, io.BufferedReader) and rest.seekable():
        rest.seek(0)
        return rest
    return gathered(pieces(head, rest), source)


def gathered(parts: Iterator[bytes], source: Source) -> io.BytesIO:
    whole = io.BytesIO()
    for part in parts:
        if whole.tell() + len(part) > MAX_WHOLE_BYTES:
            raise too_large(source)
        whole.write(part)
    whole.seek(0)
    return whole
