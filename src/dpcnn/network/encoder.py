"""The network without its head: tokens -> region embedding -> pyramid -> one vector a document."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from dpcnn.config import Architecture
from dpcnn.errors import DPCNNError
from dpcnn.network.batch import Batch, to_batch
from dpcnn.network.operations import document_max, document_sum
from dpcnn.network.pyramid import Pyramid
from dpcnn.network.regions import RegionEmbedding
from dpcnn.text.encoder import encode, make_tokenizer
from dpcnn.text.inputs import Input
from dpcnn.text.layout import Level
from dpcnn.text.tokenizer import Tokens


class Encoder(nn.Module):
    """Texts, or a batch from `pack`, to `[documents, width]`."""

    def __init__(self, architecture: Architecture, inputs: Mapping[str, Input]) -> None:
        super().__init__()
        assert architecture.maps, "the architecture must be sized"
        self.architecture = architecture
        self.tokenizer = make_tokenizer(architecture)
        self.regions = RegionEmbedding(inputs, architecture.maps)
        self.pyramid = Pyramid(architecture, architecture.maps)
        self.width = architecture.maps * (2 if architecture.sum_shortcut else 1)

    def forward(self, texts: Sequence[str] | Batch) -> Tensor:
        batch = texts if isinstance(texts, Batch) else self.pack(texts)
        return self.encode_regions(self.regions(batch.lookups), batch.levels)

    def encode_regions(self, regions: Tensor, levels: list[Level[Tensor]]) -> Tensor:
        outputs = self.pyramid(regions, levels)
        top = document_max(outputs[-1], levels[-1])
        if not self.architecture.sum_shortcut:
            return top
        return torch.cat([top, document_sum(outputs[0], levels[0])], 1)

    def pack(self, texts: Sequence[str] | Tokens) -> Batch:
        if isinstance(texts, str):
            raise DPCNNError("Expected a list of texts, got one str. Pass a list, even for one text.")
        tokens = texts if isinstance(texts, Tokens) else self.tokenizer(list(texts))
        vocabularies = {name: table.vocabulary for name, table in self.regions.embeddings.items()}
        bags, levels = encode(self.architecture, vocabularies, tokens, round_up=True)
        return to_batch(bags, levels, vocabularies, self.regions.bias.device)

    def extra_repr(self) -> str:
        return f"width={self.width}"
