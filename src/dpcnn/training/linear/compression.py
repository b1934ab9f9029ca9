"""A smaller linear path: int8 weights, and only the rows, or for many classes the weights, that move scores most."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from dpcnn.inference.linear import LinearPath, SparseTable
from dpcnn.text.encoder import Vocabulary
from dpcnn.training.linear.entries import Entries
from dpcnn.training.linear.matrices import add_paths, matrix_of, path_of

QUANTISE = True
PRUNE_ROWS = True  # of a dense table
PRUNE_WEIGHTS = True  # of a sparse table

_SMALL_ENOUGH = 2_000_000  # bytes
_STEP = 2 / 3  # of what is left, each pruning keeps this share
_LEAST_SHARE = 0.01
_WORD_BONUS = 4  # a pruned word is slower to look up, by its subwords


@dataclass(frozen=True, eq=False)
class Compression:
    """One choice of how far to go, which applies to any fit over the same entries."""

    entries: Entries
    class_sizes: np.ndarray
    start: LinearPath | None = None  # it is added unpruned: new rows cannot show what its weights are for
    int8: bool = False
    share: float = 1.0

    def apply(self, fit: LinearPath) -> LinearPath:
        path = self._pruned(fit)
        if self.start:
            path = add_paths(self.start, path, self.entries.words)
        return replace(path, table=path.table.quantised()) if self.int8 else path

    def strongest(self, fit: LinearPath, harmless: Callable[[LinearPath], bool], prune: bool) -> "Compression":
        """Int8 if that is `harmless` to the path; then, either way, pruning for as long as that is."""
        chosen, rounded = self, replace(self, int8=True)
        if QUANTISE and harmless(rounded.apply(fit)):
            chosen = rounded
        if not (prune and (PRUNE_WEIGHTS if isinstance(fit.table, SparseTable) else PRUNE_ROWS)):
            return chosen
        size = _size(chosen.apply(fit))
        while size > _SMALL_ENOUGH and chosen.share > _LEAST_SHARE:
            further = replace(chosen, share=chosen.share * _STEP)
            if not harmless(path := further.apply(fit)):
                break
            chosen, size = further, _size(path)
        return chosen

    def _pruned(self, fit: LinearPath) -> LinearPath:
        weights, entries = matrix_of(fit), self.entries
        if isinstance(weights, np.ndarray):
            worth = (
                np.linalg.norm(weights, axis=1) * np.sqrt(entries.reads) * np.where(entries.orders == 1, _WORD_BONUS, 1)
            )
            rows = _places_of_largest(worth, int(self.share * len(worth)))
        else:
            weights = keep_worthiest(
                weights.tocoo(), entries.reads, self.class_sizes, int(self.share * weights.nnz)
            ).tocsr()
            # A word keeps even an empty row, or it would be read as its subwords.
            rows = np.flatnonzero((np.diff(weights.indptr) > 0) | (entries.orders == 1))
        vocabulary = fit.table.vocabulary
        return path_of(Vocabulary(vocabulary.keys[rows], vocabulary.features), weights[rows], fit.bias)


def keep_worthiest(
    weights: sparse.coo_array, reads: np.ndarray, class_sizes: np.ndarray, room: int
) -> sparse.coo_array:
    """The weights that matter most: large ones, in rows that are often read, for classes that are often right."""
    worth = np.abs(weights.data) * np.sqrt(reads[weights.row] * class_sizes[weights.col])
    kept = _places_of_largest(worth, room)
    return sparse.coo_array((weights.data[kept], (weights.row[kept], weights.col[kept])), weights.shape)


def _places_of_largest(worth: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argpartition(-worth, count)[:count]) if count < len(worth) else np.arange(len(worth))


def _size(path: LinearPath) -> int:
    return sum(array.nbytes for array in path.stored()[1].values())
