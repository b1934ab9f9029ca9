"""The exported file, in ONNX Runtime for Python, against the predictor."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from awkward import SINGLE_TEXTS, awkward_batches
from conftest import TINY, TOPICS, make_examples
from test_teacher import save_bert, short_runs  # noqa: F401

import dpcnn
from dpcnn.export.conversion import int8_graph, to_light
from dpcnn.export.standalone import writing
from dpcnn.export.standalone.check import as_inputs, open_session
from dpcnn.export.standalone.model import spell_model
from dpcnn.inference.calibration import Calibration
from dpcnn.inference.model import Model
from dpcnn.inference.routing import Mix
from dpcnn.network import DPCNN
from dpcnn.tasks import MultiLabel, Regression, SingleLabel

TEXTS = make_examples(60, seed=5)[0] + SINGLE_TEXTS + ["refunds crashing", "parcel late , " * 40]


def assert_agrees(model, batches=(TEXTS,), tolerance=1e-4):
    session = open_session(spell_model(model))
    for texts in batches:
        expected, found = model.predictions(model.tokenizer(texts)), session.run(None, as_inputs(texts))
        np.testing.assert_allclose(found[0].reshape(expected.shape), expected, atol=tolerance)
        if model.classes:
            assert found[2].tolist() == model.task.chosen(expected).tolist()


def make_pyramid(texts, outputs, int8, **settings):
    """A tokenizer and a pyramid with random weights, large enough that every part moves the scores."""
    torch.manual_seed(0)
    network = DPCNN.for_texts(texts, outputs, maps=8, vector_dim=6, **settings).eval()
    for parameter in network.parameters():
        parameter.data.normal_(0, 0.2)
    tokenizer, pyramid = network.encoder.tokenizer, to_light(network)
    if int8:
        pyramid = replace(pyramid.with_int8_tables(), graph=int8_graph(network, [tokenizer(TEXTS)]))
    return tokenizer, pyramid


@pytest.fixture(scope="module")
def model(model_path):
    """With both paths and an exit that half of TEXTS take, whatever training chose."""
    trained = dpcnn.load(model_path).model
    margins = trained.task.margins(trained.linear.scores(trained.tokenizer(TEXTS)))
    mix = Mix(0.4, 0.7, [0.1, 0, -0.2], 1.0, [0.0, 0.01, 0.0], float(np.median(margins)) * 1.01)
    return replace(trained, mix=mix, calibration=Calibration(1.2, 0.3, 2))


@pytest.fixture(scope="module")
def session(model):
    return open_session(spell_model(model))


def test_awkward_texts_in_any_batch(model):
    assert 0 < len(model.route(model.tokenizer(TEXTS))[1]) < len(TEXTS)
    assert_agrees(model, [TEXTS, *awkward_batches(60), *([text] for text in TEXTS[::4])], 0.01)


def test_long_texts_and_large_batches(model):
    texts = ["x" * 100_000, " ".join(make_examples(1_500)[0]), *make_examples(2_000)[0]]
    assert_agrees(model.with_exit_margin(None), [texts], 0.01)


def test_a_text_of_unknown_words_keeps_its_label(model):
    doubting = replace(model, mix=Mix(pyramid=0, bias=[0, 0, 1]), calibration=Calibration(1, 0.3, 8))
    probabilities, _, chosen = open_session(spell_model(doubting)).run(None, as_inputs(["zzz " * 300]))
    assert probabilities.tolist() == [pytest.approx([1 / 3] * 3)]
    assert chosen.tolist() == [[False, False, True]]


def test_an_answer_does_not_depend_on_its_batch(session):
    alone = [session.run(["probabilities"], as_inputs([text]))[0][0] for text in TEXTS]
    np.testing.assert_allclose(session.run(["probabilities"], as_inputs(TEXTS))[0], alone, atol=1e-6)


@pytest.mark.parametrize(
    "changes",
    [
        {"task": SingleLabel(list(TOPICS), 0.8), "calibration": Calibration(0.9, 1e-7)},
        {"task": MultiLabel(list(TOPICS), 0.3), "calibration": Calibration()},
        {"mix": Mix(exit_margin=0.0)},
        {"linear": None},
    ],
    ids=["threshold", "multi-label", "all exit", "no linear path"],
)
def test_tasks_and_routes(model, changes):
    assert_agrees(replace(model, **changes), tolerance=0.01)


@pytest.mark.parametrize("int8", [False, True], ids=["float32", "int8"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "paper"},
        {"preset": "tutorial"},
        {"region_input": "ngram", "region_sizes": (2, 5), "padding": "wide", "depth": 1, "hidden": 5},
        {"region_input": "mean", "region_sizes": 4, "padding": "narrow", "pooling": "trailing", "tokens": "spaces"},
        {"region_sizes": 3, "fixed_length": 5},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_architectures(settings, int8, examples):
    tokenizer, pyramid = make_pyramid(examples[0], 3, int8, **settings)
    model = Model(SingleLabel(list(TOPICS)), tokenizer, pyramid)
    assert model.predictions(tokenizer(TEXTS)).std(0).max() > 0.003
    assert_agrees(model, [TEXTS, [""]], 0.002 if int8 else 1e-5)


def test_trained_models_of_every_kind(multilabel_path, examples, train, tmp_path):
    texts, labels = examples
    views = dpcnn.pretrain(texts, dim=4, epochs=1, threads=1)
    for estimator in [
        dpcnn.DPCNNClassifier(views=views, threads=1, settings=TINY).fit(texts, labels),
        train(texts, labels, pretrained=save_bert(tmp_path)),
        train(texts, labels, teacher=tmp_path),
    ]:
        assert_agrees(estimator.predictor_.model, tolerance=0.01)
    assert_agrees(dpcnn.load(multilabel_path).model, tolerance=0.01)


def test_regression_gives_scores(examples, tmp_path):
    scores = [1000 + 50 * list(TOPICS).index(label) for label in examples[1]]
    predictor = dpcnn.DPCNNRegressor(threads=1, settings=TINY).fit(examples[0], scores).predictor_
    dpcnn.export_onnx(predictor, tmp_path / "model.onnx")
    session = open_session((tmp_path / "model.onnx").read_bytes())
    assert [output.name for output in session.get_outputs()] == ["scores"]
    np.testing.assert_allclose(session.run(None, as_inputs(TEXTS))[0], predictor.predict(TEXTS), atol=0.4)
    assert_agrees(replace(predictor.model, task=Regression(3, 2, 2.5, 3.5)), tolerance=0.02)


def test_inputs_outputs_and_class_names(model):
    content = spell_model(replace(model, task=SingleLabel([-1, "007", "账单"])))
    onnx.checker.check_model(content)
    session = open_session(content)
    assert [(each.name, each.type, each.shape) for each in [*session.get_inputs(), *session.get_outputs()]] == [
        ("bytes", "tensor(uint8)", ["bytes"]),
        ("lengths", "tensor(int64)", ["texts"]),
        ("probabilities", "tensor(float)", ["texts", 3]),
        ("classes", "tensor(string)", [3]),
        ("chosen", "tensor(bool)", ["texts", 3]),
    ]
    probabilities, classes, chosen = session.run(None, as_inputs([]))
    assert (probabilities.shape, classes.tolist(), chosen.shape) == ((0, 3), ["-1", "007", "账单"], (0, 3))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [-1, "007", "账单"]


def test_any_bytes_get_an_answer(session):
    generator = np.random.default_rng(0)
    for _ in range(30):
        lengths = generator.integers(0, 12, 20)
        data = generator.integers(generator.choice([0, 128, 224]), 256, lengths.sum(), np.uint8)
        (probabilities,) = session.run(["probabilities"], {"bytes": data, "lengths": lengths})
        np.testing.assert_allclose(probabilities.sum(1), np.ones(20), atol=1e-5)


@pytest.mark.parametrize("lengths", [[4], [6], [], [6, -1], [2**62, 2**62, 2**62, 2**62, 5]])
def test_lengths_that_do_not_fit_the_bytes_are_refused(session, lengths):
    with pytest.raises(Exception, match="lengths must be the number of UTF-8 bytes in each text"):
        session.run(None, as_inputs(["café"]) | {"lengths": np.array(lengths, np.int64)})


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def test_no_operator_races_on_several_threads(model):
    """ONNX Runtime shares ScatterND's updates among threads, even those of one output row."""
    content, texts = spell_model(model.with_exit_margin(None)), [" ".join(make_examples(3_000)[0]), *TEXTS]
    scatters = [node for node in all_nodes(onnx.load_from_string(content).graph) if node.op_type == "ScatterND"]
    assert not any(node.attribute for node in scatters)
    one, four = (open_session(content, threads).run(None, as_inputs(texts))[0] for threads in (1, 4))
    np.testing.assert_allclose(one, four, atol=1e-6)


def test_the_command_needs_no_pytorch_and_writes_a_small_file(model_path, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from dpcnn.cli.main import main; main()"
    output = tmp_path / "model.onnx"
    done = subprocess.run([sys.executable, "-c", code, "export", model_path, "-o", output], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.startswith(b"Saved ")
    assert output.stat().st_size < 1.5 * model_path.stat().st_size
    assert output.read_bytes() == spell_model(dpcnn.load(model_path).model)


def test_a_file_that_disagrees_is_not_put_in_place(monkeypatch, command, model, model_path, tmp_path):
    monkeypatch.setattr(writing, "spell_model", lambda _: spell_model(replace(model, mix=Mix(bias=[3, 0, 0]))))
    (tmp_path / "model.onnx").write_text("old")
    result = command("export", model_path, "-o", tmp_path / "model.onnx")
    assert result.failed
    assert "sample texts otherwise than the model" in result.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_mistakes_are_named(command, model_path, tmp_path):
    old = Path(__file__).parent / "formats" / "1.dpcnn"
    assert "train it again" in command("export", old, "-o", tmp_path / "model.onnx").err
    assert "is also an input" in command("export", model_path, "-o", model_path).err
    assert "Cannot write" in command("export", model_path, "-o", tmp_path / "no" / "model.onnx").err
