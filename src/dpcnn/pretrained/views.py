"""Trained tv-embeddings ("two views"), and their file. training/views/ makes them."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcnn.errors import DPCNNError
from dpcnn.inference.archive import Archive
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.text.inputs import Input


@dataclass(frozen=True)
class Views:
    archive: Archive

    @classmethod
    def of(cls, tokens: str, keep_case: bool, layers: dict[str, tuple[EmbeddingTable, np.ndarray]]) -> "Views":
        """From each view's hidden layer, a table and a bias, and the way that their text was split."""
        features: dict[str, Any] = {}
        arrays: dict[str, np.ndarray] = {}
        for name, (table, bias) in layers.items():
            features[name], stored = table.stored(name)
            arrays |= stored | {f"{name}.bias": bias}
        splitting = {"tokens": tokens, "keep_case": keep_case}
        return cls(Archive.build("views", {"splitting": splitting, "tables": features}, arrays))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Views":
        views = cls(Archive.open(path, "views"))
        try:
            if views.archive.description["splitting"].keys() != {"tokens", "keep_case"} or any(
                np.asarray(v.rows).shape[1:] != np.asarray(v.view_bias).shape for v in views.inputs().values()
            ):
                raise ValueError("its parts do not fit together")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DPCNNError(f"{path} is damaged ({error}). Copy or make it again.") from error
        return views

    def save(self, path: str | os.PathLike[str]) -> None:
        self.archive.save(path)

    def inputs(self) -> dict[str, Input]:
        inputs, arrays = {}, self.archive.arrays
        for name, features in self.archive.description["tables"].items():
            table = EmbeddingTable.read(name, features, arrays)
            inputs[name] = Input(table.vocabulary, rows=table.rows, frozen=True, view_bias=arrays[f"{name}.bias"])
        return inputs
