"""What always holds, for every preset."""

import json
import multiprocessing
import pickle
import random
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from conftest import TINY, flags, make_examples, write_jsonl
from safetensors import safe_open

import dpcnn
from dpcnn.config import PRESETS
from dpcnn.inference.model_file import write_model

ODD_TEXTS = ["", " ", "a", "的", "qzx vbnm", "\x00", "\ud83d", "́", "🙂" * 50, "refund " * 300, "x" * 5000]


@pytest.fixture(scope="module", params=PRESETS)
def fitted(request, train, examples):
    return train(*examples, preset=request.param, epochs=1)


def test_a_result_does_not_depend_on_its_batch_or_threads(fitted):
    texts = make_examples(1500, seed=1)[0] + ODD_TEXTS
    together = fitted.predict_proba(texts)
    order = random.Random(0).sample(range(len(texts)), len(texts))
    threaded = type(fitted.predictor_)(fitted.predictor_.archive, threads=3)
    assert np.array_equal(threaded.predict_proba([texts[i] for i in order]), together[order])
    assert np.array_equal([fitted.predict_proba([text])[0] for text in texts[-60:]], together[-60:])


def test_a_result_does_not_depend_on_the_interface_or_on_saving(fitted, command, tmp_path):
    texts = [*make_examples(30, seed=2)[0], "", "qzx"]
    expected = fitted.predict_proba(texts)
    fitted.save(path := tmp_path / "model.dpcnn")
    for other in (dpcnn.load(path), pickle.loads(pickle.dumps(dpcnn.load(path))), pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(other.predict_proba(texts), expected)
    lines = command("predict", path, stdin="\n".join(texts).encode()).out.splitlines()
    wanted = zip(fitted.predict(texts), expected.max(1), strict=True)
    assert list(map(json.loads, lines)) == [{"label": label, "probability": p} for label, p in wanted]


def test_any_string_is_classified_and_explained(fitted):
    probabilities = fitted.predict_proba([*ODD_TEXTS, "late parcel " * 500_000])
    assert np.isfinite(probabilities).all() and np.allclose(probabilities.sum(1), 1)
    assert fitted.predict_proba([]).shape == (0, 3) and len(fitted.predict([])) == 0
    for text in ODD_TEXTS:
        assert "".join(piece for piece, _ in fitted.explain(text).pieces()) == text


@pytest.mark.parametrize("classes", [[-1, 0, 1], ["007", "1", "x"], [0.5, 1.5, 2.5], [False, True], [1, "two"]])
def test_labels_come_back_as_they_went_in(classes, train, command, tmp_path):
    texts, labels = ["alpha", "beta", "gamma"][: len(classes)], classes
    train(texts * 10, labels * 10, epochs=1).save(path := tmp_path / "model.dpcnn")
    printed = [
        json.loads(line)["label"] for line in command("predict", path, stdin="\n".join(texts).encode()).out.splitlines()
    ]
    for found in (dpcnn.load(path).predict(texts).tolist(), printed):
        assert [(type(label), label) for label in found] == [(type(label), label) for label in labels]


def test_a_file_is_scored_however_it_spells_a_number(train, command, tmp_path):
    train(["alpha", "beta"] * 10, [1, 2] * 10, epochs=1).save(path := tmp_path / "model.dpcnn")
    data = write_jsonl(tmp_path / "test.jsonl", ["alpha", "beta"], ["1", 2.0])
    assert json.loads(command("evaluate", path, data, "--json").out)["accuracy"] == 1
    result = command("evaluate", path, write_jsonl(data, ["alpha", "beta"], ["a", "b"]))
    assert result.failed and "shares no label" in result.err


@pytest.mark.parametrize("preset", PRESETS)
def test_the_same_data_and_seed_give_the_same_file(preset, examples, data_path, command, tmp_path):
    def content(seed):
        classifier = dpcnn.DPCNNClassifier(preset, random_state=seed, threads=1, settings=TINY | {"epochs": 1})
        return write_model(replace(classifier.fit(*examples).predictor_.model, columns=columns)).content

    command("train", data_path, "-o", tmp_path / "model.dpcnn", "--preset", preset, "--seed", 5, *flags(epochs=1))
    columns = dpcnn.load(tmp_path / "model.dpcnn").columns  # which lists do not have
    assert (tmp_path / "model.dpcnn").read_bytes() == content(5) != content(6)


def test_a_model_is_one_plain_file_that_predicts_without_pytorch(model_path):
    with safe_open(model_path, "np") as file:
        assert json.loads(file.metadata()["dpcnn"][8:])["format"] == 2
    script = (
        "import sys; sys.modules.update(torch=None, sklearn=None, onnx=None); import dpcnn;"
        "model = dpcnn.load(sys.argv[1], early_exit=False);"
        "print(model.predict(['refund'])[0], model.explain('crash').label)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, model_path], text=True) == "billing bug\n"
    assert [path.name for path in model_path.parent.iterdir()] == [model_path.name]


def test_the_defaults_use_no_network_and_cut_nothing_silently(monkeypatch, command, data_path, tmp_path):
    monkeypatch.setattr(socket, "socket", None)
    assert not command("train", data_path, "-o", tmp_path / "model.dpcnn", *flags(epochs=1)).failed
    result = command("train", data_path, "-o", tmp_path / "model.dpcnn", "--preset=tutorial", *flags(epochs=1))
    assert "more than 32 tokens, and are cut there" in result.err


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
def test_a_predictor_works_after_a_fork(model_path):
    predictor, texts = dpcnn.load(model_path, threads=2, early_exit=False), make_examples(600, seed=3)[0]
    expected, context = predictor.predict_proba(texts), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: sys.exit(int(not np.array_equal(predictor.predict_proba(texts), expected))))
    child.start()
    child.join(60)
    assert child.exitcode == 0
