"""Training that starts from a model."""

import logging
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, URGENCY, fit, make_examples, make_multilabel_examples, write_jsonl
from test_linear_training import WORDS, catalogue

from dpcnn import DPCNNClassifier, DPCNNError, DPCNNRegressor, calibrate, load, pretrain
from dpcnn.data.labels import encode_labels
from dpcnn.export.conversion import to_light
from dpcnn.inference.linear import SparseTable
from dpcnn.network import DPCNN
from dpcnn.training import pipeline
from dpcnn.training.continuing.run import continue_training
from dpcnn.training.corpus import InMemory
from dpcnn.training.linear.matrices import add_paths
from dpcnn.training.runtime import Runtime

ACCOUNT = "password login username locked signin verify profile"
PRESETS = {
    "auto": {},
    "paper": {"preset": "paper", "depth": 3},
    "tutorial": {"preset": "tutorial", "fixed_length": 8},
    "ngram": {"region_input": "ngram", "region_sizes": 3},
    "mean": {"region_input": "mean", "region_sizes": 3},
}


def account_examples(rows, seed=0):
    random = np.random.default_rng(seed)
    texts = [
        " ".join([*random.choice(["my", "the", "please", "help"], 3), *random.choice(ACCOUNT.split(), 2)])
        for _ in range(rows)
    ]
    return texts, ["account"] * rows


def continued(start, texts, labels, estimator=DPCNNClassifier, **settings):
    return estimator(start_from=start, threads=1, settings={"epochs": 2} | settings).fit(texts, labels)


def start_of(model, texts, labels, monkeypatch):
    """The network and the linear path's prior with which a continued run begins."""
    found = []

    def stop(config, inputs, corpus, linear, *_, make_network):
        found.extend([make_network(config, inputs, corpus).eval(), linear])
        raise InterruptedError

    monkeypatch.setattr(pipeline, "train_pyramid", stop)
    with pytest.raises(InterruptedError):
        continue_training(model, {}, pipeline.Data(InMemory(texts, encode_labels(labels))), Runtime.of("cpu", 1))
    return found


@pytest.mark.parametrize("kind", [*PRESETS, "views", "pretrained"])
def test_the_grown_network_starts_with_the_old_logits(kind, examples, monkeypatch, tmp_path):
    settings, views = TINY | PRESETS.get(kind, {}) | {"epochs": 1, "compress": False}, None
    if kind == "views":
        views = pretrain(examples[0], dim=4, epochs=1, threads=1)
    if kind == "pretrained":
        words = sorted(set(" ".join(examples[0]).split()))
        vectors = np.random.default_rng(0).normal(size=(len(words), 4))
        lines = [f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, vectors, strict=True)]
        (tmp_path / "words.vec").write_text("".join(lines), encoding="utf-8")
        settings["pretrained"] = str(tmp_path / "words.vec")
    old = DPCNNClassifier(threads=1, views=views, settings=settings).fit(*examples).predictor_.model
    (tmp_path / "words.vec").unlink(missing_ok=True)
    texts = [f"{text} invoices QZ" for text in examples[0][:30]] + account_examples(30)[0]
    network, _ = start_of(old, texts, examples[1][:30] + ["account"] * 30, monkeypatch)

    assert list(network.tables) == list(old.pyramid.tables)
    assert len(network.tables["words"].weight) > len(old.pyramid.tables["words"].rows)
    probes = [*texts, *examples[0][100:130], "couriers crashing", ""]
    logits = to_light(network).scores(old.tokenizer(probes))
    assert np.allclose(logits[:, 1:], old.pyramid.scores(old.tokenizer(probes)), atol=1e-4)  # "account" sorts first


def test_the_stored_linear_path_is_the_old_one_plus_the_change(model_path, examples, monkeypatch):
    old = load(model_path).model
    texts = [f"{text} invoices" for text in examples[0][:60]]
    _, linear = start_of(old, texts, examples[1][:60], monkeypatch)
    summed = add_paths(old.linear, linear.final, linear.finishing.entries.words)
    tokens = old.tokenizer([*texts, "paymentt trackking"])
    assert np.allclose(summed.scores(tokens), old.linear.scores(tokens) + linear.final.scores(tokens), atol=1e-4)


def test_a_new_class_alone_is_learnt_and_the_old_ones_are_kept_with_a_notice(examples, caplog):
    old = fit(*examples, maps=16, epochs=6)
    with caplog.at_level(logging.WARNING, "dpcnn"):
        new = continued(old.predictor_, *account_examples(80), epochs=6)
    assert "keeps 3 class(es) that have no rows in this data: 'billing', 'bug', 'delivery'" in caplog.text
    assert new.classes_.tolist() == ["account", "billing", "bug", "delivery"]
    assert new.score(*account_examples(50, seed=1)) > 0.9
    texts, labels = make_examples(150, seed=1)
    assert new.score(texts, labels) > 0.9
    model = new.predictor_.model
    assert np.mean(new.classes_[model.pyramid.scores(model.tokenizer(texts)).argmax(1)] == labels) > 0.8
    assert model.record["class_rows"] == [80, 150, 150, 150]
    assert model.record["training_rows"] + model.record["validation_rows"] == 80

    again = continued(new.predictor_, *make_examples(30, seed=2))
    assert again.score(*account_examples(50, seed=1)) > 0.9
    assert again.predictor_.model.record["class_rows"] == [80, 160, 160, 160]


def test_a_few_corrections_keep_the_old_calibration(multilabel_path):
    old = load(multilabel_path).model
    new = continued(multilabel_path, *make_multilabel_examples(20, seed=3)).predictor_.model
    assert (new.task, new.mix, new.calibration) == (old.task, old.mix, old.calibration)


def test_stand_ins_do_not_make_one_text_s_secrets_look_common(model_path):
    texts, labels = account_examples(40)
    model = continued(model_path, [*texts, "refund 4929173 zebra quilt"], [*labels, "account"]).predictor_.model
    secret = model.tokenizer(["4929173"]).keys[0]
    for table in (model.linear.table, model.pyramid.tables["words"]):
        assert secret not in table.vocabulary.keys


@pytest.mark.parametrize("preset", ["paper", "tutorial"])
def test_a_published_preset_goes_on_learning(preset, examples):
    quick = {"preset": preset, "maps": 16, "learning_rate": 0.1 if preset == "paper" else 0.01, "epochs": 1}
    old = fit(*examples, **quick | ({"depth": 3} if preset == "paper" else {}))
    new = continued(old.predictor_, *make_examples(450, seed=2), epochs=6, batch_size=16)
    held = make_examples(150, seed=1)
    assert new.predictor_.model.linear is None and new.predictor_.model.settings["preset"] == preset
    assert new.score(*held) > max(old.score(*held), 0.7)


def test_labels_without_new_rows_still_apply(multilabel_path):
    new = continued(multilabel_path, *account_examples(80), epochs=4)  # one label a row, and not in lists
    assert new.predictor_.task.name == "multi-label"
    assert new.score(*make_multilabel_examples(100, seed=1)) > 0.75
    assert new.predict(["please help my password is locked"]) == [["account"]]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (100, 0), (0.25, -0.25), (0.1, 1), (2.25, -1.25)])
def test_scores_are_continued_on_their_own_scale_or_another(regression_path, scale, offset):
    texts, labels = make_examples(200, seed=1)
    scores = offset + scale * np.array([URGENCY[label] for label in labels])
    new = continued(regression_path, texts[:12], scores[:12], DPCNNRegressor)
    assert new.score(texts[12:], scores[12:]) > 0.7
    assert (new.predictor_.task.mean == load(regression_path).task.mean) == (scale == 1)


def test_another_task_gets_new_outputs(model_path, regression_path, examples):
    scores = [URGENCY[label] for label in examples[1]]
    assert continued(model_path, examples[0], scores, DPCNNRegressor).score(examples[0], scores) > 0.8
    assert continued(regression_path, *examples).score(*examples) > 0.9


def test_classes_may_grow_into_a_sparse_table_and_go_on_growing():
    texts, labels = map(np.array, catalogue(1_200))
    first, second = labels < 90, (labels >= 90) & (labels < 105)
    model = fit(texts[first], labels[first], maps=16)
    for rows in (second, labels >= 105):
        model = continued(model.predictor_, texts[rows], labels[rows])
        assert isinstance(model.predictor_.model.linear.table, SparseTable)
    assert model.classes_.tolist() == list(range(120))
    assert model.score(*catalogue(240, seed=1)) > 0.8


def test_a_network_from_the_user_s_own_loop_is_continued(examples, tmp_path):
    DPCNN.for_texts(examples[0], 2, maps=8).save(tmp_path / "own", classes=["bug", "other"])
    new = continued(tmp_path / "own", *examples)
    assert new.classes_.tolist() == ["billing", "bug", "delivery", "other"] and new.score(*examples) > 0.9


def test_labels_spelt_otherwise_are_the_same_classes():
    texts = [" ".join(WORDS[[row % 2, 2 + row % 7]]) for row in range(40)]
    old = fit(texts, [row % 2 for row in range(40)])
    assert continued(old.predictor_, texts, [str(row % 2) for row in range(40)]).classes_.tolist() == [0, 1]


@pytest.mark.parametrize("settings", [{"maps": 9}, {"preset": "paper"}, {"teacher": "any"}, {"pretrained": "any"}])
def test_the_network_cannot_be_changed(model_path, examples, settings):
    with pytest.raises(DPCNNError, match="keeps its network and its inputs"):
        continued(model_path, *examples, **settings)


def test_the_command_takes_the_task_from_the_model_and_never_overwrites_it(command, regression_path, tmp_path):
    texts, labels = make_examples(60, seed=1)
    data = write_jsonl(tmp_path / "more.jsonl", texts, [URGENCY[label] for label in labels])
    arguments = ["train", data, "--from", regression_path, "--epochs=1", "--threads=1", "-o"]
    command(*arguments, tmp_path / "new.dpcnn")
    assert load(tmp_path / "new.dpcnn").task.name == "regression"
    assert "is also an input" in command(*arguments, regression_path).err


def test_a_format_1_file_must_be_trained_again(examples):
    with pytest.raises(DPCNNError, match="train it again"):
        continued(Path(__file__).parent / "formats" / "1.dpcnn", *examples)


def test_corrections_with_one_score_or_at_both_ends_keep_the_scale(regression_path):
    old, (texts, labels) = load(regression_path).task, make_examples(30, seed=2)
    for scores in ([5] * 30, [6 - URGENCY[label] for label in labels]):
        assert continued(regression_path, texts, scores, DPCNNRegressor).predictor_.task == old


def test_scores_that_may_be_corrections_or_a_smaller_scale_stop_until_one_is_declared(regression_path):
    texts, scores = make_examples(30, seed=2)[0], np.linspace(4.5, 5, 30)
    with pytest.raises(DPCNNError, match=r"run from 4\.5 to 5, .*score_scale=new.*score_scale=old"):
        continued(regression_path, texts, scores, DPCNNRegressor)
    moved = continued(regression_path, texts, scores, DPCNNRegressor, score_scale="new").predictor_
    assert (moved.task.lowest, moved.task.mean, moved.task.highest) == pytest.approx((4.5, 4.75, 5))
    kept = continued(regression_path, texts, scores, DPCNNRegressor, score_scale="old").predictor_
    assert kept.task == load(regression_path).task
    with pytest.raises(DPCNNError, match="score_scale"):  # the answer held for those rows alone
        continued(kept, texts, scores - 4.5, DPCNNRegressor)


@pytest.mark.parametrize(
    ("path", "make", "rows"),
    [("model_path", make_examples, 30), *(("multilabel_path", make_multilabel_examples, rows) for rows in (30, 220))],
)
def test_a_threshold_from_calibrate_is_dropped_with_a_notice(path, make, rows, request, caplog):
    trained = sure = load(request.getfixturevalue(path))
    texts, labels = make(rows, seed=3)
    for threshold in (0.99, 0.995):
        sure = calibrate(sure, texts, labels, min_probability=threshold).predictor
    expected = continued(trained, texts, labels).predictor_
    assert "threshold" not in caplog.text
    new = continued(sure, texts, labels).predictor_
    assert "threshold of 0.995 was set for the model's old weights, and is dropped" in caplog.text
    assert new.task == expected.task and np.array_equal(new.predict_proba(texts), expected.predict_proba(texts))


def test_corrections_may_all_have_no_label(multilabel_path):
    new = continued(multilabel_path, account_examples(30)[0], [[]] * 30)
    assert new.classes_.tolist() == load(multilabel_path).task.classes
    assert new.predict(["please help my password is locked"]) == [[]]


def test_unnamed_columns_stand_for_the_model_s_labels(multilabel_path):
    classes = load(multilabel_path).task.classes
    texts, labels = make_multilabel_examples(60, seed=1)
    matrix = np.array([[label in row for label in classes] for row in labels], int)
    assert continued(multilabel_path, texts, matrix).classes_.tolist() == classes
    with pytest.raises(DPCNNError, match="2 unnamed columns"):
        continued(multilabel_path, texts, matrix[:, :2])
