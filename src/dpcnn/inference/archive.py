"""The container of models and views: a safetensors file with one JSON description and a checksum. It holds no code."""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from dpcnn.errors import DPCNNError
from dpcnn.files import replacing

FORMAT = 2
_TYPES = {
    "F32": np.float32,
    "I8": np.int8,
    "U8": np.uint8,
    "U16": np.uint16,
    "I64": np.int64,
    "U32": np.uint32,
    "U64": np.uint64,
}
_BLANK = "0" * 8
_CHECKSUM = b'"dpcnn":"'  # its eight digits follow, and count as zeros in the sum
_OPENING = 64  # bytes within which that key stands

Readable = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


@dataclass(frozen=True, eq=False)
class Archive:
    content: bytearray
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]  # views of `content`
    name: str  # for messages

    @classmethod
    def build(cls, kind: str, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Archive":
        from safetensors.numpy import save

        metadata = _BLANK + json.dumps({"kind": kind, "format": FORMAT, **description})
        content = bytearray(save({name: np.asarray(a, order="C") for name, a in arrays.items()}, {"dpcnn": metadata}))
        place, checksum = _checksum(content)
        content[place] = checksum
        return cls.parse(content, kind, f"The new {kind}")

    @classmethod
    def open(cls, source: Readable, kind: str) -> "Archive":
        """Read a copy of it, so that nothing that later happens to the source can change the answers."""
        if isinstance(source, bytes | bytearray | memoryview):
            return cls.parse(bytearray(source), kind, "The data given")
        if isinstance(source, str | os.PathLike):
            try:
                with open(source, "rb") as file:
                    return cls.parse(_read(file), kind, str(source))
            except OSError as error:
                raise DPCNNError(f"Cannot open the {kind} file {source}: {error.strerror}. Check the path.") from error
        if not hasattr(source, "read") or not isinstance(source.read(0), bytes):
            raise DPCNNError(f"Expected a path, bytes or a file opened with 'rb', not {type(source).__name__}.")
        return cls.parse(_read(source), kind, str(getattr(source, "name", "The file given")))

    @classmethod
    def parse(cls, content: bytearray, kind: str, name: str) -> "Archive":
        if content.find(_CHECKSUM, 0, _OPENING) < 0:
            raise DPCNNError(f"{name} is not a dpcnn {kind} file, or is damaged. Check the path, or make it again.")
        try:
            start = 8 + int.from_bytes(content[:8], "little")
            header = json.loads(content[8:start])
            description = json.loads(header.pop("__metadata__")["dpcnn"][len(_BLANK) :])
            version, found = int(description["format"]), description["kind"]
            place, checksum = _checksum(content)
            if version <= FORMAT and content[place] != checksum:
                raise ValueError("wrong checksum")
            arrays = {key: _array(content, start, entry) for key, entry in header.items() if version <= FORMAT}
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            raise DPCNNError(f"{name} is damaged: it was cut short or altered. Copy or make it again.") from error
        if version > FORMAT:
            raise DPCNNError(f"{name} has format {version}, and this dpcnn reads up to {FORMAT}. Upgrade dpcnn.")
        if found != kind:
            raise DPCNNError(f"{name} is a {found} file, and a {kind} file is needed here.")
        return cls(content, description, arrays, name)

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as draft:
            draft.write_bytes(self.content)

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive.parse, (bytearray(self.content), self.description["kind"], "The pickled model")


def _read(file: IO[bytes]) -> bytearray:
    """All of a file, or only its opening if that is not ours: it may be a very large one named by mistake."""
    content = bytearray()
    while piece := file.read(_OPENING if len(content) < _OPENING else -1):
        content += piece
        if len(content) >= _OPENING and content.find(_CHECKSUM, 0, _OPENING) < 0:
            break
    return content


def _array(content: bytearray, start: int, entry: dict[str, Any]) -> np.ndarray:
    first, last = entry["data_offsets"]
    values = np.frombuffer(memoryview(content)[start + first : start + last], _TYPES[entry["dtype"]])
    return values.reshape(entry["shape"])


def _checksum(content: bytearray) -> tuple[slice, bytes]:
    at, view = content.find(_CHECKSUM) + len(_CHECKSUM), memoryview(content)
    total = zlib.crc32(view[at + len(_BLANK) :], zlib.crc32(bytes(view[:at]) + _BLANK.encode()))
    return slice(at, at + len(_BLANK)), b"%08x" % total
