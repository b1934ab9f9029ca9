"""Word-vector files: word2vec (text and binary), GloVe and fastText's .vec, plain or gzipped, read as a stream."""

import gzip
import zlib
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import IO

import numpy as np

from dpcnn.errors import DPCNNError
from dpcnn.text.hashing import build_index, find_all
from dpcnn.text.tokenizer import Tokenizer

_BLOCK = 4096  # entries held at a time


def read_vectors(
    path: str, tokenizer: Tokenizer, wanted: np.ndarray, leading: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The keys and vectors of the `wanted` words and of the file's first `leading` ones.

    Where several entries fold to one word, the first wins: these files list frequent words first.
    """
    index, found = build_index(wanted), {}
    try:
        with gzip.open(path) if path.endswith(".gz") else open(path, "rb") as file:
            entries = _entries(file)  # type: ignore[arg-type]
            for first in count(0, _BLOCK):
                if not (block := list(islice(entries, _BLOCK))):
                    break
                tokens = tokenizer([word.decode(errors="replace") for word, _ in block])
                (single,) = (tokens.lengths == 1).nonzero()
                keys = tokens.keys[tokens.offsets[single]]
                kept = (find_all(index, keys) >= 0) | (first + single < leading)
                for key, entry in zip(keys[kept].tolist(), single[kept], strict=True):
                    if key not in found:
                        values = block[entry][1]
                        found[key] = np.array(values.split() if isinstance(values, bytes) else values, np.float32)
        vectors = np.array(list(found.values()))
        if not np.isfinite(vectors).all():
            raise ValueError("some values are not finite")
    except OSError as error:
        raise DPCNNError(f"Cannot read the word vectors {path}: {error.strerror or error}. Check the path.") from error
    except (ValueError, EOFError, zlib.error) as error:
        raise DPCNNError(
            f"{path} is damaged, or is not a word2vec, GloVe or fastText .vec file: {str(error)[:100]}."
        ) from error
    if not found:
        raise DPCNNError(f"{path} has a vector for none of the words of the training texts. Check its language.")
    return np.array(list(found), np.uint64), vectors


def _entries(file: IO[bytes]) -> Iterator[tuple[bytes, bytes | np.ndarray]]:
    """Each word with its vector, which in a text file is left unparsed: most are not wanted."""
    line = file.readline(1 << 20).removeprefix(b"\xef\xbb\xbf")
    fields = line.split()
    if len(fields) != 2 or not all(map(bytes.isdigit, fields)):  # GloVe has no header
        if len(np.array(fields[1:], np.float32)) < 2:
            raise ValueError("its first line is neither a header nor a vector")
        yield from _text_entries(chain([line], file), len(fields) - 1)
        return
    promised, dim = map(int, fields)
    if not dim:
        raise ValueError("its header promises vectors of no numbers")
    start = file.tell()
    numbers = file.readline(1 << 20).partition(b" ")[2]
    textual = len(numbers.split()) > dim // 2 and not numbers.translate(None, b"0123456789+-.eEnaif \t\r\n")
    file.seek(start)
    seen = 0
    for entry in _text_entries(file, dim) if textual else _binary_entries(file, dim):
        seen += 1
        yield entry
    if seen != promised:
        raise ValueError(f"its header promises {promised:,} words, and it has {seen:,}")


def _text_entries(lines: Iterator[bytes], dim: int) -> Iterator[tuple[bytes, bytes]]:
    for number, line in enumerate(lines, 1):
        word, _, values = line.rstrip().replace(b"\t", b" ").partition(b" ")
        if word and values.count(b" ") + 1 < dim:
            raise ValueError(f"entry {number:,} has fewer than {dim} numbers")
        if word and values.count(b" ") + 1 == dim:  # with more, the word itself has spaces, and so matches no token
            yield word, values
        elif values:
            yield b"", values


def _binary_entries(file: IO[bytes], dim: int) -> Iterator[tuple[bytes, np.ndarray]]:
    buffer, at = b"", 0
    while piece := file.read(1 << 20):
        buffer, at = buffer[at:] + piece, 0
        while 0 <= (space := buffer.find(b" ", at)) < len(buffer) - 4 * dim:
            yield buffer[at:space].lstrip(b"\n"), np.frombuffer(buffer, "<f4", dim, space + 1)
            at = space + 1 + 4 * dim
    if buffer[at:].strip():
        raise ValueError("it ends in the middle of a vector")
