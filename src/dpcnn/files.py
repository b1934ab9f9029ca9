"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dpcnn.errors import DPCNNError

_drafts: set[Path] = set()  # the files and folders of every write in progress


@contextmanager
def replacing(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path beside `destination` to write to, and rename it into place if the block ends well."""
    target = _target(destination)
    try:
        with _draft(target.parent, target.suffix) as draft:
            if target.exists():
                draft.touch(0o600)  # the old file may be private
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise _unwritable(destination, error) from error


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a private folder for a library's temporary files, and remove it however the block ends."""
    with _draft(parent) as folder:
        folder.mkdir(mode=0o700)
        yield folder


def remove_drafts() -> None:
    """Remove what every write in progress has written. For a process that is about to end without unwinding."""
    for draft in list(_drafts):
        _remove(draft)


@contextmanager
def _draft(parent: Path, suffix: str = "") -> Iterator[Path]:
    draft = parent / f".{secrets.token_hex(4)}.draft{suffix}"
    _drafts.add(draft)
    try:
        yield draft
    finally:
        _remove(draft)
        _drafts.discard(draft)


def _remove(draft: Path) -> None:
    with suppress(OSError):  # it was never made, or has been renamed
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def check_writable(destination: str | os.PathLike[str]) -> None:
    """Fail now, before long work, if `replacing` would fail after it."""
    try:
        with _draft(_target(destination).parent) as probe:
            probe.touch()
    except OSError as error:
        raise _unwritable(destination, error) from error


def _target(destination: str | os.PathLike[str]) -> Path:
    target = Path(destination).resolve()  # through a link, so that the link survives
    if target.exists() and not target.is_file():
        raise DPCNNError(f"Cannot write {destination}: it is a folder or a device. Name a file.")
    return target


def _unwritable(destination: str | os.PathLike[str], error: OSError) -> DPCNNError:
    return DPCNNError(f"Cannot write {destination}: {error.strerror or error}. Choose another place, or make room.")
