"""The operations on packed `[positions, maps]` matrices that know where documents end (see text/layout.py)."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import handle_torch_function, has_torch_function

from dpcnn.text.layout import Level


def operation(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Make `function` one step of a traced network, which export/graph.py then spells in ONNX by its name."""

    @wraps(function)
    def step(*arguments: Any) -> Tensor:
        if has_torch_function(arguments):
            return handle_torch_function(step, arguments, *arguments)
        return function(*arguments)

    return step


def as_image(rows: Tensor) -> Tensor:
    """The same memory as a channels-last image of one line, for which PyTorch has its fastest kernels."""
    return rows[None, None].permute(0, 3, 1, 2)


def as_rows(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).reshape(-1, image.shape[1])


@operation
def zero_gaps(x: Tensor, level: Level[Tensor]) -> Tensor:
    """The zero padding at each end of each document, which every convolution needs."""
    return x * level.mask.to(x.dtype)


@operation
def activate(x: Tensor, level: Level[Tensor]) -> Tensor:
    """`zero_gaps(relu(x))`, with a cheaper gradient."""
    y = x.relu()
    y.data.mul_(level.mask.to(x.dtype))  # unseen by autograd: the ReLU passes no gradient where its output is zero
    return y


@operation
def pool(x: Tensor, level: Level[Tensor]) -> Tensor:
    """The maximum over 3 positions with stride 2, from the level below to this one."""
    return as_rows(functional.max_pool2d(as_image(x.index_select(0, level.pool)), (1, 3), (1, 2)))


@operation
def document_max(x: Tensor, level: Level[Tensor]) -> Tensor:
    """The maximum over each document's positions: `[documents, maps]`."""
    rows = torch.arange(len(x), device=x.device)
    *_, winners = torch.embedding_bag(x.detach().float(), rows, level.bounds, mode=2)  # mode 2 is the maximum
    return x.gather(0, winners[:-1:2])  # whose gradient is far quicker than that of any reduction


@operation
def document_sum(x: Tensor, level: Level[Tensor]) -> Tensor:
    """The sum over each document's positions, scaled down by the square root of their number."""
    return DocumentSum.apply(x, level) * level.shares


@operation
def squash(z: Tensor) -> Tensor:
    """The views' response normalisation: z / sqrt(1 + sum(z^2)) at each position."""
    return z * (1 + z.square().sum(1, keepdim=True)).rsqrt()


class DocumentSum(torch.autograd.Function):
    """The plain sum over each document's positions."""

    @staticmethod
    def forward(context: Any, x: Tensor, level: Level[Tensor]) -> Tensor:
        context.owners, context.dtype = level.owners[:, 0], x.dtype
        rows = torch.arange(len(x), device=x.device)
        return functional.embedding_bag(rows, x.detach().float(), level.bounds, mode="sum")[:-1:2]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        with_gaps = functional.pad(gradient.to(context.dtype), (0, 0, 0, 1))
        return with_gaps.index_select(0, context.owners), None
