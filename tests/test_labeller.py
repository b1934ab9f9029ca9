"""Self-training on much text: a labeller reads views, and the student keeps only their n-gram vectors."""

import numpy as np
import onnxruntime
import pytest
import torch
from conftest import TINY, flags, make_examples, write_jsonl

import dpcnn
from dpcnn.config import Config
from dpcnn.data.labels import encode_labels
from dpcnn.export.standalone.check import as_inputs
from dpcnn.network import DPCNN
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.store import TokenStore
from dpcnn.training import checkpoint
from dpcnn.training.corpus import InMemory, read_corpus
from dpcnn.training.linear import trainer
from dpcnn.training.runtime import Runtime
from dpcnn.training.views import stages
from dpcnn.training.views.labeller import Labeller, _whitening, label_by_views

SETTINGS = {"view_dim": 16, "view_epochs": 20, "epochs": 10}
POOL = [*make_examples(900, 1)[0], ""]
TEXTS, LABELS = make_examples(90, 2)


def fit(pool):
    student = dpcnn.DPCNNClassifier(threads=1, settings=TINY | SETTINGS | {"early_exit": False})
    return student.fit(*make_examples(300), unlabeled=pool)


def assert_plain(model):
    assert list(model.pyramid.tables) == ["words"] and model.recipe["label_smoothing"] == 0.1


@pytest.fixture(scope="module", autouse=True)
def little_counts_as_much():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "_FEW_ROWS", 0)
        patch.setattr(stages, "_TOKENS_FOR_VIEWS", 1_000)
        yield


@pytest.fixture(scope="module")
def student_path(tmp_path_factory, little_counts_as_much):
    path = tmp_path_factory.mktemp("models") / "student.dpcnn"
    fit(POOL).save(path)
    return path


@pytest.fixture(scope="module")
def parts():
    config, (texts, labels) = Config(**TINY | SETTINGS), make_examples(300)
    rows, store = InMemory(texts, encode_labels(labels)), TokenStore(make_tokenizer(config))
    corpus = read_corpus(config, store, rows, unlabeled=[POOL])
    return stages.corpus_views(config, corpus, Runtime.of("cpu", 1)), corpus, config


def test_the_labeller_answers_the_pool_and_not_the_rows_it_learnt(parts):
    corpus, runtime = parts[1], Runtime.of("cpu", 1)
    with runtime.active(0):
        logits = label_by_views(*parts, runtime).numpy()
    guesses = np.array(corpus.task.classes)[logits[corpus.unlabeled[:-1]].argmax(1)]
    assert np.mean(guesses == make_examples(900, 1)[1]) > 0.9
    assert np.isfinite(logits).all() and not logits[corpus.train].any()


def test_with_no_time_for_the_labeller_the_student_is_a_plain_one(monkeypatch):
    no_time = Runtime.of("cpu", 1, budget=1, spent=2)
    monkeypatch.setattr(stages, "label_by_views", lambda *given: label_by_views(*given[:-1], no_time))
    assert_plain(fit(POOL).predictor_.model)


def test_a_small_pool_leaves_the_student_a_plain_one():
    assert_plain(fit(POOL[:200]).predictor_.model)


def test_the_labellers_answer_does_not_depend_on_the_batch(parts):
    views, corpus, _ = parts
    documents = corpus.unlabeled[[0, -1, 1, 2]]  # the second is empty
    labeller = Labeller(views, corpus.tokens.take(corpus.train), 3).eval()
    alone = [labeller(corpus.tokens.take(documents[n : n + 1])) for n in range(4)]
    torch.testing.assert_close(labeller(corpus.tokens.take(documents)), torch.cat(alone))


def test_whitening_takes_the_root_of_the_ratio_between_spreads():
    regions = torch.tensor([[9.0, 0], [-9, 0], [0, 3], [0, -3]])
    spreads = (regions @ _whitening(regions)).std(0)
    assert (spreads[0] / spreads[1]).item() == pytest.approx(3**0.5, rel=0.02)


def test_the_student_has_ngram_vectors_in_place_of_views(student_path):
    predictor = dpcnn.load(student_path)
    tables = predictor.model.pyramid.tables
    assert {name: table.rows.shape[1] for name, table in tables.items() if name != "words"} == {"ngrams": TINY["maps"]}
    assert np.mean(np.array(predictor.predict(TEXTS)) == LABELS) > 0.95


def test_the_student_is_an_ordinary_model(student_path, command, tmp_path):
    predictor = dpcnn.load(student_path)
    assert "invoice" in command("explain", student_path, "please my invoice today").out

    assert not command("export", student_path, "-o", tmp_path / "student.onnx").failed
    (exported,) = onnxruntime.InferenceSession(tmp_path / "student.onnx").run(["probabilities"], as_inputs(TEXTS))
    np.testing.assert_allclose(exported, predictor.predict_proba(TEXTS), atol=0.01)

    assert list(DPCNN.load(student_path).tables) == ["words", "ngrams"]
    continued = dpcnn.DPCNNClassifier(start_from=student_path, threads=1).fit(*make_examples(60, 3))
    assert continued.score(TEXTS, LABELS) > 0.95


@pytest.mark.parametrize("stage", ["views", "labeller", "answers"])
def test_resuming_after_each_stage_gives_the_same_file(stage, monkeypatch, command, data_path, tmp_path):
    pool = write_jsonl(tmp_path / "pool.jsonl", *make_examples(450, 1))
    arguments = ["train", data_path, "--unlabeled", pool, *flags(epochs=1, view_dim=8, view_epochs=1)]
    command(*arguments, "-o", tmp_path / "whole.dpcnn")
    save = checkpoint.Checkpoint.save

    def save_and_stop(self, name, state):
        save(self, name, state)
        if name == stage:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "save", save_and_stop)
        assert command(*arguments, "-o", tmp_path / "broken.dpcnn").failed
    command(*arguments, "-o", tmp_path / "broken.dpcnn", "--resume")
    assert (tmp_path / "broken.dpcnn").read_bytes() == (tmp_path / "whole.dpcnn").read_bytes()
