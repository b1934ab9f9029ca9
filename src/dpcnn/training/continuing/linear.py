"""The old linear path as the mean of the new one's prior."""

import numpy as np
from scipy import sparse

from dpcnn.inference.linear import LinearPath
from dpcnn.training.corpus import Corpus
from dpcnn.training.linear.entries import MANY_CLASSES
from dpcnn.training.linear.matrices import matrix_of, path_of

_NEGLIGIBLE_WEIGHT = 0.01  # beside a margin of 1


def starting_path(old: LinearPath | None, corpus: Corpus, places: np.ndarray) -> LinearPath | None:
    """The old outputs go to these `places`."""
    if old is None or not len(places):
        return None
    outputs, count = corpus.task.outputs, len(places)
    moving = sparse.csr_array((np.ones(count, np.float32), (np.arange(count), places)), (count, outputs))
    weights = matrix_of(old)
    if outputs > MANY_CLASSES and isinstance(weights, np.ndarray):
        weights = sparse.csr_array(weights * (np.abs(weights) > _NEGLIGIBLE_WEIGHT))
    return path_of(old.table.vocabulary, weights @ moving, old.bias @ moving)
