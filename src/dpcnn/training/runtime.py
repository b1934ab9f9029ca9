"""Where and for how long a run may compute: its device, threads, fellow processes, deadline and checkpoint."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta

import torch
from threadpoolctl import threadpool_limits
from torch import distributed

from dpcnn.config import Config
from dpcnn.errors import DPCNNError, keeping_interrupts
from dpcnn.threads import count_threads
from dpcnn.training.checkpoint import Checkpoint
from dpcnn.training.devices import borrowing, choose_device
from dpcnn.training.openmp import sharing_cores
from dpcnn.training.turns import taking_turn

_joined = False  # whether torch.distributed's group is the command's. One that a caller made is not ours to use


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
        processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        own_gpu = int(os.environ.get("LOCAL_RANK", 0)) if _joined else None
        deadline = time.monotonic() + (budget or math.inf) - spent
        return cls(choose_device(device, own_gpu), count_threads(threads, processes), deadline)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def part(self, share: float) -> "Runtime":
        """For a stage that may use this share of the time that is left."""
        return replace(self, deadline=time.monotonic() + share * self.seconds_left)

    @contextmanager
    def active(self, seed: int) -> Iterator[None]:
        """Seed PyTorch and set its device and threads, and afterwards leave all of them as the caller had them."""
        with taking_turn(), borrowing(self.device), _using_threads(self.threads), torch.enable_grad():
            self.seed(seed)
            try:
                with keeping_interrupts():
                    yield
            except RuntimeError as error:
                if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
                    raise DPCNNError(
                        "Training ran out of memory. Lower batch_size, maps or vocabulary_size."
                    ) from error
                raise

    def seed(self, seed: int) -> None:
        """Seed the CPU and our device. `torch.manual_seed` would also seed the caller's other GPUs."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)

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
    return distributed.get_rank() if _joined else 0


def world_size() -> int:
    return distributed.get_world_size() if _joined else 1


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes that torchrun started, if it did. Host tensors go over Gloo, and GPU ones over NCCL."""
    global _joined
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=timedelta(days=1)
    )
    _joined = True
    try:
        yield
    finally:
        _joined = False
        distributed.destroy_process_group()


@contextmanager
def _using_threads(threads: int) -> Iterator[None]:
    callers = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        # NumPy's and SciPy's products are small here, and their idle threads would spin against ours.
        with threadpool_limits(1, "blas"), sharing_cores(threads):
            yield
    finally:
        torch.set_num_threads(callers)
