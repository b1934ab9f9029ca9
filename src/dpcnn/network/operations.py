"""The few operations on packed `[positions, maps]` matrices from which the network is built (see text/layout.py).

`export.py` spells each of them in ONNX.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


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
        weight = self.weight[:, None].permute(0, 3, 1, 2)
        return _as_rows(functional.conv2d(_as_image(x), weight, self.bias, padding=(0, 1)))


def activate(x: Tensor, mask: Tensor) -> Tensor:
    """ReLU, with the gap rows zeroed."""
    y = x.relu()
    y.data.mul_(mask)  # unseen by autograd: the ReLU already passes no gradient where its output is zero
    return y


def pool(x: Tensor, rows: Tensor) -> Tensor:
    """The maximum over 3 with stride 2, along the given rows."""
    return _as_rows(functional.max_pool2d(_as_image(x.index_select(0, rows)), (1, 3), (1, 2)))


def document_max(x: Tensor, owners: Tensor, shares: Tensor) -> Tensor:
    """The maximum over each document's rows: `[documents, maps]`."""
    places = owners[:, None].expand_as(x)
    return x.new_zeros(len(shares), x.shape[1]).scatter_reduce(0, places, x, "amax", include_self=False)[:-1]


def document_mean(x: Tensor, owners: Tensor, shares: Tensor) -> Tensor:
    return (shares.new_zeros(len(shares), x.shape[1]).index_add(0, owners, x.float()) * shares)[:-1]


def squash(z: Tensor) -> Tensor:
    """The views' response normalisation: z / sqrt(1 + sum(z^2)) at each position."""
    return z * (1 + z.square().sum(1, keepdim=True)).rsqrt()


def join(left: Tensor, right: Tensor) -> Tensor:
    return torch.cat([left, right], 1)


STEPS = (activate, pool, document_max, document_mean, squash, join)
