"""The pyramid's path from tokens to scores: table lookups in compiled loops, and then the network's graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dpcnn.compiled import lean
from dpcnn.config import Architecture
from dpcnn.inference.graph import Graph
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.text.encoder import crop, encode
from dpcnn.text.hashing import find_all
from dpcnn.text.layout import Level, count_regions, lengths_by_level, shares_of
from dpcnn.text.tokenizer import Tokens, batch_bounds

_RUN = 1 << 18  # positions times maps in one run of the graph: fewer cost more calls, and more leave the cache
_SHORTEST_RUN = 1 << 10  # positions; with fewer, a wide network's weights would be fetched too often
_WINDOW = 1 << 13  # a longer document is read a window at a time
_REACH_IN_STRIDES = 8  # of the top level: more than all convolutions and pools together see to one side
_REACH_OF_REGIONS = 32  # tokens: more than the widest region sees


@dataclass(frozen=True, eq=False)
class PyramidPath:
    architecture: Architecture
    tables: dict[str, EmbeddingTable]
    graph: Graph

    def scores(self, tokens: Tokens) -> np.ndarray:
        return self._read(tokens, "scores")

    def vectors(self, tokens: Tokens) -> np.ndarray:
        return self._read(tokens, "vectors")

    def known_shares(self, tokens: Tokens) -> np.ndarray:
        """`[texts, 1]`: the share of each text's tokens that have a row of their own."""
        shares = np.empty((len(tokens.offsets) - 1, 1), np.float32)
        _known_shares(
            tokens.offsets, tokens.words, find_all(self.tables["words"].vocabulary.index, tokens.keys), shares
        )
        return shares

    def with_int8_tables(self) -> Self:
        return replace(self, tables={name: table.quantised() for name, table in self.tables.items()})

    def pruned(self, kept: int) -> Self:
        return replace(self, tables=self.tables | {"words": self.tables["words"].pruned(kept)})

    def _read(self, tokens: Tokens, output: str) -> np.ndarray:
        architecture = self.architecture
        tokens = crop(tokens, architecture.fixed_length)
        lengths, results = tokens.lengths, []
        if len(lengths) == 1 and lengths[0] <= _WINDOW:  # spares a lone text the batching
            return self.graph.run([output], self._inputs(*self._look_up(tokens)))[0]
        limit = min(max(_RUN // (architecture.maps or 1), _SHORTEST_RUN), _WINDOW)
        for start, end in batch_bounds(count_regions(architecture, lengths) + 1, limit):
            some = tokens if end - start == len(lengths) else tokens.take(np.arange(start, end))
            if lengths[start] > _WINDOW and not architecture.fixed_length:
                results.append(self._read_in_windows(some, output))
            else:
                results += self.graph.run([output], self._inputs(*self._look_up(some)))
        return np.concatenate(results)

    def _read_in_windows(self, document: Tokens, output: str) -> np.ndarray:
        """The same result in bounded memory. Windows overlap by more than the pyramid sees; only cores are pooled."""
        length, stride = len(document.words), 2 ** max(self.architecture.blocks - 1, 0)
        margin = stride * (_REACH_IN_STRIDES + _REACH_OF_REGIONS // stride)  # in whole strides, so the pools line up
        whole_lengths, carried = lengths_by_level(self.architecture, document.lengths), dict[str, np.ndarray]()
        for core in range(0, length, _WINDOW):
            start, end = max(core - margin, 0), min(core + _WINDOW + margin, length)
            sums, levels = self._look_up(document.cut(np.array([start]), np.array([end])))
            for depth, level in enumerate(levels):
                level.shares[:] = shares_of(whole_lengths[depth])
                level.owners[: (core - start) >> depth] = 1  # the margins count as gap rows
                if core + _WINDOW < length:
                    level.owners[(core - start + _WINDOW) >> depth :] = 1
            results = self.graph.run(self.graph.outputs, self._inputs(sums, levels) | carried)
            named = dict(zip(self.graph.outputs, results, strict=True))
            carried = self._carried(named)
        return named[output]

    def _look_up(self, tokens: Tokens) -> tuple[dict[str, np.ndarray], list[Level[np.ndarray]]]:
        vocabularies = {name: table.vocabulary for name, table in self.tables.items()}
        bags, levels = encode(self.architecture, vocabularies, tokens)
        return {name: table.sum(bags[name]) for name, table in self.tables.items()}, levels

    def _inputs(self, sums: dict[str, np.ndarray], levels: list[Level[np.ndarray]]) -> dict[str, np.ndarray]:
        inputs = {f"sums.{name}": summed for name, summed in sums.items()}
        for name, depth, field in self._level_inputs:
            inputs[name] = getattr(levels[depth], field)
        return inputs

    def _carried(self, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The inputs with which the next window goes on from these outputs."""
        return {name.removeprefix("next_"): value[:1] for name, value in outputs.items() if name.startswith("next_")}

    @cached_property
    def _level_inputs(self) -> list[tuple[str, int, str]]:
        paths = [name.split(".") for name in self.graph.inputs if name.startswith("levels.")]
        return [(".".join(path), int(path[1]), path[2]) for path in paths]


@lean
def _known_shares(offsets: np.ndarray, words: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> None:
    for text in range(len(shares)):
        known = 1  # never a share of 0, which would lose the order of the classes
        for token in range(offsets[text], offsets[text + 1]):
            known += rows[words[token]] >= 0
        shares[text, 0] = known / (offsets[text + 1] - offsets[text] + 1)
