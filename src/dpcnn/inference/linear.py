"""The linear path: tokens to scores through one table of word, n-gram and subword weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcnn.inference.tables import Table
from dpcnn.text.tokenizer import Tokens


def length_scale(lengths: np.ndarray) -> np.ndarray:
    """The value of each feature of the linear path, which gives long and short texts about the same norm."""
    return (1 / np.sqrt(lengths + 1)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class LinearPath:
    table: Table
    bias: np.ndarray

    def scores(self, tokens: Tokens) -> np.ndarray:
        vocabulary = self.table.vocabulary
        sums = self.table.sum(vocabulary.features.of_documents(tokens, vocabulary.index))
        return sums * length_scale(tokens.lengths)[:, None] + self.bias

    @classmethod
    def read(cls, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "LinearPath":
        return cls(Table.read("linear", description, arrays), arrays["linear.bias"])

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A description fit for JSON, and arrays whose names start with `linear.`."""
        description, arrays = self.table.stored("linear")
        return description, arrays | {"linear.bias": self.bias}
