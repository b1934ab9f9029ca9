"""`W x` for a sparse x: the sum of a bag of table rows at every position."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dpcnn.network.batch import BagSum, Lookup
from dpcnn.text.encoder import Vocabulary
from dpcnn.text.inputs import Input


class BagEmbedding(nn.Module):
    """weight: `[entries, slots * maps]`.

    With word vectors, weight is `[entries, vector_dim]` and the convolution over them is `projection`. It is linear,
    so it is applied once to each distinct word of a batch, before the sum, and not at each position.

    Rows mean nothing without their vocabulary, so `state_dict` carries that too.
    """

    divisors: Tensor | None

    def __init__(self, source: Input, maps: int) -> None:
        super().__init__()
        self.vocabulary = source.vocabulary.spelt(*source.vocabulary.spelling())  # without the corpus's other words
        self.maps, self.sparse = maps, False
        features = source.vocabulary.features
        width = features.slots * maps
        self.weight = nn.Parameter(torch.empty(len(source.vocabulary), source.vector_dim or width), not source.frozen)
        self.projection = nn.Linear(source.vector_dim, width, bias=False) if source.vector_dim else None
        divisors = torch.tensor(features.sizes).repeat_interleave(maps) if source.averaged else None
        self.register_buffer("divisors", divisors, persistent=False)

    def forward(self, lookup: Lookup) -> Tensor:
        rows = functional.embedding(lookup.entries, self.weight, sparse=self.sparse)
        if self.projection:
            rows = self.projection(rows).float()
        if self.divisors is not None:
            rows = rows / self.divisors
        return BagSum.apply(rows.view(-1, self.maps), lookup)

    def extra_repr(self) -> str:
        entries, width = self.weight.shape
        frozen = "" if self.weight.requires_grad else ", frozen"
        return f"{entries}, {width}, region_sizes={self.vocabulary.features.sizes}{frozen}"

    def get_extra_state(self) -> Tensor:
        """One tensor, so that any way of saving a `state_dict` takes it: three counts, the keys and their spelling."""
        keys, (bounds, letters) = self.vocabulary.keys, self.vocabulary.spelling()
        counts = [len(keys), len(bounds), self.vocabulary.features.folded]
        return torch.from_numpy(np.concatenate([counts, keys.view(np.int64), bounds, letters], dtype=np.int64))

    def set_extra_state(self, state: Tensor) -> None:
        values = state.cpu().numpy().copy()
        key_count, bound_count, folded = values[:3].tolist()
        keys, bounds, letters = np.split(values[3:], [key_count, key_count + bound_count])
        features = self.vocabulary.features
        features = replace(features, folded=bool(folded), unknown=key_count if features.unknown >= 0 else -1)
        self.vocabulary = Vocabulary(keys.view(np.uint64), features).spelt(bounds, letters.astype(np.uint32))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        """A vocabulary of another size brings another number of rows."""
        if prefix + "weight" in state and prefix + "_extra_state" in state:
            rows = len(state[prefix + "weight"])
            if rows != len(self.weight):
                self.weight.data, self.weight.grad = self.weight.new_empty(rows, self.weight.shape[1]), None
        super()._load_from_state_dict(state, prefix, *others)
