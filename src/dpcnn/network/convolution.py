"""The convolution over a packed `[positions, maps]` matrix."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dpcnn.network.operations import as_image, as_rows

_CACHED = 300_000  # values of a matrix that fit a core's cache
_TILE = 128  # positions


class Convolution(nn.Module):
    """y[i] = bias + sum over j of weight[:, j] @ x[i + j - 1], with weight `[maps out, 3, maps in]`."""

    def __init__(self, maps: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.empty(maps, 3, maps)), nn.Parameter(torch.zeros(maps))
        nn.init.kaiming_uniform_(self.weight, math.sqrt(5))  # as nn.Conv1d starts, for a layer that a user adds

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight[:, None].permute(0, 3, 1, 2)
        if x.is_cpu and x.numel() > _CACHED and not torch.is_autocast_enabled("cpu"):
            return _TiledConvolution.apply(x, weight, self.bias)
        return _convolve(x, weight, self.bias)

    def extra_repr(self) -> str:
        maps_out, size, maps_in = self.weight.shape
        return f"{maps_in}, {maps_out}, kernel_size={size}"


def _convolve(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return as_rows(functional.conv2d(as_image(x), weight, bias, padding=(0, 1)))


class _TiledConvolution(torch.autograd.Function):
    """The weights' gradient is summed over short tiles: on one long float32 line it is up to five times slower."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return _convolve(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:  # type: ignore[override]
        x, weight = context.saved_tensors
        rows, maps = x.shape
        gradient = gradient.contiguous()

        def gradients(output: Tensor, image: Tensor, padding: int, wanted: list[bool]) -> list[Tensor]:
            """Those that are wanted of the input's, the weight's and the bias's."""
            unit, none = (1, 1), (0, 0)
            return torch.ops.aten.convolution_backward(
                output, image, weight, [maps], unit, (0, padding), unit, False, none, 1, wanted
            )

        of_x, _, _ = gradients(as_image(gradient), as_image(x), 1, [True, False, False])
        tile = math.gcd(rows, _TILE)
        x_tiles = functional.pad(x, (0, 0, 1, 1)).unfold(0, tile + 2, tile)  # each with the row before and after it
        x_tiles = x_tiles[:, :, None].contiguous(memory_format=torch.channels_last)
        gradient_tiles = gradient.view(-1, 1, tile, maps).permute(0, 3, 1, 2)
        _, of_weight, of_bias = gradients(gradient_tiles, x_tiles, 0, [False, True, True])
        return as_rows(of_x), of_weight, of_bias
