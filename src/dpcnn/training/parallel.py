"""Data parallelism: every process holds the whole network, and takes its share of each batch."""

import io
from collections.abc import Callable
from typing import Any

import torch
from torch import distributed

from dpcnn.errors import DPCNNError
from dpcnn.training.optimizers import Optimizer
from dpcnn.training.runtime import Runtime, rank, world_size


def sum_gradients(optimizer: Optimizer) -> None:
    """Add up all processes' gradients. NCCL has no dependable sparse sum, so table rows go through the host."""
    dense = [weight.grad for weight in optimizer.weights if weight.grad is not None]
    flat = torch.cat([gradient.flatten() for gradient in dense])
    pending = distributed.all_reduce(flat, async_op=True)
    for table in optimizer.tables.values():
        assert table.grad is not None
        gradient = table.grad.coalesce().cpu()
        distributed.all_reduce(gradient)
        table.grad = gradient.to(table.device)
    pending.wait()
    for gradient, total in zip(dense, flat.split([gradient.numel() for gradient in dense]), strict=True):
        gradient.copy_(total.view_as(gradient))


def from_first_process(compute: Callable[[], Any]) -> Any:
    """For a stage that is not split: one process does it, and all get the result."""
    if world_size() == 1:
        return compute()
    saved = io.BytesIO()  # plain pickling, which a broadcast would use, fails on tensors of unsigned integers
    if rank() == 0:
        torch.save(compute(), saved)
    box = [saved.getvalue()]
    distributed.broadcast_object_list(box, device=torch.device("cpu"))
    return torch.load(io.BytesIO(box[0]), weights_only=True)


def run_stage(runtime: Runtime, name: str, compute: Callable[[], Any]) -> Any:
    """Once for all processes, and not again when the run resumes."""
    return from_first_process(lambda: runtime.checkpoint.stage(name, compute))


def require_agreement(value: Any, otherwise: str) -> None:
    """Processes that set out differently would wait for each other for ever."""
    if any(mean_over_processes(float(value != from_first_process(lambda: value)))):
        raise DPCNNError(f"The processes {otherwise}.")


def mean_over_processes(*values: float) -> list[float]:
    """The same figures in every process, so that all of them decide alike."""
    if world_size() == 1:
        return list(values)
    totals = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(totals)
    return (totals / world_size()).tolist()
