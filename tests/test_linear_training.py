"""The linear path's solver against scikit-learn's, and whole fits on data whose answers are known."""

import logging
import time
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from dpcnn import DPCNNClassifier, load
from dpcnn.config import Config
from dpcnn.data.labels import Scores, encode_labels
from dpcnn.inference.linear import SparseTable
from dpcnn.tasks import SingleLabel
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.store import TokenStore
from dpcnn.training.corpus import InMemory, read_corpus
from dpcnn.training.finishing.mixing import fit_weights
from dpcnn.training.finishing.truth import Truth
from dpcnn.training.linear import clock, compression, trainer
from dpcnn.training.linear.matrices import matrix_of, path_of
from dpcnn.training.linear.solver import BIAS_VARIANCE, Solver
from dpcnn.training.linear.vectors import Block
from dpcnn.training.runtime import Runtime

tokenize = make_tokenizer(Config())
WORDS = np.array(["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghiklmnop"), (90, 6))])


def catalogue(rows, seed=0, classes=120):
    """A class is a pair of words, each of which other classes have too. Two more words are noise."""
    labels = np.arange(rows) % classes
    words = np.column_stack([labels % 15, 15 + labels // 15, np.random.default_rng(seed).integers(40, 90, (rows, 2))])
    return [" ".join(row) for row in WORDS[words]], labels.tolist()


def corpus_of(texts, labels):
    return read_corpus(Config(), TokenStore(tokenize), InMemory(texts, labels))


def stored(trained):
    return trained.finishing.apply(trained.final)


@pytest.fixture(scope="module")
def many():
    texts, labels = catalogue(720)
    return corpus_of(texts, encode_labels(labels))


@pytest.fixture(scope="module")
def trained(many):
    return trainer.train_linear(many, Config(), Runtime.of("cpu", 1))


@pytest.mark.parametrize("hinge", [True, False])
def test_the_solver_matches_scikit_learn(hinge):
    random = np.random.default_rng(0)
    x = random.random((60, 8)).astype(np.float32)
    scores = x[:, 0] - x[:, 1] + random.normal(0, 0.2, 60)
    y = (scores > 0 if hinge else scores).astype(np.float32)
    variances, costs = random.uniform(0.5, 2, 8), random.uniform(0.5, 2, 60).astype(np.float32)
    block = Block(np.arange(60), np.arange(0, 481, 8), np.tile(np.arange(8, dtype=np.int32), 60), x.ravel())
    solver = Solver([block], lambda documents: y[documents, None], costs, variances[:, None], hinge)
    for _ in range(400):
        solver.descend(0, random)

    scaled = np.column_stack([x * variances**0.5, np.full(60, BIAS_VARIANCE**0.5)])
    reference = LinearSVC(fit_intercept=False, tol=1e-9) if hinge else Ridge(0.5, fit_intercept=False)
    expected = scaled @ reference.fit(scaled, y, sample_weight=costs).coef_.ravel()
    assert np.allclose(x @ solver.weights[:, 0] + solver.bias, expected, atol=1e-3)


def test_ridge_learns_scores_that_are_sums_of_words():
    random = np.random.default_rng(0)
    effects, words = random.normal(size=30), random.integers(0, 30, (700, 4))
    texts, scores = [" ".join(row) for row in WORDS[words]], 50 + effects[words].sum(1)
    corpus = corpus_of(texts[:600], Scores(scores[:600]))
    path = stored(trainer.train_linear(corpus, Config(), Runtime.of("cpu", 1)))
    errors = corpus.task.predictions(path.scores(tokenize(texts[600:])))[:, 0] - scores[600:]
    assert np.sqrt(np.mean(errors**2)) < 0.3 * scores.std()


def test_many_classes_get_a_sparse_table_that_tells_them_apart(trained):
    texts, labels = catalogue(240, seed=1)
    assert isinstance(stored(trained).table, SparseTable)
    assert np.mean(stored(trained).scores(tokenize(texts)).argmax(1) == labels) > 0.95


def test_every_row_of_a_small_corpus_is_scored_by_a_fit_that_never_saw_it(many, trained):
    assert sorted(trained.unseen) == list(range(720))
    own_class = many.truth(trained.unseen) > 0
    seen = trained.final.scores(many.tokens.take(trained.unseen))
    assert np.mean(trained.scores[own_class] < seen[own_class]) > 0.95


def test_threads_change_no_weight(many, trained):
    threaded = trainer.train_linear(many, Config(), Runtime.of("cpu", 2))
    assert (matrix_of(threaded.final) != matrix_of(trained.final)).nnz == 0


def test_when_time_is_up_one_round_is_all_and_it_shows_its_progress(many, monkeypatch, caplog):
    monkeypatch.setattr(clock, "_SECONDS_BETWEEN_NOTES", 0)
    with caplog.at_level(logging.INFO, "dpcnn"):
        hurried = trainer.train_linear(many, Config(), replace(Runtime.of("cpu", 1), deadline=time.monotonic() - 1))
    assert sum("Linear path: " in message for message in caplog.messages) == 4  # one epoch of each group of classes
    assert np.array_equal(hurried.unseen, many.valid)
    texts, labels = catalogue(240, seed=1)
    assert np.mean(stored(hurried).scores(tokenize(texts)).argmax(1) == labels) > 0.5


@pytest.mark.parametrize("dense", [False, True])
def test_pruning_is_tried_even_where_int8_does_harm(trained, monkeypatch, dense):
    monkeypatch.setattr(compression, "_SMALL_ENOUGH", 0)
    fit = trained.held
    fit = path_of(fit.table.vocabulary, matrix_of(fit).toarray(), fit.bias) if dense else fit

    def harmless(path):
        weights = path.table.rows if dense else path.table.values
        return weights.dtype == np.float32 and len(weights) > 0.4 * fit.shape[0]

    chosen = trained.finishing.strongest(fit, harmless, prune=True)
    assert not chosen.int8 and chosen.share == pytest.approx(4 / 9)
    texts, labels = catalogue(240, seed=1)
    assert np.mean(chosen.apply(fit).scores(tokenize(texts)).argmax(1) == labels) > 0.9


def test_the_worthiest_weights_are_large_often_read_and_of_large_classes():
    weights = sparse.coo_array(np.array([[1.0, -1.0], [-3.0, 0.1], [0.5, 0.4]]))
    kept = compression.keep_worthiest(weights, reads=np.array([1, 1, 100]), class_sizes=np.array([1, 16]), room=3)
    assert kept.toarray().tolist() == [[0, -1], [0, 0], [0.5, 0.4]]


def test_with_hundreds_of_labels_both_paths_learn_and_the_file_keeps_its_answers(tmp_path):
    texts, labels = catalogue(1_260, classes=210)
    classifier = DPCNNClassifier(threads=1, settings={"maps": 32, "depth": 3, "epochs": 8})
    classifier.fit(texts, [[label] for label in labels]).save(tmp_path / "model")
    figures = classifier.predictor_.model.record["validation"]
    assert figures["model"] > 0.8 and figures["pyramid"] > 0.2
    assert load(tmp_path / "model").predict(texts[:50]) == classifier.predict(texts[:50])


def test_among_very_many_classes_a_path_is_weighed_by_how_it_orders_the_likely_ones():
    """One path always has the right answer on top, or has no idea. The other knows only a hundred likely classes."""
    random, rows, classes = np.random.default_rng(0), 400, 1_000
    targets = np.eye(classes, dtype=np.float32)[random.integers(0, 100, rows)]
    sharp = 3 * targets * (random.random((rows, 1)) < 0.5) + random.normal(0, 0.1, (rows, classes))
    vague = 3 * (np.arange(classes) < 100) + random.normal(0, 1, (rows, classes))
    truth = Truth(SingleLabel(list(range(classes))), targets, np.ones(rows))
    (of_sharp, of_vague), bias = fit_weights([sharp, vague], truth, [1.0, 1.0], 0.4, np.zeros(classes))
    assert of_sharp > 3 * of_vague and bias == [0] * classes
