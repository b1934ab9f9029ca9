"""Sums of a table's rows: `inference/tables.py`."""

from functools import reduce
from operator import add

import numpy as np

from dpcnn.export.standalone import bags
from dpcnn.export.standalone.builder import Graph
from dpcnn.export.standalone.index import Index
from dpcnn.export.standalone.runs import reduce_runs, with_neutral_row
from dpcnn.export.standalone.tokenizer import Tokens
from dpcnn.export.standalone.values import Value
from dpcnn.inference.tables import EmbeddingTable


class StoredTable:
    """A table as constants of a graph. It stays as small as in the model: rows are widened only once gathered."""

    def __init__(self, graph: Graph, table: EmbeddingTable) -> None:
        self.features, self.index = table.vocabulary.features, Index.of(table.vocabulary)
        rows, slots = self.index.arrange(table.rows), self.features.slots
        self._scales = graph.constant(self.index.arrange(table.scales))
        if table.projection is None:
            self._rows = [graph.constant(part) for part in np.hsplit(rows, slots)]
            self._width, self._projections = rows.shape[1] // slots, None
        else:
            self._rows = [graph.constant(rows)] * slots
            self._width, self._projections = rows.shape[1], np.hsplit(table.projection, slots)

    def sum_documents(self, tokens: Tokens) -> Value:
        """`[documents, width]`"""
        return reduce(add, (self._sum(each, 0) for each in bags.of_documents(tokens, self.features, self.index)))

    def sum_regions(self, tokens: Tokens, regions: bags.Regions) -> Value:
        """`[positions, width]`"""
        grams = bags.gram_rows(tokens, self.features, self.index)
        windows = bags.of_regions(grams, regions, self.features)
        has_parts = self.features.subwords or self.features.pieces
        if has_parts:
            split = bags.needs_parts(grams[0], self.features)
            parts = bags.part_rows(tokens, split.nonzero(), self.features, self.index)
            bag_numbers = tokens.offsets.like([0]).joined(split.cumsum() * split)  # from 1, as the windows' tokens are
        by_slot = []
        for slot in range(self.features.slots):
            own = [window for window in windows if window.slot == slot]
            terms = [self._fetch(rows, slot) for window in own for rows in window.grams]
            if has_parts:
                sums = with_neutral_row("add", self._sum(parts, slot))
                terms += [sums.rows(bag_numbers[window.tokens]) for window in own]
            total = reduce(add, terms)
            by_slot.append(total if self._projections is None else total @ self._projections[slot])
        return reduce(add, by_slot)

    def _sum(self, some: bags.Bags, slot: int) -> Value:
        rows = some.rows.like([0]).joined(some.rows)
        return reduce_runs("add", lambda places: self._fetch(rows[places], slot), some.offsets, self._width)

    def _fetch(self, rows: Value, slot: int) -> Value:
        stored, scales = self._rows[slot].rows(rows), self._scales[rows]
        if stored.dtype == np.int8:
            return stored.op("DequantizeLinear", scales, dtype=np.float32, axis=0)
        return stored * scales.column()
