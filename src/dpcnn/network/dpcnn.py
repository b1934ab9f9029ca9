"""The whole network: tokens -> region embedding -> pyramid -> dropout -> linear."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dpcnn.config import Config, configure
from dpcnn.network.batch import Batch, to_batch
from dpcnn.network.pyramid import Pyramid
from dpcnn.network.regions import RegionEmbedding, Table
from dpcnn.pretrained.inputs import gather_inputs
from dpcnn.text.encoder import encode, make_tokenizer
from dpcnn.text.inputs import Input
from dpcnn.text.store import TokenStore
from dpcnn.text.tokenizer import Tokens


class DPCNN(nn.Module):
    """Texts, or a batch from `pack`, to class scores `[documents, classes]`. `for_texts` makes one."""

    def __init__(self, config: Config, inputs: Mapping[str, Input], classes: int) -> None:
        super().__init__()
        assert config.maps, "the configuration must be sized"
        self.config = config
        self.tokenizer = make_tokenizer(config)
        self.vocabularies = {name: source.vocabulary for name, source in inputs.items()}
        self.regions = RegionEmbedding(inputs, config.maps)
        self.pyramid = Pyramid(config, config.maps)
        width = config.maps * (2 if config.sum_shortcut else 1)
        hidden = [nn.Linear(width, config.hidden), nn.ReLU()] if config.hidden else []
        self.head = nn.Sequential(nn.Dropout(config.dropout), *hidden, nn.Linear(config.hidden or width, classes))
        self._initialise(inputs)

    @classmethod
    def for_texts(cls, texts: Sequence[str], classes: int, **settings: Any) -> "DPCNN":
        """An untrained network with its vocabulary taken from `texts`. `settings` may name a preset."""
        config = configure(settings)
        store = TokenStore(make_tokenizer(config))
        documents, tokens = store.add([list(texts)]), store.tokens()
        config = config.sized(len(documents), len(tokens.words), classes)
        return cls(config, gather_inputs(config, tokens, documents), classes)

    @property
    def tables(self) -> dict[str, Table]:
        return dict(self.regions.tables.items())  # type: ignore[arg-type]

    def pack(self, texts: Sequence[str] | Tokens) -> Batch:
        tokens = texts if isinstance(texts, Tokens) else self.tokenizer(list(texts))
        bags, layout = encode(self.config, self.vocabularies, tokens, round_up=True)
        return to_batch(bags, layout, self.vocabularies, self.regions.bias.device)

    def forward(self, texts: Sequence[str] | Batch) -> Tensor:
        batch = texts if isinstance(texts, Batch) else self.pack(texts)
        return self.classify(self.regions(self.regions.look_up(batch.lookups)), batch.layout)

    def classify(self, regions: Tensor, layout: Mapping[str, Tensor]) -> Tensor:
        return self.head(self.pyramid(regions, layout))

    @torch.no_grad()
    def _initialise(self, inputs: Mapping[str, Input]) -> None:
        scheme = self.config.initialisation
        for name, weight in self.named_parameters():
            if name.endswith("bias"):
                if weight.requires_grad:
                    weight.zero_()
                continue
            table = name.split(".")[2] if name.startswith("regions.tables") else None
            slots = inputs[table].vocabulary.features.slots if table else 1
            fan_in, fan_out = math.prod(weight.shape[1:]) * slots, math.prod(weight.shape[:-1])
            if scheme == "gaussian" and table and inputs[table].vector_dim and "projection" not in name:
                weight.normal_(0, weight.shape[1] ** -0.5)  # of length 1, like the one-hot vectors that they replace
            elif scheme == "gaussian":
                weight.normal_(0, 0.01)
            elif table and "projection" not in name:
                weight.normal_(0, 1 if scheme == "xavier" else 0.02)
            else:
                weight.normal_(0, math.sqrt(2 / (fan_in + fan_out)) * (1 if scheme == "xavier" else 0.5))
        for name, source in inputs.items():
            if source.rows is not None:
                rows, given = self.tables[name].weight, ~np.isnan(source.rows[:, 0])
                if not given.all():
                    rows.normal_(0, float(source.rows[given].std()))
                rows[torch.from_numpy(given)] = torch.from_numpy(source.rows[given])
