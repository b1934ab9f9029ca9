"""Compiled code, kept between runs.

Numba's own cache watches only a kernel's file, though the code holds what it inlined from others. It also ignores a
folder that it cannot write, such as one baked into a read-only image.
"""

import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba.core import caching, serialize
from numba.core.compiler import CompileResult
from numba.misc.appdirs import AppDirs

# A regular expression, since parsing the modules would slow every start.
_IMPORT = re.compile(r"^(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)
_SEAL_BYTES = hashlib.sha256().digest_size


class _Source(NamedTuple):
    spec: object  # a reload makes a new one
    digest: bytes
    imports: set[str]


_sources: dict[str, _Source] = {}


class KernelCache(caching.NullCache):
    """One file for each signature and processor. It starts with a seal: a hash of the sources and of the code."""

    def __init__(self, function: Callable[..., Any], needs_runtime: bool) -> None:
        self._function, self._needs_runtime = function, needs_runtime
        self._stamp = source_stamp(function.__module__)  # now, as the files may change while the program runs

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        if self._needs_runtime:  # to make arrays. Loading it imports most of Numba, which takes a third of a second
            context.refresh()
        for path in self._paths(signature, context.codegen()):
            try:
                content = path.read_bytes()
            except OSError:
                continue
            seal, code = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
            if seal == self._seal(code):
                return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        code = serialize.dumps(result._reduce())
        for path in self._paths(signature, result.codegen):
            with suppress(OSError):
                _write(path, self._seal(code) + code)
                return

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + code).digest()

    def _paths(self, signature: Any, codegen: Any) -> Iterator[Path]:
        """In NUMBA_CACHE_DIR, beside the source, and in the user's cache folder."""
        function = self._function
        source = Path(function.__code__.co_filename)
        closure = serialize.dumps([cell.cell_contents for cell in function.__closure__ or ()])
        variant = (signature, closure, codegen.magic_tuple(), numba.__version__, sys.implementation.cache_tag)
        name = f"{source.stem}.{function.__name__}.{_short_hash((function.__qualname__, variant))}.kernel"
        subfolder = f"{source.parent.name}_{_short_hash(str(source.parent))}"
        if chosen := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
            yield Path(chosen, subfolder, name)
        yield source.parent / "__pycache__" / name
        yield Path(AppDirs("numba", appauthor=False).user_cache_dir, subfolder, name)


def source_stamp(name: str) -> bytes:
    """A hash of a loaded module's source and of all that it imports from its package, directly or not."""
    prefix = name.partition(".")[0] + "."
    sources, waiting = {}, {name}
    while waiting:
        module = waiting.pop()
        sources[module] = _source(module)
        waiting |= {
            other
            for other in sources[module].imports
            if other.startswith(prefix) and other in sys.modules and other not in sources
        }
    return hashlib.sha256(b"".join(sources[module].digest for module in sorted(sources))).digest()


def _source(name: str) -> _Source:
    """Read once for each load of the module."""
    module = sys.modules[name]
    if name not in _sources or _sources[name].spec is not module.__spec__:
        content = Path(getattr(module, "__file__", None) or "").read_bytes()
        imports = set()
        for origin, members, plain in _IMPORT.findall(content.decode()):
            imports.add(origin or plain)
            imports.update(f"{origin}.{member}" for member in re.findall(r"\w+", members))  # a member may be a module
        _sources[name] = _Source(module.__spec__, hashlib.sha256(content).digest(), imports)
    return _sources[name]


def _short_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _write(path: Path, content: bytes) -> None:
    """Other processes may be reading or writing the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
