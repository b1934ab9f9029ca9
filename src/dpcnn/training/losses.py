"""Each task's loss in PyTorch, for each row; and the errors by which the loop picks its best weights."""

import torch
from torch import Tensor
from torch.nn import functional

from dpcnn.tasks import MultiLabel, Regression, SingleLabel, Task


def row_losses(task: Task, logits: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    match task:
        case SingleLabel():
            return functional.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        case MultiLabel():
            smoothed = targets * (1 - smoothing) + smoothing * targets.mean(1, keepdim=True)
            return functional.binary_cross_entropy_with_logits(logits, smoothed, reduction="none").sum(1)
        case Regression():
            return (logits - targets).square().sum(1) / 2


def row_errors(task: Task, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Two terms for each row. The ratio of their sums is 1 - accuracy, 1 - micro-F1 or the mean squared error."""
    ones = torch.ones(len(logits), device=logits.device)
    match task:
        case SingleLabel():
            return (logits.argmax(1) != targets.argmax(1)).float(), ones
        case MultiLabel():
            chosen = (logits > 0).float()
            return (chosen - targets).abs().sum(1), (chosen + targets).sum(1)
        case Regression():
            return (task.deviation * (logits - targets)).square().sum(1), ones
