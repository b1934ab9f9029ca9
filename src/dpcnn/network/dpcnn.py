"""The whole network: an encoder (region embedding -> pyramid -> maximum) under a head (dropout -> linear)."""

import os
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import IO, Any, Self

from torch import Tensor, nn

from dpcnn.config import Config
from dpcnn.network.batch import Batch
from dpcnn.network.embedding import BagEmbedding
from dpcnn.network.encoder import Encoder
from dpcnn.network.initialisation import initialise
from dpcnn.tasks import Task
from dpcnn.text.inputs import Input
from dpcnn.text.tokenizer import Tokens


class DPCNN(nn.Module):
    """Texts, or a batch from `pack`, to logits `[documents, outputs]`. `for_texts` makes one, and `load` reads one."""

    def __init__(self, config: Config, inputs: Mapping[str, Input], outputs: int) -> None:
        super().__init__()
        self.config = config
        self.task: Task | None = None  # what the outputs mean, if it came from a file
        self.encoder = Encoder(config.architecture, inputs)
        self.head = make_head(self.encoder.width, config.hidden, outputs, config.dropout or 0)
        initialise(self, self.tables, inputs, config.initialisation)

    def forward(self, texts: Sequence[str] | Batch) -> Tensor:
        return self.head(self.encoder(texts))

    def pack(self, texts: Sequence[str] | Tokens) -> Batch:
        return self.encoder.pack(texts)

    @property
    def tables(self) -> dict[str, BagEmbedding]:
        return self.encoder.regions.embeddings

    @property
    def classes(self) -> list[Any] | None:
        return self.task.classes if self.task else None

    # The ways in and out of a training loop of the user's own. They are no arithmetic, so their work is done elsewhere.

    @classmethod
    def for_texts(cls, texts: Sequence[str], classes: int, **settings: Any) -> Self:
        """An untrained network with its vocabulary taken from `texts`. `settings` may name a preset."""
        from dpcnn.export.own_network import prepare_network

        return cls(*prepare_network(texts, classes, settings), classes)

    def save(self, path: str | os.PathLike[str], classes: Any = None, multilabel: bool = False) -> None:
        """Write a model file, in float32. `classes` names the outputs; one output with no name is a score."""
        from dpcnn.export.own_network import save_network

        save_network(self, path, classes, multilabel)

    @classmethod
    def load(cls, source: str | os.PathLike[str] | bytes | IO[bytes]) -> Self:
        """The network in a model file, in evaluation mode."""
        from dpcnn.export.own_network import load_network

        return load_network(cls, source)


def make_head(width: int, hidden: int | None, outputs: int, dropout: float) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict(dropout=nn.Dropout(dropout))
    if hidden:
        layers.update(hidden=nn.Linear(width, hidden), relu=nn.ReLU())
    layers.update(output=nn.Linear(hidden or width, outputs))
    return nn.Sequential(layers)
