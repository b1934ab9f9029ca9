"""A corpus of any size as word numbers on disk, with each distinct word held once in memory."""

import mmap
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np

from dpcnn.compiled import kernel
from dpcnn.errors import DPCNNError
from dpcnn.text.hashing import build_index, find, insert
from dpcnn.text.tokenizer import Tokenizer, Tokens, batch_bounds, gather_ranges

BLANK = 0  # a word with no letters, in no vocabulary: it stands in for a dropped one
_CHUNK = 1 << 18  # characters tokenised at a time


class TokenStore:
    def __init__(self, tokenizer: Tokenizer, keep_texts: bool = False) -> None:
        self.tokenizer = tokenizer
        self.texts: list[str] | None = [] if keep_texts else None
        self.checksum = 0  # of all texts so far, as tokens
        with _naming_the_folder():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it has no name, so no kill leaves it behind)
        weakref.finalize(self, _close, self._file)
        self._lengths = [np.zeros(1, np.int64)]
        self._keys, self._known = np.zeros(1, np.uint64), 1
        self._index = build_index(self._keys)
        self._letters, self._sizes = [np.empty(0, np.uint32)], [np.zeros(2, np.int64)]

    def add(self, chunks: Iterable[list[str]]) -> np.ndarray:
        """Append texts, and return their document numbers."""
        first = self._count()
        for texts in chunks:
            if self.texts is not None:
                self.texts += texts
            for start, end in batch_bounds(np.fromiter(map(len, texts), np.int64) + 1, _CHUNK):
                self._append(self.tokenizer(texts[start:end]))
        return np.arange(first, self._count())

    def tokens(self) -> Tokens:
        """Everything added so far, mapped from disk."""
        mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY) if self._file.tell() else bytearray()
        offsets, bounds = np.concatenate(self._lengths).cumsum(), np.concatenate(self._sizes).cumsum()
        self._letters = [np.concatenate(self._letters)]
        return Tokens(offsets, np.frombuffer(mapped, np.int32), self._keys[: self._known], self._letters[0], bounds)

    def _count(self) -> int:
        return sum(map(len, self._lengths)) - 1

    def _append(self, tokens: Tokens) -> None:
        if (needed := self._known + len(tokens.keys)) > len(self._keys):
            self._index = build_index(self._keys[: self._known], needed)
            self._keys = np.resize(self._keys, len(self._index) // 2)
        words, new = _number_words(tokens.keys, self._index, self._keys, self._known)
        bounds, letters = gather_ranges(tokens.letters, tokens.bounds[new], tokens.bounds[new + 1])
        self._known += len(new)
        self._letters.append(letters)
        self._sizes.append(np.diff(bounds))
        self._lengths.append(tokens.lengths)
        with _naming_the_folder():
            self._file.write(words.data)
            self._file.flush()
        self.checksum = zlib.crc32(tokens.keys.data, self.checksum)


@contextmanager
def _naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = tempfile.tempdir or "a temporary folder"
        raise DPCNNError(
            f"Cannot store the tokens in {folder}: {error.strerror}. Set TMPDIR to a larger disk."
        ) from error


@kernel
def _number_words(keys: np.ndarray, index: np.ndarray, known: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each token's word number, and which tokens brought a new word. `index` and `known` learn the new ones."""
    words, new, added = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64), 0
    for token in range(len(keys)):
        word = find(index, keys[token])
        if word < 0:
            word = count + added
            insert(index, keys[token], word)
            known[word], new[added] = keys[token], token
            added += 1
        words[token] = word
    return words, new[:added]


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # a full disk, which has been reported
        file.close()
