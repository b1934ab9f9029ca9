"""The region embedding: `W x + sum over u of W_u z_u + b` at every position (Johnson and Zhang 2017, section 2.2)."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dpcnn.network.batch import BagSum, Lookup
from dpcnn.network.operations import squash
from dpcnn.text.inputs import Input


class Table(nn.Module):
    """The sum of a bag of rows, which is `W x` for a sparse x. weight: `[entries, slots * maps]`.

    With word vectors, weight is `[entries, vector_dim]` and the convolution over them is `projection`. It is linear,
    so it is applied once to each distinct word of a batch, before the sum, and not at each position.
    """

    def __init__(self, source: Input, maps: int) -> None:
        super().__init__()
        features = source.vocabulary.features
        self.maps, self.sparse = maps, False
        width = features.slots * maps
        self.weight = nn.Parameter(torch.empty(len(source.vocabulary), source.vector_dim or width), not source.frozen)
        self.projection = nn.Linear(source.vector_dim, width, bias=False) if source.vector_dim else None
        divisors = torch.tensor(features.sizes).repeat_interleave(maps) if source.averaged else None
        self.divisors: Tensor | None
        self.register_buffer("divisors", divisors, persistent=False)

    def forward(self, lookup: Lookup) -> Tensor:
        rows = functional.embedding(lookup.entries, self.weight, sparse=self.sparse)
        if self.projection:
            rows = self.projection(rows).float()
        if self.divisors is not None:
            rows = rows / self.divisors
        return BagSum.apply(rows.view(-1, self.maps), lookup)


class View(nn.Module):
    """`W_u z_u`, from a frozen tv-embedding's summed rows: `[positions, view_dim]` to `[positions, maps]`."""

    def __init__(self, bias: np.ndarray, maps: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.tensor(bias), requires_grad=False)
        self.projection = nn.Linear(len(bias), maps, bias=False)

    def forward(self, summed: Tensor) -> Tensor:
        return self.projection(squash(torch.relu(summed + self.bias)))


class RegionEmbedding(nn.Module):
    def __init__(self, inputs: Mapping[str, Input], maps: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(maps))
        self.tables, self.views = nn.ModuleDict(), nn.ModuleDict()
        for name, source in inputs.items():
            self.tables[name] = Table(source, maps if source.view_bias is None else len(source.view_bias))
            if source.view_bias is not None:
                self.views[name] = View(source.view_bias, maps)

    def look_up(self, lookups: Mapping[str, Lookup]) -> dict[str, Tensor]:
        """The sparse half, which the predictor does straight from its mapped tables."""
        return {name: table(lookups[name]) for name, table in self.tables.items()}

    def forward(self, sums: Mapping[str, Tensor]) -> Tensor:
        regions: Tensor = self.bias
        for name in self.tables:
            regions = regions + (self.views[name](sums[name]) if name in self.views else sums[name])
        return regions
