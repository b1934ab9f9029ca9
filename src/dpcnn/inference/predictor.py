"""Texts to labels, scores, probabilities, vectors and explanations, without PyTorch."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from dpcnn.data.columns import as_texts
from dpcnn.errors import DPCNNError
from dpcnn.inference.archive import Archive, Readable
from dpcnn.inference.explanation import Explanation, explain
from dpcnn.inference.model_file import read_model
from dpcnn.text.tokenizer import Tokens, batch_bounds
from dpcnn.threads import count_threads

_CHUNK = 1 << 17  # characters that one thread takes at a time
_TEXT_COST, _OUTPUTS_A_CHARACTER = 8, 8  # what a text costs beyond its characters, and what its outputs cost
_WORTH_A_THREAD, _WORTH_A_THREAD_WITH_EXIT = 2_000, 30_000  # characters that take longer than starting one


def load(source: Readable, threads: int | None = None, early_exit: bool = True) -> "Predictor":
    """Open a model from a path, bytes or a binary file.

    `threads=None` uses every core; `early_exit=False` sends every text through the pyramid.
    """
    return Predictor(Archive.open(source, "model"), threads, early_exit)


class Predictor:
    """Safe to share between threads, to use after a fork, and to pickle (as the bytes of its file)."""

    def __init__(self, archive: Archive, threads: int | None = None, early_exit: bool = True) -> None:
        self.archive, self.threads, self.early_exit = archive, threads, early_exit
        model = read_model(archive, archive.name)
        self.model = model if early_exit else model.with_exit_margin(None)
        self.task, self.classes_, self.columns = model.task, model.task.labels, model.columns
        self._threads, self.text_columns = count_threads(threads), (model.columns or {}).get("text", ())

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.archive, self.threads, self.early_exit)

    def predict(self, texts: Any) -> Any:
        """An array of labels or of scores or, from a multi-label model, a list with each text's list of labels."""
        return self.task.answers(self._map(texts, self.model.decisions))

    def predict_proba(self, texts: Any) -> np.ndarray:
        """`[texts, classes]`, in the order of `classes_`."""
        if not self.task.classes:
            raise DPCNNError("A regression model has no probabilities. Use predict for its scores.")
        return self.predictions(texts)

    def predictions(self, texts: Any) -> np.ndarray:
        """`[texts, outputs]` for any task: the probabilities, or one column of scores."""
        return self._map(texts, self.model.predictions)

    def embed(self, texts: Any) -> np.ndarray:
        """float32 `[texts, width]`: what the pyramid makes of each text, at a length of 1."""
        vectors = self._map(texts, self.model.pyramid.vectors)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.finfo(np.float32).tiny)

    def explain(self, text: str, label: Any = None) -> Explanation:
        """Which parts of `text` pushed towards `label` (by default the likeliest one), and which against it."""
        if not isinstance(text, str):
            raise DPCNNError(f"explain takes one string, not {type(text).__name__}.")
        return explain(self.model, text, label)

    def save(self, path: str | os.PathLike[str]) -> None:
        self.archive.save(path)

    def _map(self, texts: Any, compute: Callable[[Tokens], np.ndarray]) -> np.ndarray:
        texts, tokenizer = as_texts(texts, self.text_columns), self.model.tokenizer
        if len(texts) < 2:  # an empty text stands in for none, to give the result its shape
            return compute(tokenizer(texts or [""]))[: len(texts)]

        def answer(bounds: tuple[int, int]) -> np.ndarray:
            return compute(tokenizer(texts[bounds[0] : bounds[1]]))

        chunks = self._chunks(texts)
        if self._threads == 1 or len(chunks) == 1:
            return np.concatenate(list(map(answer, chunks)))
        with ThreadPoolExecutor(self._threads) as pool:  # made for each call: threads do not survive a fork
            return np.concatenate(list(pool.map(answer, chunks)))

    def _chunks(self, texts: list[str]) -> list[tuple[int, int]]:
        """Runs of texts of about equal cost: one a thread, unless that would make them too small or too large."""
        costs = np.fromiter(map(len, texts), np.int64, len(texts))
        costs += _TEXT_COST + self.task.outputs // _OUTPUTS_A_CHARACTER
        smallest = _WORTH_A_THREAD if self.model.mix.exit_margin is None else _WORTH_A_THREAD_WITH_EXIT
        share = int(costs.sum()) // self._threads + int(costs.max())
        return batch_bounds(costs, min(max(share, smallest), _CHUNK))
