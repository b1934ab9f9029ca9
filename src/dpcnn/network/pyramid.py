"""The pyramid: block, then pool and block again and again (Johnson and Zhang 2017, section 2.1)."""

from itertools import pairwise

from torch import Tensor, nn

from dpcnn.config import Architecture
from dpcnn.network.convolution import Convolution
from dpcnn.network.operations import activate, pool, zero_gaps
from dpcnn.text.layout import Level


class Block(nn.Module):
    """`z + conv(relu(conv(relu(z))))`, on `[positions, maps]`.

    A network's first block may lack the first ReLU (the paper's scripts) or the shortcut (the tutorial).
    """

    def __init__(self, first: nn.Module, second: nn.Module, first_relu: bool = True, shortcut: bool = True) -> None:
        super().__init__()
        self.first, self.second = first, second
        self.first_relu, self.shortcut = first_relu, shortcut

    def forward(self, z: Tensor, level: Level[Tensor]) -> Tensor:
        x = self.first(activate(z, level) if self.first_relu else zero_gaps(z, level))
        x = self.second(activate(x, level))
        return z + x if self.shortcut else x

    def extra_repr(self) -> str:
        return f"first_relu={self.first_relu}, shortcut={self.shortcut}"


class Pool(nn.Module):
    """The maximum over 3 positions with stride 2. The paper's skips the padding; the tutorial's counts one zero."""

    def __init__(self, counts_padding: bool) -> None:
        super().__init__()
        self.counts_padding = counts_padding

    def forward(self, z: Tensor, below: Level[Tensor], level: Level[Tensor]) -> Tensor:
        return pool(zero_gaps(z, below) if self.counts_padding else z, level)

    def extra_repr(self) -> str:
        return f"kernel_size=3, stride=2, counts_padding={self.counts_padding}"


class Pyramid(nn.Module):
    """Regions `[positions, maps]` to the output of each block, every one half as long as the one before."""

    def __init__(self, architecture: Architecture, maps: int) -> None:
        super().__init__()
        shared = Convolution(maps) if architecture.share_weights else None
        self.pool = Pool(counts_padding=architecture.pooling == "trailing")
        self.blocks = nn.ModuleList(
            Block(
                shared or Convolution(maps),
                shared or Convolution(maps),
                first_relu=depth > 0 or architecture.first_relu,
                shortcut=depth > 0 or architecture.first_shortcut,
            )
            for depth in range(architecture.blocks)
        )

    def forward(self, regions: Tensor, levels: list[Level[Tensor]]) -> list[Tensor]:
        if not self.blocks:  # depth 1 is the authors' earlier ShallowCNN
            return [regions.relu()]
        first, *others = self.blocks
        outputs = [first(regions, levels[0])]
        for block, (below, level) in zip(others, pairwise(levels), strict=True):
            outputs.append(block(self.pool(outputs[-1], below, level), level))
        return outputs
