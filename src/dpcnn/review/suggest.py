"""Which unlabelled rows are most worth labelling.

One pass over the pool shortlists the rows that the model is least sure of, and those that it finds least familiar. From
each list come the rows that best stand for the rest of it, as in uncertainty herding (Bae et al. 2024).
"""

import heapq
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcnn.data.chunks import Chunk, pick
from dpcnn.data.columns import as_texts
from dpcnn.data.table import rows_at_once
from dpcnn.errors import DPCNNError
from dpcnn.inference.answers import Columns
from dpcnn.inference.model import Model
from dpcnn.inference.predictor import Predictor
from dpcnn.review.given import as_predictor
from dpcnn.review.likeliest import likeliest_columns
from dpcnn.review.similarity import nearest_neighbours
from dpcnn.text.copies import group_copies
from dpcnn.text.store import TokenStore
from dpcnn.text.tokenizer import Tokenizer, Tokens

_CANDIDATES = 12  # for each row wanted. With 4 the next model's error was 6% higher, and with 20 it was 2% higher
_NEIGHBOURS = 50
_UNFAMILIAR_SHARE = 0.1

log = logging.getLogger("dpcnn")


@dataclass(frozen=True)
class Suggestions:
    """`rows` number the pool from 0, the most urgent first. Each list in `columns` has a value for each of them."""

    rows: np.ndarray
    columns: Columns


def suggest(model: Any, texts: Any, n: int) -> Suggestions:
    """Choose `n` of `texts` to label next. `model` is a path, a predictor or a fitted estimator."""
    predictor = as_predictor(model)
    pool = Chunk(as_texts(texts, predictor.text_columns))
    return suggest_rows(predictor, [pool], n)[0]


def suggest_rows(predictor: Predictor, pool: Iterable[Chunk], n: int) -> tuple[Suggestions, Chunk]:
    """The suggestions, and those rows as they were read. Memory does not grow with the pool."""
    if not isinstance(n, int | np.integer) or n < 1:
        raise DPCNNError(f"The number of rows to suggest must be a whole number of at least 1, not {n!r}.")
    model, wanted_unfamiliar = predictor.model, round(n * _UNFAMILIAR_SHARE)
    words = Tokenizer(model.tokenizer.alphabet)  # whatever the model splits texts into
    unsure, unfamiliar = (_Shortlist(_CANDIDATES * count, words) for count in (n, max(wanted_unfamiliar, 1)))
    start = 0
    for chunk in (part for whole in pool for part in whole.bounded(rows_at_once(model.task.outputs)) if part.texts):
        tokens = model.tokenizer(chunk.texts)
        for shortlist, scores in zip((unsure, unfamiliar), _sureness_and_familiarity(model, tokens), strict=True):
            shortlist.offer(chunk, start, np.where(tokens.lengths > 0, scores, np.inf))
        start += len(chunk.texts)
    unsure.trim()
    unfamiliar.trim()
    if not len(unsure.rows):
        raise DPCNNError("The pool has no text to suggest. Check the data, and the text column (--text).")

    # Both lists are numbered as one, the unfamiliar rows first.
    first_unsure = len(unfamiliar.rows)
    groups = _groups(words, unfamiliar.texts + unsure.texts)
    taken: set[int] = set()
    wanted_unfamiliar = round(min(n, len(unsure.rows)) * _UNFAMILIAR_SHARE)  # the pool may be smaller than n
    strangers = _representatives(unfamiliar.tokens(), wanted_unfamiliar, groups[:first_unsure], taken)
    others = _representatives(unsure.tokens(), n - len(strangers), groups[first_unsure:], taken)
    turns = np.append(np.arange(1, len(strangers) + 1) / _UNFAMILIAR_SHARE - 0.5, np.arange(len(others)))
    places = np.append(strangers, others + first_unsure)[np.argsort(turns, kind="stable")]
    if len(places) < n:
        log.warning("The pool has only %s text(s) that are not near copies of each other.", f"{len(places):,}")

    chosen = pick([*unfamiliar.chunks, *unsure.chunks], places)
    columns = {"reason": ["unfamiliar" if place < first_unsure else "unsure" for place in places]}
    columns |= likeliest_columns(model.task, predictor.predictions(chosen.texts))
    return Suggestions(np.append(unfamiliar.rows, unsure.rows)[places], columns), chosen


def _sureness_and_familiarity(model: Model, tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """Familiarity is the share of a text's words that the model knows, times its highest probability."""
    known = (
        model.pyramid.known_shares(tokens)[:, 0] if "words" in model.pyramid.tables else np.ones(len(tokens.lengths))
    )
    if model.task.classes:
        logits = model.with_exit_margin(0).logits(tokens)  # the linear path alone is quick enough for any pool
        return model.task.margins(logits), known * model.task.predictions(logits).max(1)
    if model.linear is None:
        return known, known
    disagreement = np.abs(model.linear.scores(tokens) - model.pyramid.scores(tokens))[:, 0]  # a score has no margin
    return -disagreement, known


class _Shortlist:
    """The rows with the lowest scores so far, of which no two are near copies. After `trim`, the lowest is first."""

    def __init__(self, size: int, words: Tokenizer) -> None:
        self.size, self._words = size, words
        self.chunks: list[Chunk] = []
        self.rows, self._scores = np.zeros(0, np.int64), np.zeros(0)
        self._highest = np.inf  # that can still enter

    @property
    def texts(self) -> list[str]:
        return [text for chunk in self.chunks for text in chunk.texts]

    def tokens(self) -> Tokens:
        store = TokenStore(self._words)
        store.add([self.texts])
        return store.tokens()

    def offer(self, chunk: Chunk, start: int, scores: np.ndarray) -> None:
        (entering,) = (scores < self._highest).nonzero()
        if len(entering):
            self.chunks.append(chunk.take(entering.tolist()))
            self.rows, self._scores = np.append(self.rows, start + entering), np.append(self._scores, scores[entering])
        if len(self.rows) >= 2 * self.size:
            self.trim()

    def trim(self) -> None:
        order = np.argsort(self._scores, kind="stable")
        first_of_each_group = np.unique(_groups(self._words, self.texts)[order], return_index=True)[1]
        kept = order[np.sort(first_of_each_group)][: self.size]
        self.chunks, self.rows, self._scores = [pick(self.chunks, kept)], self.rows[kept], self._scores[kept]
        if len(kept) == self.size:
            self._highest = self._scores[-1]


def _groups(words: Tokenizer, texts: list[str]) -> np.ndarray:
    return group_copies(words(texts), np.arange(len(texts)))


def _representatives(tokens: Tokens, count: int, groups: np.ndarray, taken: set[int]) -> np.ndarray:
    """Greedy facility location: each choice is the text that adds most to how well all the texts are covered.

    Earlier texts weigh more. A text whose group is `taken` is passed over, and those that are chosen take theirs.
    """
    neighbours, cosines = nearest_neighbours(tokens, _NEIGHBOURS)
    texts = len(neighbours)
    neighbours = np.column_stack([np.arange(texts), neighbours])
    closeness = np.column_stack([np.ones(texts), np.square(cosines)])  # squared, so that common words count for little
    weights, covered = np.linspace(1, 0, texts, endpoint=False), np.zeros(texts)

    def gain(text: int) -> float:
        return np.maximum(closeness[text] - covered[neighbours[text]], 0) @ weights[neighbours[text]]

    chosen: list[int] = []
    heap = sorted((-gain(text), text) for text in range(texts))
    while heap and len(chosen) < count:
        _, text = heapq.heappop(heap)
        if groups[text] in taken:
            continue
        if heap and (current := -gain(text)) > heap[0][0]:  # gains only fall, so they are updated when needed
            heapq.heappush(heap, (current, text))
            continue
        chosen.append(text)
        taken.add(groups[text])
        np.maximum.at(covered, neighbours[text], closeness[text])
    return np.array(chosen, np.int64)
