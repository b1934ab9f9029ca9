"""What is to be fitted, whichever way that is done."""

from dataclasses import dataclass

import numpy as np

from dpcnn.config import Recipe
from dpcnn.inference.linear import LinearPath
from dpcnn.training.corpus import Corpus
from dpcnn.training.linear.entries import Entries


@dataclass(frozen=True, eq=False)
class Problem:
    corpus: Corpus
    entries: Entries
    recipe: Recipe
    start: LinearPath | None = None  # the mean of the weights' prior; a fit is then the change to it

    @classmethod
    def of(cls, corpus: Corpus, recipe: Recipe, start: LinearPath | None = None) -> "Problem":
        return cls(corpus, Entries.learn(corpus, recipe.seed), recipe, start)

    def weights(self, documents: np.ndarray) -> np.ndarray:
        """A weight for each document of the corpus, which is 0 for all but these."""
        weights = np.zeros(len(self.corpus.weights), np.float32)
        weights[documents] = self.corpus.weights[documents]
        return weights

    def scores(self, fit: LinearPath, documents: np.ndarray) -> np.ndarray:
        tokens = self.corpus.tokens.take(documents)
        return fit.scores(tokens) + self.start.scores(tokens) if self.start else fit.scores(tokens)
