"""A linear path's table as a matrix `[entries, outputs]`, dense or sparse, and arithmetic on whole paths."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from dpcnn.inference.linear import LinearPath, SparseTable
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.text.encoder import Vocabulary
from dpcnn.text.hashing import find_all
from dpcnn.text.tokenizer import Tokens

Matrix: TypeAlias = np.ndarray | sparse.sparray


def matrix_of(path: LinearPath) -> Matrix:
    """In float32."""
    table = path.table
    if isinstance(table, EmbeddingTable):
        return table.rows * table.scales[:, None]
    weights = table.values * table.scales[table.owners]
    places = table.columns.astype(np.int32), table.starts.astype(np.int32)
    return sparse.csr_array((weights, *places), (len(table.scales), table.width))


def path_of(vocabulary: Vocabulary, weights: Matrix, bias: np.ndarray) -> LinearPath:
    scales = np.ones(weights.shape[0], np.float32)
    if isinstance(weights, np.ndarray):
        return LinearPath(EmbeddingTable(vocabulary, np.ascontiguousarray(weights), scales), bias)
    rows = weights.tocsr()
    starts, columns = rows.indptr.astype(np.uint32), rows.indices.astype(np.uint16)
    return LinearPath(SparseTable(vocabulary, starts, columns, rows.data, scales, len(bias)), bias)


def bag_matrix(tokens: Tokens, vocabulary: Vocabulary) -> sparse.csr_array:
    """`[documents, entries]`: how often each document reads each row."""
    offsets, rows = vocabulary.features.of_documents(tokens, vocabulary.index)
    return sparse.csr_array((np.ones(len(rows), np.float32), rows, offsets), (len(offsets) - 1, len(vocabulary)))


def add_paths(start: LinearPath, change: LinearPath, words: Tokens) -> LinearPath:
    """One path with the sum of both paths' scores.

    A word that only one of them knows was its subwords to the other. That is added for `words`, whose letters are
    known.
    """
    keys = np.union1d(start.table.vocabulary.keys, change.table.vocabulary.keys)
    vocabulary = Vocabulary(keys, change.table.vocabulary.features)
    word_rows = find_all(vocabulary.index, words.keys[words.words])
    words, word_rows = words.take(np.flatnonzero(word_rows >= 0)), word_rows[word_rows >= 0]
    other_rows = np.setdiff1d(np.arange(len(keys)), word_rows)

    def in_new_rows(path: LinearPath) -> Matrix:
        own = path.table.vocabulary
        spelt, found = bag_matrix(words, own).tocoo(), find_all(own.index, keys[other_rows])
        rows = np.append(word_rows[spelt.row], other_rows[found >= 0])
        columns = np.append(spelt.col, found[found >= 0])
        reading = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), (len(keys), len(own)))
        return reading @ matrix_of(path)

    return path_of(vocabulary, in_new_rows(start) + in_new_rows(change), start.bias + change.bias)
