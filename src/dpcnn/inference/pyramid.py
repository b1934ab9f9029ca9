"""The pyramid's path from tokens to scores: table lookups in compiled loops, and then the network's graph."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np

from dpcnn.compiled import lean
from dpcnn.config import Architecture
from dpcnn.inference.graph import Graph
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.text.bags import Bags
from dpcnn.text.encoder import Vocabulary, crop, encode, region_bags
from dpcnn.text.hashing import find_all
from dpcnn.text.layout import Level, count_regions, lay_out, lengths_by_level, shares_of
from dpcnn.text.tokenizer import Tokens, batch_bounds

_RUN = 1 << 18  # positions times maps in one run of the graph: fewer cost more calls, and more leave the cache
_SHORTEST_RUN = 1 << 10  # positions; with fewer, a wide network's weights would be fetched too often
_RUNS_TOGETHER = 16  # that are encoded ahead of the graph, which bounds the memory
_SHORT = 256  # tokens; for a shorter text, making the layout would take a good part of the time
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
        if len(tokens.offsets) == 2 and len(tokens.words) < _SHORT:  # a lone short text needs no batching or new layout
            levels = _lone_layout(architecture, len(tokens.words))
            return self._run(region_bags(architecture, self._vocabularies, tokens, levels[0].starts), levels, output)
        limit = min(max(_RUN // (architecture.maps or 1), _SHORTEST_RUN), _WINDOW)
        sizes = count_regions(architecture, tokens.lengths) + 1
        runs = [tokens.between(start, end) for start, end in batch_bounds(sizes, limit)]
        results = []
        for first in range(0, len(runs), _RUNS_TOGETHER):
            results += self._read_runs(runs[first : first + _RUNS_TOGETHER], output)
        return np.concatenate(results)

    def _read_runs(self, runs: list[Tokens], output: str) -> list[np.ndarray]:
        """All are encoded first. Between one and the next, the graph would push the indexes out of the cache."""
        encoded = partial(encode, self.architecture, self._vocabularies)
        batches = [None if self._needs_windows(run) else encoded(run) for run in runs]
        return [
            self._run(*batch, output) if batch else self._read_in_windows(run, output)
            for run, batch in zip(runs, batches, strict=True)
        ]

    def _needs_windows(self, run: Tokens) -> bool:
        """A document that long is a run by itself."""
        return run.offsets[1] > _WINDOW and not self.architecture.fixed_length

    def _run(self, bags: dict[str, Bags], levels: list[Level[np.ndarray]], output: str) -> np.ndarray:
        return self.graph.run([output], self._inputs(self._sums(bags), levels))[0]

    def _read_in_windows(self, document: Tokens, output: str) -> np.ndarray:
        """The same result in bounded memory. Windows overlap by more than the pyramid sees; only cores are pooled."""
        length, stride = len(document.words), 2 ** max(self.architecture.blocks - 1, 0)
        margin = stride * (_REACH_IN_STRIDES + _REACH_OF_REGIONS // stride)  # in whole strides, so the pools line up
        whole_lengths, carried = lengths_by_level(self.architecture, document.lengths), dict[str, np.ndarray]()
        for core in range(0, length, _WINDOW):
            start, end = max(core - margin, 0), min(core + _WINDOW + margin, length)
            window = document.cut(np.array([start]), np.array([end]))
            bags, levels = encode(self.architecture, self._vocabularies, window)
            for depth, level in enumerate(levels):
                level.shares[:] = shares_of(whole_lengths[depth])
                level.owners[: (core - start) >> depth] = 1  # the margins count as gap rows
                if core + _WINDOW < length:
                    level.owners[(core - start + _WINDOW) >> depth :] = 1
            results = self.graph.run(self.graph.outputs, self._inputs(self._sums(bags), levels) | carried)
            named = dict(zip(self.graph.outputs, results, strict=True))
            carried = self._carried(named)
        return named[output]

    def _sums(self, bags: dict[str, Bags]) -> dict[str, np.ndarray]:
        return {name: table.sum(bags[name]) for name, table in self.tables.items()}

    def _inputs(self, sums: dict[str, np.ndarray], levels: list[Level[np.ndarray]]) -> dict[str, np.ndarray]:
        inputs = {f"sums.{name}": summed for name, summed in sums.items()}
        for name, depth, field in self._level_inputs:
            inputs[name] = getattr(levels[depth], field)
        return inputs

    def _carried(self, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The inputs with which the next window goes on from these outputs."""
        return {name.removeprefix("next_"): value[:1] for name, value in outputs.items() if name.startswith("next_")}

    @cached_property
    def _vocabularies(self) -> dict[str, Vocabulary]:
        return {name: table.vocabulary for name, table in self.tables.items()}

    @cached_property
    def _level_inputs(self) -> list[tuple[str, int, str]]:
        paths = [name.split(".") for name in self.graph.inputs if name.startswith("levels.")]
        return [(".".join(path), int(path[1]), path[2]) for path in paths]


@lru_cache(_SHORT)
def _lone_layout(architecture: Architecture, tokens: int) -> list[Level[np.ndarray]]:
    """Shared by all texts of that length, so it must not be changed."""
    return lay_out(architecture, np.array([tokens], np.int64))


@lean
def _known_shares(offsets: np.ndarray, words: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> None:
    for text in range(len(shares)):
        known = 1  # never a share of 0, which would lose the order of the classes
        for token in range(offsets[text], offsets[text + 1]):
            known += rows[words[token]] >= 0
        shares[text, 0] = known / (offsets[text + 1] - offsets[text] + 1)
