"""Texts to labels, probabilities and explanations, without PyTorch."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from dpcnn.data.columns import as_texts
from dpcnn.errors import DPCNNError
from dpcnn.inference.archive import Archive
from dpcnn.inference.explanation import Explanation, explain
from dpcnn.inference.model import Model
from dpcnn.text.tokenizer import Tokens, batch_bounds
from dpcnn.threads import count_threads

_CHUNK = 1 << 17  # characters that one thread takes at a time


def load(path: str | os.PathLike[str], threads: int | None = None, early_exit: bool = True) -> "Predictor":
    """Open a model file. `threads=None` uses every core; `early_exit=False` sends every text through the pyramid."""
    return Predictor(Archive.open(path, "model"), threads, early_exit, str(path))


class Predictor:
    """Safe to share between threads, to use after a fork, and to pickle (as the bytes of its file)."""

    def __init__(
        self, archive: Archive, threads: int | None = None, early_exit: bool = True, name: str = "The model"
    ) -> None:
        self.archive, self.threads, self.early_exit = archive, threads, early_exit
        self.model, self._threads = Model.from_archive(archive, name), count_threads(threads)
        classes = self.model.classes
        numeric = len(set(map(type, classes))) == 1 and not isinstance(classes[0], str)
        self.classes_ = np.array(classes, None if numeric else object)
        self.multilabel = self.model.mix.threshold is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, (self.archive, self.threads, self.early_exit)

    def predict(self, texts: Any) -> Any:
        """An array of labels or, from a multi-label model, a list with each text's list of labels."""
        if self.multilabel:
            return [self.classes_[row].tolist() for row in self.decide(self.predict_proba(texts))]
        return self.classes_[self._map(texts, lambda _, logits: logits.argmax(1))]

    def predict_proba(self, texts: Any) -> np.ndarray:
        """`[texts, classes]`, in the order of `classes_`."""
        return self._map(texts, self.model.probabilities)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The answers as places in `classes_` or, from a multi-label model, as booleans `[texts, classes]`."""
        return probabilities >= self.model.mix.threshold if self.multilabel else probabilities.argmax(1)

    def explain(self, text: str, label: Any = None) -> Explanation:
        """Which parts of `text` pushed towards `label` (by default the likeliest one), and which against it."""
        if not isinstance(text, str):
            raise DPCNNError(f"explain takes one string, not {type(text).__name__}.")
        return explain(self.model, text, label, self.early_exit)

    def save(self, path: str | os.PathLike[str]) -> None:
        self.archive.save(path)

    def _map(self, texts: Any, finish: Callable[[Tokens, np.ndarray], np.ndarray]) -> np.ndarray:
        texts, model = as_texts(texts), self.model

        def answer(bounds: tuple[int, int]) -> np.ndarray:
            tokens = model.tokenizer(texts[bounds[0] : bounds[1]])
            return finish(tokens, model.logits(tokens, self.early_exit))

        if len(texts) < 2:
            return (
                answer((0, 1)) if texts else finish(model.tokenizer([]), np.zeros((0, len(model.classes)), np.float32))
            )
        sizes = np.fromiter(map(len, texts), np.int64, len(texts)) + 8 + len(model.classes) // 8
        worth_a_thread = 30_000 if self.early_exit and model.mix.exit_margin is not None else 1_000
        share = int(sizes.sum()) // self._threads + int(sizes.max())
        chunks = batch_bounds(sizes, min(max(share, worth_a_thread), _CHUNK))
        if self._threads == 1 or len(chunks) == 1:
            return np.concatenate(list(map(answer, chunks)))
        with ThreadPoolExecutor(self._threads) as pool:  # made for each call: threads do not survive a fork
            return np.concatenate(list(pool.map(answer, chunks)))
