"""Making a trained pyramid small and quick, as far as held-out rows show no loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dpcnn.export.conversion import int8_graph, to_light
from dpcnn.inference.graph import Graph
from dpcnn.inference.pyramid import PyramidPath
from dpcnn.network import DPCNN
from dpcnn.text.tokenizer import Tokens, batch_bounds
from dpcnn.training.corpus import Corpus
from dpcnn.training.finishing.truth import Truth

SMALL_ENOUGH = 4_000_000  # bytes of a table below which pruning is not tried
FEWEST_TO_PRUNE = 200  # validation rows; fewer could not show a loss
_MORE_LOSS = 0.003  # the share by which a step may raise the validation loss
_LOSS_SLACK = 0.1  # in all; a near-perfect model's loss is too small to measure a share of
_CHANGES = 0.005  # the share of validation answers that pruning may change
_ROW_OVERHEAD = 12  # bytes of a key and a scale
_SAMPLE_TOKENS, _SAMPLE_TEXT, _SAMPLE_BATCH = 40_000, 1_000, 5_000  # tokens read for the 8-bit scales


@dataclass(frozen=True)
class Snapshot:
    """A network as it was at one time: in float32 and, if it is to be compressed, with its graph in 8 bits."""

    path: PyramidPath
    int8: Graph | None

    @classmethod
    def of(cls, network: DPCNN, corpus: Corpus) -> "Snapshot":
        compress = network.config.compress
        return cls(to_light(network), int8_graph(network, _samples(corpus)) if compress else None)


def compress_pyramid(
    final: Snapshot, held: Snapshot, logits_of: Callable[[PyramidPath], np.ndarray], truth: Truth
) -> tuple[PyramidPath, PyramidPath]:
    """Both pyramids, compressed alike. `held` never saw the validation rows, so its `logits_of` judge each step."""
    assert final.int8 and held.int8
    paths, exact = (final.path, held.path), logits_of(held.path)
    rounded = final.path.with_int8_tables(), held.path.with_int8_tables()
    if rounds_well(truth, logits_of(rounded[1]), exact):
        paths = rounded
    rounded = replace(paths[0], graph=final.int8), replace(paths[1], graph=held.int8)
    if rounds_well(truth, unpruned := logits_of(rounded[1]), exact):
        paths = rounded
    else:
        unpruned = logits_of(paths[1])

    words, kept = paths[1].tables.get("words"), None
    if words is None or not words.prunable or len(truth) < FEWEST_TO_PRUNE:
        return paths
    rows, row_bytes = len(words.rows), words.rows[:1].nbytes + _ROW_OVERHEAD
    while rows * row_bytes > SMALL_ENOUGH:
        rows = rows * 3 // 4
        if not prunes_well(truth, logits_of(paths[1].pruned(rows)), unpruned, _CHANGES / 2):
            break
        kept = rows
    return (paths[0].pruned(kept), paths[1].pruned(kept)) if kept else paths


def rounds_well(truth: Truth, logits: np.ndarray, exact: np.ndarray) -> bool:
    """Whether rounding adds next to no loss, as the exact model expects it: a count of mistakes is far noisier."""
    expected = replace(truth, targets=truth.task.targets(truth.task.predictions(exact)))
    return expected.loss(logits) - expected.loss(exact) <= _MORE_LOSS * truth.loss(exact) + _LOSS_SLACK


def prunes_well(truth: Truth, logits: np.ndarray, before: np.ndarray, changes: float = _CHANGES) -> bool:
    """Pruning also removes noise, so it is judged by the true labels, and by how many answers it changes."""
    few_changes = truth.task.changed(logits, before).sum() <= changes * len(logits) + 1
    return bool(few_changes) and truth.loss(logits) <= (1 + _MORE_LOSS) * truth.loss(before) + _LOSS_SLACK


def _samples(corpus: Corpus) -> list[Tokens]:
    """The openings of some training texts, in batches."""
    rows = np.random.default_rng(0).permutation(corpus.train)[:_SAMPLE_TOKENS]
    starts = corpus.tokens.offsets[rows]
    lengths = np.minimum(corpus.tokens.offsets[rows + 1] - starts, _SAMPLE_TEXT)
    batches = batch_bounds(lengths + 1, _SAMPLE_BATCH)[: _SAMPLE_TOKENS // _SAMPLE_BATCH]
    return [corpus.tokens.cut(starts[a:b], starts[a:b] + lengths[a:b]) for a, b in batches]
