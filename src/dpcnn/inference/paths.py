"""The two ways from tokens to class scores: the linear path and the pyramid."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dpcnn.compiled import kernel
from dpcnn.config import Config
from dpcnn.errors import DPCNNError
from dpcnn.inference.tables import Table
from dpcnn.text.encoder import crop, encode
from dpcnn.text.hashing import find_all
from dpcnn.text.layout import count_regions, shares_of
from dpcnn.text.tokenizer import Tokens, batch_bounds

_RUN = 1 << 17  # positions times maps in one run of the graph: about what a core's cache holds
_WINDOW = 1 << 13  # a longer document is read a window at a time


@dataclass(frozen=True, eq=False)
class PyramidPath:
    """Table lookups in compiled loops, then the network's exported graph on one thread of ONNX Runtime."""

    config: Config
    tables: dict[str, Table]
    graph: bytes

    def scores(self, tokens: Tokens) -> np.ndarray:
        tokens = crop(tokens, self.config.fixed_length)
        lengths, scores = tokens.lengths, []
        limit = min(max(_RUN // (self.config.maps or 1), 1024), _WINDOW)
        for start, end in batch_bounds(count_regions(self.config, lengths) + 1, limit):
            some = tokens if end - start == len(lengths) else tokens.take(np.arange(start, end))
            whole = lengths[start] <= _WINDOW or self.config.fixed_length
            scores.append(self._run(self._inputs(some))["scores"] if whole else self._in_windows(some))
        return np.concatenate(scores)

    def familiarity(self, tokens: Tokens) -> np.ndarray:
        """`[texts, 1]`: the share of each text's tokens that have a row of their own."""
        return _known_shares(tokens.offsets, tokens.words, find_all(self.tables["words"].vocabulary.index, tokens.keys))

    def quantised(self) -> "PyramidPath":
        return replace(self, tables={name: table.quantised() for name, table in self.tables.items()})

    def pruned(self, kept: int) -> "PyramidPath":
        return replace(self, tables=self.tables | {"words": self.tables["words"].pruned(kept)})

    def _in_windows(self, document: Tokens) -> np.ndarray:
        """The same scores in bounded memory. Windows overlap by more than the pyramid sees; only cores are pooled."""
        top, length = max(self.config.blocks - 1, 0), len(document.words)
        margin = (8 + 32 // 2**top) * 2**top  # a multiple of the top level's stride, so the pools line up
        pooled: dict[str, np.ndarray] = {}
        for core in range(0, length, _WINDOW):
            start = max(core - margin, 0)
            inputs = self._inputs(document.cut(np.array([start]), np.array([min(core + _WINDOW + margin, length)])))
            for level in {0, top}:
                inputs[f"owners{level}"][: (core - start) >> level] = 1
                if core + _WINDOW < length:
                    inputs[f"owners{level}"][(core - start + _WINDOW) >> level :] = 1
            inputs["shares"] = shares_of(count_regions(self.config, document.lengths))
            outputs = self._run(inputs | pooled)
            pooled = {name.removeprefix("next_"): value for name, value in outputs.items()}
        return outputs["scores"]

    def _inputs(self, tokens: Tokens) -> dict[str, np.ndarray]:
        bags, layout = encode(self.config, {name: table.vocabulary for name, table in self.tables.items()}, tokens)
        shape = (len(tokens.offsets), self.config.maps or 1)
        pooled = {"document_max": np.full(shape, -np.inf, np.float32), "document_sum": np.zeros(shape, np.float32)}
        return layout.arrays | pooled | {name: table.sum(bags[name]) for name, table in self.tables.items()}

    def _run(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        session, takes, gives = self._session
        return dict(zip(gives, session.run(gives, {name: inputs[name] for name in takes}), strict=True))

    @cached_property
    def _session(self) -> tuple[Any, list[str], list[str]]:
        import onnxruntime  # only now: a text that exits early need not wait for it

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # no pool of its own, so a fork is safe
        options.enable_mem_pattern = False  # it would keep a plan for every shape that it has seen
        options.log_severity_level = 4
        try:
            session = onnxruntime.InferenceSession(self.graph, options, ["CPUExecutionProvider"], enable_fallback=False)
        except Exception as error:  # its errors share no narrower base
            raise DPCNNError(f"The model's network is damaged ({error}). Copy or make the model again.") from error
        return session, [node.name for node in session.get_inputs()], [node.name for node in session.get_outputs()]


@kernel
def _known_shares(offsets: np.ndarray, words: np.ndarray, rows: np.ndarray) -> np.ndarray:
    shares = np.empty((len(offsets) - 1, 1), np.float32)
    for text in range(len(shares)):
        known = 1  # never a share of 0, which would lose the order of the classes
        for token in range(offsets[text], offsets[text + 1]):
            known += rows[words[token]] >= 0
        shares[text, 0] = known / (offsets[text + 1] - offsets[text] + 1)
    return shares
