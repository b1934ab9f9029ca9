"""Work in progress, kept in a folder beside the model so that `--resume` can finish it."""

import json
import logging
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import torch

from dpcnn.errors import DPCNNError
from dpcnn.files import replacing

_INTERVAL = 5.0  # seconds, at the least

log = logging.getLogger("dpcnn")


@contextmanager
def claiming(output: Path) -> Iterator[None]:
    """Refuse a second run with the same output. The system lifts the lock however its process ends."""
    target = output.resolve()
    path = target.with_name(f".{target.name}.lock")
    lock = filelock.FileLock(path, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise DPCNNError(f"Another run is already writing {output}. Wait for it, or choose another -o.") from None
    except (OSError, NotImplementedError):
        log.warning("This file system has no locks. Make sure that no other run writes %s.", output)
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


class Checkpoint:
    """With no folder, it keeps nothing. States are tensors in plain containers, and loading them runs no code."""

    def __init__(self, folder: Path | None = None, resume: bool = False, writes: bool = True) -> None:
        self.folder, self._resume, self._writes = folder, resume, writes
        self._due = time.monotonic() + _INTERVAL

    def begin(self, identity: dict[str, Any]) -> None:
        """Take up the stored run, which must have the same `identity`, or start a new one."""
        if self.folder is None:
            return
        identity, stored = json.loads(json.dumps(identity)), self.load("identity")
        if stored is not None:
            if changed := [name for name in identity if stored.get(name) != identity[name]]:
                raise DPCNNError(
                    f"Cannot resume from {self.folder}: the run there had different {', '.join(changed)}. "
                    "Repeat its command, or delete that folder to start again."
                )
            log.info("Resuming from %s.", self.folder)
        elif self._writes:
            if self._resume:
                log.info(
                    "There is nothing to resume, so this run starts afresh. It keeps its progress in %s.", self.folder
                )
            elif self.folder.exists():
                log.info("Replacing the unfinished run in %s. (--resume would have finished it.)", self.folder)
            self.clear()
            self.folder.mkdir(exist_ok=True)
            self.save("identity", identity)

    def load(self, name: str) -> Any:
        if not (self.folder and self._resume and (path := self.folder / f"{name}.state").exists()):
            return None
        try:
            return torch.load(path, "cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise DPCNNError(f"The checkpoint {path} is damaged. Delete its folder to start again.") from error

    def save(self, name: str, state: Any) -> None:
        if self.folder and self._writes:
            started = time.monotonic()
            with replacing(self.folder / f"{name}.state") as draft, draft.open("wb") as file:
                try:
                    torch.save(state, file)
                except RuntimeError as error:  # how PyTorch reports a full disk
                    raise OSError("the write failed") from error
            self._due = time.monotonic() + max(_INTERVAL, 30 * (time.monotonic() - started))

    def offer(self, name: str, state: Callable[[], Any]) -> None:
        """Save if it is time to. The clock decides only how much a kill can cost, never the result."""
        if self.folder and time.monotonic() >= self._due:
            self.save(name, state())

    def stage(self, name: str, compute: Callable[[], Any]) -> Any:
        """The stored result of a whole stage, or else a new one, which is stored."""
        if (result := self.load(name)) is None:
            self.save(name, result := compute())
        return result

    def clear(self) -> None:
        """Remove our own files, and the folder if that empties it."""
        if self.folder and self._writes:
            for path in [self.folder / "identity.state", *self.folder.glob("*.state")]:
                path.unlink(missing_ok=True)
            with suppress(OSError):
                self.folder.rmdir()
