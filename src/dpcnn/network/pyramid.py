"""The pyramid: block, then pool and block again and again (Johnson and Zhang 2017, section 2.1)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dpcnn.config import Config
from dpcnn.network.operations import Convolution, activate, document_max, document_sum, join, pool


class Pyramid(nn.Module):
    """Packed regions `[positions, maps]` to one vector a document. A block is `z + conv(relu(conv(relu(z))))`."""

    def __init__(self, config: Config, maps: int) -> None:
        super().__init__()
        self.config = config
        count = min(config.blocks, 1) if config.share_weights else 2 * config.blocks
        self.convolutions = nn.ModuleList(Convolution(maps) for _ in range(count))

    def forward(self, regions: Tensor, layout: Mapping[str, Tensor]) -> Tensor:
        config, z, bottom, level = self.config, regions, regions, 0
        if not config.blocks:  # the ShallowCNN
            z = torch.relu(z)
        for level in range(config.blocks):
            if level and config.pooling == "trailing":  # the tutorial pools over one appended zero
                z = z * layout[f"mask{level - 1}"]
            if level:
                z = pool(z, layout[f"pool{level}"])
            mask = layout[f"mask{level}"]
            first, second = (self.convolutions[(2 * level + i) % len(self.convolutions)] for i in range(2))
            x = activate(z, mask) if level or config.first_relu else z * mask
            x = second(activate(first(x), mask))
            z = z + x if level or config.first_shortcut else x
            bottom = bottom if level else z
        top = document_max(z, layout[f"bounds{level}"], layout[f"owners{level}"])
        if not config.sum_shortcut:
            return top
        return join(top, document_sum(bottom, layout["bounds0"], layout["owners0"], layout["shares"]))
