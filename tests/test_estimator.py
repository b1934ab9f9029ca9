import random
import time

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import TINY, make_examples, make_multilabel_examples
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

from dpcnn import DPCNNClassifier, DPCNNError, load
from dpcnn.config import configure

QUICK = TINY | {"epochs": 1, "batch_size": 64}


def quick(**parameters):
    return DPCNNClassifier(threads=1, settings=QUICK, **parameters)


def test_it_works_in_scikit_learn(examples):
    texts, labels = pd.Series(examples[0][:90]), np.array(examples[1][:90])
    pipeline = make_pipeline(FunctionTransformer(lambda column: column.str.upper()), quick())
    assert cross_val_score(pipeline, texts, labels, cv=2, scoring="f1_macro").min() > 0.8
    search = GridSearchCV(clone(quick()), {"settings__maps": [4, 6]}, cv=2, scoring="neg_log_loss").fit(texts, labels)
    assert search.best_estimator_.predictor_.model.architecture.maps == search.best_params_["settings__maps"]
    assert search.estimator.settings == QUICK and len(set(search.cv_results_["mean_test_score"])) == 2
    with pytest.raises(NotFittedError):
        quick().predict(["text"])


def test_fitting_leaves_pytorch_as_it_was(examples):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    DPCNNClassifier(threads=threads + 1, settings=QUICK).fit(*examples)
    assert torch.equal(state, torch.get_rng_state()) and torch.get_num_threads() == threads


@pytest.mark.parametrize("preset", ["auto", "paper", "tutorial"])
@pytest.mark.parametrize("texts", [["a", "b"], ["", " "], ["same"] * 20, [f"word{n}" for n in range(17)]])
def test_awkward_data_trains(preset, texts):
    labels = ["alone"] + ["rest"] * (len(texts) - 1)
    classifier = DPCNNClassifier(preset, threads=1, settings=TINY | {"epochs": 1}).fit(texts, labels)
    assert np.allclose(classifier.predict_proba(texts).sum(1), 1)


def test_twenty_rows_and_a_thousand_classes_are_usable():
    assert DPCNNClassifier(threads=1).fit(*make_examples(20)).score(*make_examples(300, seed=1)) > 0.7
    labels = list(range(1000)) * 3
    classifier = quick().fit([f"the item{label} {'xyz'[row // 1000]}" for row, label in enumerate(labels)], labels)
    assert classifier.score([f"item{label}" for label in range(1000)], list(range(1000))) > 0.95


def test_early_stopping_keeps_the_best_weights(train):
    texts, _ = make_examples(200)
    noise = random.Random(0).choices("ab", k=200)
    classifier = train(texts, noise, preset="tutorial", epochs=200, validate_every=5, patience=20, learning_rate=0.02)
    history = classifier.history_
    (kept,) = [entry for entry in history if entry.get("kept")]
    assert kept["valid_loss"] == min(entry["valid_loss"] for entry in history)
    assert history[-1]["step"] == kept["step"] + 20
    assert classifier.predictor_.model.record["validation"]["loss"] == pytest.approx(kept["valid_loss"], abs=0.005)


def test_weights_decide_a_contested_text():
    texts, labels = [f"claim {chr(0x4E00 + n)}" for n in range(90)], ["a", "a", "b"] * 30
    assert quick().fit(texts, labels).predict(["claim"]) == ["a"]
    assert quick(class_weight={"b": 10}).fit(texts, labels).predict(["claim"]) == ["b"]
    assert quick().fit(texts, labels, sample_weight=[1, 0, 10] * 30).predict(["claim"]) == ["b"]
    assert quick(class_weight="balanced").fit(texts, labels).predict_proba(["claim"])[0] == pytest.approx(0.5, abs=0.2)
    with pytest.raises(DPCNNError, match="sample_weight"):
        quick().fit(texts, labels, sample_weight=[-1] * 90)


@pytest.mark.parametrize("region_input", ["vectors", "mean"])
def test_the_papers_network_learns_from_random_word_vectors(region_input, examples):
    settings = {"region_input": region_input, "depth": 3, "maps": 32, "batch_size": 25}
    assert DPCNNClassifier("paper", 15, threads=1, settings=settings).fit(*examples).score(*examples) > 0.9


def test_several_labels_come_back_in_the_form_given():
    (texts, labels), (test, answers) = make_multilabel_examples(400), make_multilabel_examples(100, seed=1)
    assert np.mean([a == b for a, b in zip(quick().fit(texts, labels).predict(test), answers, strict=True)]) > 0.9
    binary = MultiLabelBinarizer().fit(labels)
    classifier = quick().fit(texts, binary.transform(labels))
    assert (classifier.predict(test) == binary.transform(answers)).mean() > 0.95
    assert classifier.score(test, binary.transform(answers)) > 0.9


def test_a_frame_of_indicators_keeps_its_column_order():
    texts, labels = make_multilabel_examples(300)
    frame = pd.DataFrame({name: [int(name in row) for row in labels] for name in ("delivery", "bug", "billing")})
    for given in (frame, frame.to_numpy().tolist()):
        assert (quick().fit(texts, given).predict(texts) == frame.to_numpy()).mean() > 0.95


@pytest.mark.parametrize(
    ("texts", "labels", "more", "message"),
    [
        ([None, None], ["a", "b"], {}, "Every text is empty"),
        (["a", "b"], ["a"], {}, "2 texts and 1 labels"),
        (["a", "b"], [1, 10**20], {}, "too large"),
        (["a", "b"], ["a", "b"], {"valid": 0.2}, "a pair"),
        (["a", "b"], ["a", ["a", "b"]], {}, "give every row a list"),
    ],
)
def test_bad_input_is_named(texts, labels, more, message):
    with pytest.raises(DPCNNError, match=message):
        quick().fit(texts, labels, **more)


def test_a_time_budget_ends_the_run_with_the_schedule_complete(monkeypatch, examples):
    ticks = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 10)
    classifier = DPCNNClassifier(time_budget=30, threads=1, settings=TINY | {"epochs": 10**9})
    classifier.set_params(settings__view_epochs=10**9, settings__view_dim=4).fit(*examples, unlabeled=examples[0])
    assert next(ticks) < 300 and classifier.score(*make_examples(90, seed=1)) > 0.9


def test_a_parameter_wins_over_the_settings(examples):
    settings = QUICK | {"preset": "paper", "seed": 3, "depth": 3}
    recipe = DPCNNClassifier(epochs=2, threads=1, settings=settings).fit(*examples).predictor_.model.recipe
    assert (recipe["epochs"], recipe["preset"], recipe["seed"]) == (2, "paper", 3)
    config = configure(DPCNNClassifier("tutorial", random_state=5, settings=settings)._settings())
    assert (config.epochs, config.preset, config.seed) == (1, "tutorial", 5)


def test_rows_are_counted_whatever_their_labels(multilabel_path):
    record = load(multilabel_path).model.record
    assert record["training_rows"] + record["validation_rows"] == 450
    texts, _ = make_examples(100)
    record = quick().fit(texts, [["a"], ["b"], [], [], []] * 20).predictor_.model.record
    assert record["training_rows"] + record["validation_rows"] == 100 and record["class_rows"] == [20, 20]


@pytest.mark.parametrize("form", ["matrix", "two columns", "frame", "lists"])
def test_several_labels_can_be_cross_validated(form):
    texts, lists = make_multilabel_examples(240)
    matrix = MultiLabelBinarizer().fit_transform(lists)
    y = {"matrix": matrix, "two columns": matrix[:, :2], "frame": pd.DataFrame(matrix, columns=list("xyz"))}
    scoring = {} if form == "lists" else {"f1": "f1_micro"}
    if form in ("matrix", "frame"):  # scikit-learn takes two columns of probabilities for one binary label
        scoring["auc"] = "roc_auc"
    folds = KFold(2) if form == "lists" else 2  # scikit-learn's own choice of folds refuses lists
    scoring["own"] = lambda estimator, X, y: estimator.score(X, y)
    found = cross_validate(quick(), texts, y.get(form, lists), cv=folds, scoring=scoring, error_score="raise")
    assert all(found[f"test_{name}"].min() > 0.7 for name in scoring)


def test_a_frame_of_texts_is_joined_and_its_columns_remembered(examples):
    halves = [(text[: len(text) // 2].rpartition(" ")[0], text) for text in examples[0]]
    frame = pd.DataFrame(halves, columns=["subject", "body"])
    fitted = quick().fit(frame, examples[1])
    joined = [" ".join(filter(None, row)) for row in halves]
    assert np.array_equal(fitted.predict_proba(frame[["body", "subject"]]), fitted.predict_proba(joined))
    with pytest.raises(DPCNNError, match="trained on"):
        fitted.predict(frame[["body"]])


def test_vectors_gather_texts_by_class(train, examples):
    fitted, (texts, labels) = train(*examples, epochs=10), make_examples(150, seed=1)
    vectors = fitted.transform(texts)
    assert vectors.dtype == np.float32 and vectors.shape == (150, 16) and fitted.transform([]).shape == (0, 16)
    assert np.array_equal(vectors[7], fitted.predictor_.embed(texts[7:8])[0])
    assert KNeighborsClassifier().fit(fitted.transform(examples[0]), examples[1]).score(vectors, labels) > 0.9


@pytest.mark.parametrize("weights", [{"class_weight": {"b": 10}}, {"sample_weight": [1, 1, 10] * 60}])
def test_given_validation_rows_do_not_undo_the_weights(weights):
    texts, labels = [f"claim {chr(0x4E00 + n)}" for n in range(480)], ["a", "a", "b"] * 160
    classifier = quick(class_weight=weights.get("class_weight"))
    classifier.fit(texts[:180], labels[:180], weights.get("sample_weight"), valid=(texts[180:], labels[180:]))
    assert classifier.predict_proba(texts[180:])[:, 1].mean() == pytest.approx(10 / 12, abs=0.1)


def test_the_label_column_is_not_taken_for_text(examples):
    frame = pd.DataFrame({"text": examples[0], "label": examples[1]})
    with pytest.raises(DPCNNError, match="holds the answers"):
        quick().fit(frame, frame["label"])
