"""The linear path: tokens to scores through one table of word, n-gram and subword weights.

    scores = sum of the table's rows in the text's bag / sqrt(tokens + 1) + bias

A bag holds each distinct known word, 2-gram and 3-gram of the text once, and the known subwords of every unknown word.
A known word's row already includes its subwords. The table is stored in one of two forms, which share these arrays:

    linear.keys     uint64  [entries]      the key of each row
    linear.scales   float32 [entries]      a factor for each row
    linear.bias     float32 [outputs]

The dense form, for few classes, adds one:

    linear.rows     int8 or float32 [entries, outputs]     weight[e, c] = scales[e] * rows[e, c]

The sparse form, for many classes, adds compressed sparse rows instead. A file that has `linear.starts` is sparse.

    linear.starts   uint32 [entries + 1]          row e holds the places i from starts[e] up to starts[e + 1], or none
    linear.columns  uint16 [weights]              the class of each place, at most once in a row
    linear.values   int8 or float32 [weights]     weight[e, columns[i]] = scales[e] * values[i]; all others are zero
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from dpcnn.compiled import inlined, lean
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.text.bags import Bags, Features
from dpcnn.text.encoder import Vocabulary
from dpcnn.text.tokenizer import Tokens

_SPARSE_PARTS = ("starts", "columns", "values", "scales")


@inlined
def length_scale(tokens: int) -> np.float32:
    """The value of each feature of a text, which gives long and short texts about the same norm."""
    return np.float32(1 / np.sqrt(tokens + 1))


@dataclass(frozen=True, eq=False)
class SparseTable:
    """A lookup table that holds only each row's largest weights."""

    vocabulary: Vocabulary
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    scales: np.ndarray
    width: int

    @classmethod
    def read(cls, name: str, features: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "SparseTable":
        settings: dict[str, Any] = {**features, "sizes": tuple(features["sizes"])}
        vocabulary = Vocabulary(arrays[f"{name}.keys"], Features(**settings))
        starts, columns, values, scales = (arrays[f"{name}.{part}"] for part in _SPARSE_PARTS)
        table = cls(vocabulary, starts, columns, values, scales, len(arrays[f"{name}.bias"]))
        if not table._stays_in_bounds():  # the compiled loop checks none
            raise ValueError(f"the parts of the table {name} do not fit together")
        return table

    def stored(self, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {f"{name}.{part}": getattr(self, part) for part in _SPARSE_PARTS}
        return asdict(self.vocabulary.features), arrays | {f"{name}.keys": self.vocabulary.keys}

    @property
    def owners(self) -> np.ndarray:
        """The row of each weight."""
        return np.repeat(np.arange(len(self.scales)), np.diff(self.starts))

    def quantised(self) -> "SparseTable":
        """The same table in int8, with a scale for each row."""
        owners = self.owners
        steps = np.full(len(self.scales), 1e-20, np.float32)
        np.maximum.at(steps, owners, np.abs(self.values) / np.float32(127))
        return replace(self, values=np.rint(self.values / steps[owners]).astype(np.int8), scales=self.scales * steps)

    def sum(self, bags: Bags) -> np.ndarray:
        sums = np.zeros((len(bags.offsets) - 1, self.width), np.float32)
        _sum_sparse_rows(self.starts, self.columns, self.values, self.scales, *bags, sums)
        return sums

    def _stays_in_bounds(self) -> bool:
        return bool(
            self.vocabulary.features.sound(len(self.vocabulary.keys))
            and (self.starts.dtype, self.columns.dtype) == (np.uint32, np.uint16)
            and len(self.vocabulary) == len(self.scales) == len(self.starts) - 1
            and self.starts.max() <= len(self.columns) == len(self.values)
            and self.columns.max(initial=0) < self.width
        )


@dataclass(frozen=True, eq=False)
class LinearPath:
    table: EmbeddingTable | SparseTable
    bias: np.ndarray

    @property
    def shape(self) -> list[int]:
        """Of the stored weights."""
        return list(self.table.values.shape if isinstance(self.table, SparseTable) else self.table.rows.shape)

    def scores(self, tokens: Tokens) -> np.ndarray:
        vocabulary = self.table.vocabulary
        scores = self.table.sum(vocabulary.features.of_documents(tokens, vocabulary.index))
        _scale_and_shift(scores, tokens.offsets, self.bias)
        return scores

    @classmethod
    def read(cls, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "LinearPath":
        form = SparseTable if "linear.starts" in arrays else EmbeddingTable
        path = cls(form.read("linear", description, arrays), arrays["linear.bias"])
        if form is EmbeddingTable and path.shape[1:] != list(path.bias.shape):
            raise ValueError("the linear path's table and bias do not fit together")
        return path

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A description fit for JSON, and arrays whose names start with `linear.`."""
        description, arrays = self.table.stored("linear")
        return description, arrays | {"linear.bias": self.bias}


@lean
def _scale_and_shift(sums: np.ndarray, offsets: np.ndarray, bias: np.ndarray) -> None:
    """In place, and in one call: in NumPy these steps took a third of the time of a single short text."""
    for text in range(len(sums)):
        scale = length_scale(offsets[text + 1] - offsets[text])
        for output in range(len(bias)):
            sums[text, output] = sums[text, output] * scale + bias[output]


@lean
def _sum_sparse_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
) -> None:
    for bag in range(len(sums)):
        for member in range(offsets[bag], offsets[bag + 1]):
            row = rows[member]
            scale = scales[row]
            for place in range(starts[row], starts[row + 1]):
                sums[bag, columns[place]] += scale * values[place]
