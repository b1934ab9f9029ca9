"""The linear path's two stored forms."""

import numpy as np
import pytest
from scipy import sparse

from dpcnn.inference.archive import Archive
from dpcnn.inference.linear import LinearPath, SparseTable
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.text.alphabet import build_alphabet
from dpcnn.text.bags import Features
from dpcnn.text.encoder import learn_vocabulary
from dpcnn.text.tokenizer import Tokenizer

TEXTS = ["senior night nurse", "senior night nurse on call", "night porter", "nursery porter", "night night"]
tokenize = Tokenizer(build_alphabet(False))


def random_paths(classes=300):
    """One random linear path in the dense form and in the sparse form."""
    vocabulary = learn_vocabulary(tokenize(TEXTS), np.arange(len(TEXTS)), Features(order=3, subwords=2), 99, 99, 1)
    random = np.random.default_rng(0)
    weights = random.normal(size=(len(vocabulary), classes)) * (random.random((len(vocabulary), classes)) < 0.05)
    weights[-1] = 0
    dense, bias = (
        EmbeddingTable.of(vocabulary, weights.astype(np.float32)),
        random.normal(size=classes).astype(np.float32),
    )
    rows = sparse.csr_array(dense.rows)
    parts = rows.indptr.astype(np.uint32), rows.indices.astype(np.uint16), rows.data, dense.scales
    return LinearPath(dense, bias), LinearPath(SparseTable(dense.vocabulary, *parts, classes), bias)


def reopened(path):
    description, arrays = path.stored()
    archive = Archive.build("model", {"linear": description}, arrays)
    return LinearPath.read(archive.description["linear"], archive.arrays)


@pytest.mark.parametrize("quantised", [False, True])
def test_the_sparse_form_scores_as_the_dense_form_does(quantised):
    paths = [LinearPath(path.table.quantised(), path.bias) if quantised else path for path in random_paths()]
    tokens = tokenize([*TEXTS, "", "nurses and porters", "zzz"])
    dense, compressed = (reopened(path).scores(tokens) for path in paths)
    assert np.allclose(dense, compressed, atol=1e-5)
    assert np.array_equal(compressed[len(TEXTS)], paths[0].bias)


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        ("starts", lambda starts: starts + 1),
        ("starts", lambda starts: starts[:-1]),
        ("starts", lambda starts: starts.astype(np.int8)),
        ("columns", lambda columns: columns + 300),
        ("values", lambda values: values[:-1]),
        ("scales", lambda scales: scales[:-1]),
    ],
)
def test_a_sparse_table_that_points_outside_itself_is_refused(part, damage):
    description, arrays = random_paths()[1].stored()
    arrays[f"linear.{part}"] = damage(arrays[f"linear.{part}"])
    with pytest.raises(ValueError, match="do not fit together"):
        LinearPath.read(description, arrays)
