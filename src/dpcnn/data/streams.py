"""Bytes to text: decompression, decoding and whole lines."""

import bz2
import codecs
import gzip
import logging
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from dpcnn.data.source import MAX_ROW_CHARACTERS, Source
from dpcnn.errors import DPCNNError

log = logging.getLogger("dpcnn")

PIECE_BYTES = 1 << 20


@contextmanager
def open_bytes(source: Source) -> Iterator[tuple[IO[bytes], str]]:
    """Yield the decompressed stream and the extension of what it holds. A failed read becomes a user's error."""
    path = Path(source.paths[0])
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if source.paths == ("-",) else stack.enter_context(path.open("rb"))
            if path.suffix.lower() == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                path = Path(_only_member(archive, source))
                stream = archive.open(path.as_posix())
            elif path.suffix.lower() in (".gz", ".bz2", ".xz", ".zst"):
                path = path.with_suffix("")
            yield _decompressed(stream), path.suffix.lower()
    except FileNotFoundError as error:
        raise DPCNNError(f"Cannot read {source}: there is no such file. Check the path.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise DPCNNError(f"Cannot read {source}: {reason}. Check that it is whole and that you may read it.") from error


def _only_member(archive: zipfile.ZipFile, source: Source) -> str:
    members = [item for item in archive.infolist() if not item.is_dir() and not item.filename.startswith("__MACOSX")]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise DPCNNError(f"{source} must hold exactly one file, with no password. Unpack it and name the data.")
    return members[0].filename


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


def choose_encoding(head: bytes, source: Source) -> str:
    """Return the encoding that was asked for, or else the one that chardet finds in the first bytes."""
    if source.encoding:
        return known_encoding(source.encoding)
    import chardet

    found = chardet.detect(head, max_bytes=PIECE_BYTES, compat_names=False)["encoding"]
    encoding = known_encoding("utf-8" if found in ("ascii", None) else str(found))
    if encoding != "utf-8-sig":
        log.info("Reading %s as %s. If that is wrong, pass --encoding.", source, encoding)
    return encoding


def known_encoding(name: str) -> str:
    """Return Python's name for an encoding; for UTF-8, the one that drops a byte-order mark."""
    try:
        "a".encode(name)
    except (LookupError, UnicodeError) as error:
        raise DPCNNError(f"Unknown encoding {name!r}. Try --encoding utf-8, utf-16, gb18030 or cp1252.") from error
    encoding = codecs.lookup(name).name
    return "utf-8-sig" if encoding == "utf-8" else encoding


def decode_file(head: bytes, rest: IO[bytes], source: Source) -> Iterator[str]:
    """Yield a file's text as passages of whole lines."""
    encoding = choose_encoding(head, source)
    ends_lines_with_cr = head.count(b"\r") > 2 * head.count(b"\n")
    pieces = chain([head], iter(lambda: rest.read(PIECE_BYTES), b""))
    return decode_passages(pieces, encoding, source, ends_lines_with_cr)


def decode_passages(
    pieces: Iterable[bytes], encoding: str, source: Source, ends_lines_with_cr: bool = False
) -> Iterator[str]:
    """Yield the lines that each piece completes, as one string in which every line ends with a line feed."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    unfinished: list[str] = []
    unfinished_size = 0
    for piece in chain(pieces, [b""]):
        try:
            text = decoder.decode(piece, final=not piece)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object.count(b"\n", 0, error.start)
            raise undecodable(f"Line {line} of {source}", encoding) from error
        if ends_lines_with_cr:
            text = text.replace("\r", "\n")
        end = text.rfind("\n") + 1
        if unfinished_size + (text.find("\n") if end else len(text)) > MAX_ROW_CHARACTERS:
            raise DPCNNError(
                f"Line {line} of {source} is longer than the limit of {MAX_ROW_CHARACTERS:,} characters. "
                "Save one text per row, for instance as JSON Lines."
            )
        if end:
            passage = "".join([*unfinished, text[:end]]).replace("\r\n", "\n")
            yield passage.removeprefix("\ufeff")
            line += passage.count("\n")
            unfinished, unfinished_size = [], 0
        unfinished.append(text[end:])
        unfinished_size += len(text) - end
    if last := "".join(unfinished).removesuffix("\x1a"):  # the end-of-file mark of DOS
        yield last.removesuffix("\r") + "\n"


def undecodable(place: str, encoding: str) -> DPCNNError:
    return DPCNNError(
        f"{place} is not {encoding.removesuffix('-sig')} text. "
        "Name the encoding with --encoding (such as cp1252, gb18030 or utf-16), or save it as UTF-8."
    )


def split_lines(passage: str) -> list[str]:
    """Split at line feeds only; `str.splitlines` would also split a text at a form feed or U+2028."""
    return passage.split("\n")[:-1]
