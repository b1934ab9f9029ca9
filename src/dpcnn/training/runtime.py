"""Where and for how long a run may compute: its device, threads, fellow processes, deadline and checkpoint."""

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta

import torch
from torch import distributed

from dpcnn.config import Config
from dpcnn.errors import DPCNNError, keeping_interrupts
from dpcnn.memory import keep_freed_memory
from dpcnn.threads import count_threads
from dpcnn.training.checkpoint import Checkpoint

_ONE_AT_A_TIME = threading.RLock()  # PyTorch's random state and thread count belong to the whole process


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    threads: int
    deadline: float = math.inf  # on time.monotonic
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    @classmethod
    def of(
        cls, device: str | None = None, threads: int | None = None, budget: float | None = None, spent: float = 0.0
    ) -> "Runtime":
        if budget is not None and not budget > 0:
            raise DPCNNError(f"The time budget must be a positive number of seconds, not {budget}.")
        sharing = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        threads = max(count_threads(None) // sharing, 1) if threads is None else count_threads(threads)
        return cls(_choose_device(device), threads, time.monotonic() + (budget or math.inf) - spent)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def part(self, share: float) -> "Runtime":
        """For a stage that may use this share of the time that is left."""
        return replace(self, deadline=time.monotonic() + share * self.seconds_left)

    @contextmanager
    def active(self, seed: int) -> Iterator[None]:
        """Seed PyTorch and set its threads, and afterwards leave both as the caller had them."""
        on_gpu = self.device.type == "cuda"
        with _ONE_AT_A_TIME, torch.random.fork_rng([self.device] if on_gpu else []), torch.enable_grad():
            threads, strict = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
            torch.set_num_threads(self.threads)
            torch.manual_seed(seed)
            if on_gpu and not strict:
                os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
                torch.use_deterministic_algorithms(True, warn_only=True)
            keep_freed_memory()
            try:
                with keeping_interrupts():
                    yield
            except RuntimeError as error:
                if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
                    raise DPCNNError(
                        "Training ran out of memory. Lower batch_size, maps or vocabulary_size."
                    ) from error
                raise
            finally:
                torch.set_num_threads(threads)
                if on_gpu and not strict:
                    torch.use_deterministic_algorithms(False)

    def autocast(self, config: Config) -> AbstractContextManager[None]:
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native and config.precision == "auto")


class Pace:
    """When time is short the clock drives a schedule in place of its steps, so that it still ends well."""

    def __init__(self, runtime: Runtime, done: float = 0.0) -> None:
        self._began, self._allowed, self._done = time.monotonic(), max(runtime.seconds_left, 1e-9), done

    def progress(self, by_steps: float) -> float:
        used = (time.monotonic() - self._began) / self._allowed
        return max(by_steps, self._done + (1 - self._done) * used if used < 1 else 1)


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes that torchrun started, if it did. Host tensors go over Gloo, and GPU ones over NCCL."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=timedelta(days=1)
    )
    try:
        yield
    finally:
        distributed.destroy_process_group()


def _choose_device(name: str | None) -> torch.device:
    kind, _, number = str(name or ("cuda" if torch.cuda.is_available() else "cpu")).partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    number = number or os.environ.get("LOCAL_RANK", "0")
    if kind != "cuda" or not number.isdigit() or int(number) >= torch.cuda.device_count():
        raise DPCNNError(
            f"There is no device {kind}:{number}; PyTorch sees {torch.cuda.device_count()} CUDA GPU(s). Use cpu."
        )
    torch.cuda.set_device(int(number))
    return torch.device("cuda", int(number))
