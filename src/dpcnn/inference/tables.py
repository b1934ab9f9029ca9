"""A stored lookup table, in float32 or as int8 with a scale a row."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dpcnn.compiled import AHEAD, lean_vectorised, prefetch
from dpcnn.text.bags import Bags, Features
from dpcnn.text.encoder import Vocabulary
from dpcnn.text.ngrams import most_frequent

_LINE = 64  # bytes


@dataclass(frozen=True, eq=False)
class EmbeddingTable:
    vocabulary: Vocabulary
    rows: np.ndarray  # [entries, slots * width], or word vectors that `projection` takes there
    scales: np.ndarray
    projection: np.ndarray | None = None

    @classmethod
    def of(
        cls, vocabulary: Vocabulary, rows: np.ndarray, projection: np.ndarray | None = None, reversible: bool = False
    ) -> "EmbeddingTable":
        """The quickest float32 table with the same sums as the trained one, and unless `reversible` the smallest.

        Each known word's subwords are summed now, and not in every prediction. `unfolded` reverses that.
        """
        if projection is not None and projection.shape[1] <= projection.shape[0] and not reversible:
            rows, projection = rows @ projection, None
        features = vocabulary.features
        if features.subwords and not features.folded and vocabulary.words is not None:
            summed = _sum_with_subwords(vocabulary, rows)
            rows, features = np.concatenate([summed, rows[len(summed) :]]), replace(features, folded=True)
        words = vocabulary.words if reversible and features.subwords else None
        return cls(
            replace(vocabulary, features=features, words=words), rows, np.ones(len(rows), np.float32), projection
        )

    def unfolded(self) -> tuple[Vocabulary, np.ndarray]:
        """The vocabulary and float32 rows to train on. Words stay folded unless the table kept their spelling."""
        vocabulary, rows = self.vocabulary, self.rows * self.scales[:, None]
        if vocabulary.features.folded and vocabulary.words is not None:
            summed = _sum_with_subwords(vocabulary, rows)
            rows[: len(summed)] -= summed - rows[: len(summed)]
            vocabulary = replace(vocabulary, features=replace(vocabulary.features, folded=False))
        return vocabulary, rows

    @classmethod
    def read(cls, name: str, features: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "EmbeddingTable":
        keys, rows, scales = (arrays[f"{name}.{part}"] for part in ("keys", "rows", "scales"))
        settings: dict[str, Any] = {**features, "sizes": tuple(features["sizes"])}
        vocabulary = Vocabulary(keys, Features(**settings))
        if f"{name}.letters" in arrays:
            vocabulary = vocabulary.spelt(arrays[f"{name}.bounds"], arrays[f"{name}.letters"])
        # The compiled loops check no bounds.
        if not len(vocabulary) == len(rows) == len(scales) or not vocabulary.features.sound(len(keys)):
            raise ValueError(f"the parts of the table {name} do not fit together")
        return cls(vocabulary, rows, scales, arrays.get(f"{name}.projection"))

    def stored(self, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        parts = {"keys": self.vocabulary.keys, "rows": self.rows, "scales": self.scales, "projection": self.projection}
        if self.vocabulary.words is not None:
            parts["bounds"], parts["letters"] = self.vocabulary.spelling()
        return asdict(self.vocabulary.features), {f"{name}.{key}": a for key, a in parts.items() if a is not None}

    def quantised(self) -> "EmbeddingTable":
        scales = np.maximum(np.abs(self.rows).max(1, initial=0) / 127, np.float32(1e-20))
        return replace(self, rows=np.rint(self.rows / scales[:, None]).astype(np.int8), scales=scales)

    @property
    def prunable(self) -> bool:
        return self.vocabulary.tallies is not None and self.vocabulary.features.unknown < 0

    def pruned(self, kept: int) -> "EmbeddingTable":
        """Only the rows that move the sums most, by their size and how often training met them."""
        vocabulary = self.vocabulary
        assert vocabulary.tallies is not None
        worth = np.linalg.norm(self.rows.astype(np.float32), axis=1) * self.scales * vocabulary.tallies["count"] ** 0.5
        chosen = np.sort(most_frequent(worth, kept, 0))
        vocabulary = Vocabulary(vocabulary.keys[chosen], vocabulary.features)
        return EmbeddingTable(vocabulary, self.rows[chosen], self.scales[chosen], self.projection)

    def sum(self, bags: Bags) -> np.ndarray:
        return _sum_bags(*self._by_slot, *bags)

    @cached_property
    def _by_slot(self) -> tuple[np.ndarray, np.ndarray]:
        slots, rows = self.vocabulary.features.slots, self.rows
        if self.projection is not None:
            rows = rows.astype(np.float32) @ self.projection
        return _aligned(rows.reshape(len(rows) * slots, rows.shape[1] // slots)), self.scales.repeat(slots)


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line. A row of 64 bytes then costs one miss, and not two."""
    room = np.empty(array.nbytes + _LINE, np.uint8)
    start = -room.ctypes.data % _LINE
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


def _sum_with_subwords(vocabulary: Vocabulary, rows: np.ndarray) -> np.ndarray:
    """For each of the vocabulary's spelt words, its own row plus those of its subwords."""
    assert vocabulary.words is not None
    bags = Features(subwords=vocabulary.features.subwords).of_documents(vocabulary.words, vocabulary.index)
    return _sum_bags(rows, np.ones(len(rows), np.float32), *bags)


def _sum_bags(table: np.ndarray, scales: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    sums = np.empty((len(offsets) - 1, table.shape[1]), np.float32)
    _fill_sums(table, scales, offsets, rows, sums)
    return sums


@lean_vectorised
def _fill_sums(table: np.ndarray, scales: np.ndarray, offsets: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    width, last = table.shape[1], len(rows) - 1
    for bag in range(len(sums)):
        for column in range(width):
            sums[bag, column] = 0
        for member in range(offsets[bag], offsets[bag + 1]):
            row, coming = rows[member], rows[np.minimum(member + AHEAD, last)]
            prefetch(table, coming * width)
            prefetch(scales, coming)
            scale = scales[row]
            for column in range(width):
                sums[bag, column] += scale * table[row, column]
