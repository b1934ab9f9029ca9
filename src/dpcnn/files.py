"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dpcnn.errors import DPCNNError


@contextmanager
def replacing(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path beside `destination` to write to, and rename it into place if the block ends well."""
    target = _target(destination)
    draft = target.with_name(f".{secrets.token_hex(4)}.draft{target.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise _unwritable(destination, error) from error
    finally:
        if draft.exists():
            draft.unlink()


def check_writable(destination: str | os.PathLike[str]) -> None:
    """Fail now, before long work, if `replacing` would fail after it."""
    probe = _target(destination).with_name(f".{secrets.token_hex(4)}.draft")
    try:
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise _unwritable(destination, error) from error


def _target(destination: str | os.PathLike[str]) -> Path:
    target = Path(destination).resolve()  # through a link, so that the link survives
    if target.exists() and not target.is_file():
        raise DPCNNError(f"Cannot write {destination}: it is a folder or a device. Name a file.")
    return target


def _unwritable(destination: str | os.PathLike[str], error: OSError) -> DPCNNError:
    return DPCNNError(f"Cannot write {destination}: {error.strerror or error}. Choose another place, or make room.")
