"""Which device trains, and borrowing it from the caller."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from dpcnn.errors import DPCNNError

_CPU = torch.device("cpu")

log = logging.getLogger("dpcnn")


def choose_device(name: str | None, own_gpu: int | None = None) -> torch.device:
    """The named device, or for None a GPU that works. Unless it is numbered, that is `own_gpu` or the current one."""
    kind, _, number = str(name or ("cuda" if torch.cuda.is_available() else "cpu")).partition(":")
    if kind == "cpu":
        return _CPU
    gpus = torch.cuda.device_count()
    if kind == "cuda" and gpus and not number:
        number = str(torch.cuda.current_device() if own_gpu is None else own_gpu)
    if kind != "cuda" or not number.isdecimal() or int(number) >= gpus:
        cure = "Use cpu." if own_gpu is None else "Start one process for each GPU, or pass --device cpu."
        raise DPCNNError(f"There is no device {name or f'cuda:{number}'}; PyTorch sees {gpus} CUDA GPU(s). {cure}")
    device = torch.device("cuda", int(number))
    try:
        _try_kernel(device)
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        problem = f"PyTorch {torch.__version__} cannot compute on {device} ({cause})."
        if name:
            raise DPCNNError(f"{problem} Use cpu, or install a build for that GPU.") from error
        log.warning("%s Training on the CPU instead.", problem)
        return _CPU
    return device


def _try_kernel(device: torch.device) -> None:
    """PyTorch calls a GPU available even if it was built with no kernels for it."""
    torch.ones(1, device=device).add_(1).item()


@contextmanager
def borrowing(device: torch.device) -> Iterator[None]:
    """Make `device` current and deterministic. Afterwards, restore those settings and the random state."""
    if device.type == "cpu":
        with torch.random.fork_rng([]):
            yield
        return
    strict = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    with torch.cuda.device(device), torch.random.fork_rng([device]):
        torch.use_deterministic_algorithms(True, warn_only=warn_only or not strict)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(strict, warn_only=warn_only)
