"""The few operations on packed `[positions, maps]` matrices from which the network is built (see text/layout.py).

`export.py` spells each of them in ONNX.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_CACHED = 300_000  # values of a matrix that fit a core's cache


def _as_image(rows: Tensor) -> Tensor:
    """The same memory as a channels-last image of one line, for which PyTorch has its fastest kernels."""
    return rows[None, None].permute(0, 3, 1, 2)


def _as_rows(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).reshape(-1, image.shape[1])


class Convolution(nn.Module):
    """y[i] = bias + sum over j of weight[:, j] @ x[i + j - 1], with weight `[maps out, 3, maps in]`."""

    def __init__(self, maps: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.empty(maps, 3, maps)), nn.Parameter(torch.zeros(maps))

    def forward(self, x: Tensor) -> Tensor:
        tiled = x.is_cpu and x.numel() > _CACHED and not torch.is_autocast_enabled("cpu")
        return (_TiledConvolution.apply if tiled else _convolve)(x, self.weight[:, None].permute(0, 3, 1, 2), self.bias)


def _convolve(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _as_rows(functional.conv2d(_as_image(x), weight, bias, padding=(0, 1)))


class _TiledConvolution(torch.autograd.Function):
    """The weights' gradient is summed over short tiles: on one long float32 line it is up to five times slower."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return _convolve(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:  # type: ignore[override]
        x, weight = context.saved_tensors
        (rows, maps), gradient, differentiate = x.shape, gradient.contiguous(), torch.ops.aten.convolution_backward

        def gradients(output: Tensor, image: Tensor, padding: int, wanted: list[bool]) -> list[Tensor]:
            return differentiate(output, image, weight, [maps], (1, 1), (0, padding), (1, 1), False, (0, 0), 1, wanted)

        tile = math.gcd(rows, 128)
        tiles = functional.pad(x, (0, 0, 1, 1)).unfold(0, tile + 2, tile)[:, :, None]  # each with its two neighbours
        by_tile = gradient.view(-1, 1, tile, maps).permute(0, 3, 1, 2)
        _, of_weight, of_bias = gradients(
            by_tile, tiles.contiguous(memory_format=torch.channels_last), 0, [False, True, True]
        )
        return _as_rows(gradients(_as_image(gradient), _as_image(x), 1, [True, False, False])[0]), of_weight, of_bias


def activate(x: Tensor, mask: Tensor) -> Tensor:
    """ReLU, with the gap rows zeroed."""
    y = x.relu()
    y.data.mul_(mask)  # unseen by autograd: the ReLU already passes no gradient where its output is zero
    return y


def pool(x: Tensor, rows: Tensor) -> Tensor:
    """The maximum over 3 with stride 2, along the given rows."""
    return _as_rows(functional.max_pool2d(_as_image(x.index_select(0, rows)), (1, 3), (1, 2)))


def document_max(x: Tensor, bounds: Tensor, owners: Tensor) -> Tensor:
    """The maximum over each document's rows: `[documents, maps]`."""
    winners = torch.embedding_bag(x.detach().float(), torch.arange(len(x), device=x.device), bounds, mode=2)[3]
    return x.gather(0, winners[:-1:2])  # whose gradient is far quicker than that of any reduction


class DocumentSum(torch.autograd.Function):
    """The sum over each document's rows."""

    @staticmethod
    def forward(context: Any, x: Tensor, bounds: Tensor, owners: Tensor) -> Tensor:
        context.owners, context.kind = owners, x.dtype
        rows = torch.arange(len(x), device=x.device)
        return functional.embedding_bag(rows, x.detach().float(), bounds, mode="sum")[:-1:2]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        return functional.pad(gradient.to(context.kind), (0, 0, 0, 1)).index_select(0, context.owners), None, None


def document_sum(x: Tensor, bounds: Tensor, owners: Tensor, shares: Tensor) -> Tensor:
    return DocumentSum.apply(x, bounds, owners) * shares


def squash(z: Tensor) -> Tensor:
    """The views' response normalisation: z / sqrt(1 + sum(z^2)) at each position."""
    return z * (1 + z.square().sum(1, keepdim=True)).rsqrt()


def join(left: Tensor, right: Tensor) -> Tensor:
    return torch.cat([left, right], 1)


STEPS = (activate, pool, document_max, document_sum, squash, join)
