"""A packed batch as tensors, and the sparse sum that looks its bags up."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dpcnn.compiled import kernel
from dpcnn.text.bags import Bags
from dpcnn.text.encoder import Vocabulary
from dpcnn.text.layout import Level


class Lookup(NamedTuple):
    """Bags over only the table entries that a batch uses, and the same links listed by row, for the gradient."""

    entries: Tensor
    offsets: Tensor
    rows: Tensor
    row_offsets: Tensor
    bags: Tensor


class Batch(NamedTuple):
    lookups: dict[str, Lookup]
    levels: list[Level[Tensor]]


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def to_batch(
    bags: Mapping[str, Bags],
    levels: list[Level[np.ndarray]],
    vocabularies: Mapping[str, Vocabulary],
    device: torch.device,
) -> Batch:
    lookups, positions = {}, len(levels[0].mask)
    for name, vocabulary in vocabularies.items():
        arrays = _localise(*bags[name], positions, len(vocabulary), vocabulary.features.slots)
        lookups[name] = Lookup(*(to_device(array, device) for array in arrays))
    return Batch(lookups, [Level(*(to_device(array, device) for array in level)) for level in levels])


class BagSum(torch.autograd.Function):
    """Sum the rows in each bag. The gradient is the same sum the other way round, which needs no sort or scatter."""

    @staticmethod
    def forward(context: Any, rows: Tensor, lookup: Lookup) -> Tensor:
        context.lookup = lookup
        return _sum(rows, lookup.rows, lookup.offsets)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return _sum(gradient, context.lookup.bags, context.lookup.row_offsets), None


def _sum(table: Tensor, members: Tensor, offsets: Tensor) -> Tensor:
    return functional.embedding_bag(members, table.detach().contiguous(), offsets, mode="sum", include_last_offset=True)


@kernel
def _localise(offsets: np.ndarray, rows: np.ndarray, positions: int, size: int, slots: int) -> tuple[np.ndarray, ...]:
    """The fields of `Lookup`. The links by row come from a counting sort."""
    numbers = np.zeros(size, np.int32)
    for row in rows:
        numbers[row // slots] = 1
    entries = np.flatnonzero(numbers)
    for number, entry in enumerate(entries):
        numbers[entry] = number
    local, row_offsets = np.empty(len(rows), np.int64), np.zeros(len(entries) * slots + 1, np.int64)
    for i, row in enumerate(rows):
        local[i] = numbers[row // slots] * slots + row % slots
        row_offsets[local[i] + 1] += 1
    row_offsets = row_offsets.cumsum()
    bags, free, padded = np.empty(len(rows), np.int64), row_offsets.copy(), np.full(positions + 1, len(rows))
    for bag in range(len(offsets) - 1):
        padded[bag] = offsets[bag]
        for i in range(offsets[bag], offsets[bag + 1]):
            bags[free[local[i]]] = bag
            free[local[i]] += 1
    return entries, padded, local, row_offsets, bags
