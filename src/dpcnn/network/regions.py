"""The region embedding: `W x + sum over u of W_u z_u + b` at every position (Johnson and Zhang 2017, section 2.2)."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from dpcnn.network.batch import Lookup
from dpcnn.network.embedding import BagEmbedding
from dpcnn.network.operations import squash
from dpcnn.text.inputs import Input


class View(nn.Module):
    """`W_u z_u`, from a frozen tv-embedding's summed rows: `[positions, view_dim]` to `[positions, maps]`."""

    def __init__(self, bias: np.ndarray, maps: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.tensor(bias), requires_grad=False)
        self.projection = nn.Linear(len(bias), maps, bias=False)

    def forward(self, summed: Tensor) -> Tensor:
        return self.projection(squash(torch.relu(summed + self.bias)))


class RegionEmbedding(nn.Module):
    """Each input's bags of table rows to `[positions, maps]`."""

    def __init__(self, inputs: Mapping[str, Input], maps: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(maps))
        self.tables, self.views = nn.ModuleDict(), nn.ModuleDict()
        for name, source in inputs.items():
            self.tables[name] = BagEmbedding(source, maps if source.view_bias is None else len(source.view_bias))
            if source.view_bias is not None:
                self.views[name] = View(source.view_bias, maps)

    @property
    def embeddings(self) -> dict[str, BagEmbedding]:
        return dict(self.tables.items())  # type: ignore[arg-type]

    def forward(self, lookups: Mapping[str, Lookup]) -> Tensor:
        regions: Tensor = self.bias
        for name, table in self.tables.items():
            summed = table(lookups[name])
            regions = regions + (self.views[name](summed) if name in self.views else summed)
        return regions
