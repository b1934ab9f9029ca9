import random
import time

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import TINY, make_examples, make_multilabel_examples
from scipy.special import logit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

from dpcnn import DPCNNClassifier, DPCNNError
from dpcnn.data.labels import encode_labels
from dpcnn.inference.model import Mix
from dpcnn.reporting.metrics import calibration_error
from dpcnn.text.alphabet import build_alphabet
from dpcnn.text.tokenizer import Tokenizer
from dpcnn.training.corpus import split
from dpcnn.training.finishing import assembly
from dpcnn.training.finishing.calibration import Truth, fit_tail

QUICK = TINY | {"epochs": 1, "batch_size": 64}


def quick(**parameters):
    return DPCNNClassifier(threads=1, settings=QUICK, **parameters)


def test_it_works_in_scikit_learn(examples):
    texts, labels = pd.Series(examples[0][:90]), np.array(examples[1][:90])
    pipeline = make_pipeline(FunctionTransformer(lambda column: column.str.upper()), quick())
    assert cross_val_score(pipeline, texts, labels, cv=2, scoring="f1_macro").min() > 0.8
    search = GridSearchCV(clone(quick()), {"settings__maps": [4, 6]}, cv=2, scoring="neg_log_loss").fit(texts, labels)
    assert search.best_estimator_.predictor_.model.config.maps == search.best_params_["settings__maps"]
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


def test_the_split_is_stratified_and_keeps_copies_together():
    texts = [f"text {n // 2}" for n in range(400)] + ["the only one"]
    labels = encode_labels(["a"] * 300 + ["b"] * 100 + ["c"])
    train, valid = split(Tokenizer(build_alphabet(False))(texts), labels, np.arange(401), 0.1, 0)
    assert np.bincount(labels.codes[valid], minlength=3).tolist() == [30, 10, 0]
    assert not {texts[row] for row in train} & {texts[row] for row in valid} and len(train) + len(valid) == 401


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
    texts, labels = [f"claim {n}" for n in range(90)], ["a", "a", "b"] * 30
    assert quick().fit(texts, labels).predict(["claim"]) == ["a"]
    assert quick(class_weight={"b": 10}).fit(texts, labels).predict(["claim"]) == ["b"]
    assert quick().fit(texts, labels, sample_weight=[1, 0, 10] * 30).predict(["claim"]) == ["b"]
    assert quick(class_weight="balanced").fit(texts, labels).predict_proba(["claim"])[0] == pytest.approx(0.5, abs=0.2)
    with pytest.raises(DPCNNError, match="sample_weight"):
        quick().fit(texts, labels, sample_weight=[-1] * 90)


def test_a_rare_class_is_learnt(train):
    rows = [row for n, row in enumerate(zip(*make_examples(1200), strict=True)) if row[1] != "bug" or n < 48]
    classifier = train(*zip(*rows, strict=True), epochs=1)
    assert np.mean(classifier.predict(make_examples(300, seed=1)[0][2::3]) == "bug") > 0.9


def test_probabilities_follow_the_noise_in_the_labels(train):
    def noisy(rows, seed):
        generator, (texts, labels) = random.Random(seed), make_examples(rows, seed)
        return texts, [generator.choice(labels[:3]) if generator.random() < 0.3 else label for label in labels]

    classifier, (texts, labels) = train(*noisy(3000, 0), batch_size=64), noisy(3000, 1)
    assert (
        calibration_error(classifier.predict_proba(texts).max(1), classifier.predict(texts) == np.array(labels)) < 0.08
    )


@pytest.mark.parametrize(("slope", "tail"), [(1.0, 0.01), (1.4, 0.3)])
def test_the_tail_is_recovered_from_labels_drawn_with_it(slope, tail):
    generator = np.random.default_rng(0)
    logits = 4 * generator.standard_normal((20_000, 5), np.float32)
    odds = (1 + tail * (logits.max(1, keepdims=True) - logits).astype(float)) ** (-slope / tail)
    expected = odds / odds.sum(1, keepdims=True)
    np.testing.assert_allclose(Mix(slope=slope, tail=tail).probabilities(logits), expected, atol=1e-5)
    truth = Truth(generator.multinomial(1, expected).astype(bool), np.ones(len(logits)), False)
    np.testing.assert_allclose(fit_tail(Mix(), logits, truth).probabilities(logits), expected, atol=0.015)


@pytest.mark.parametrize("region_input", ["subword", "ngram", "vectors"])
def test_pruning_drops_idle_rows_and_keeps_the_answers(region_input, monkeypatch, train):
    texts, labels = make_examples(2100)
    texts = [f"{text} idle{n // 2}" for n, text in enumerate(texts)]
    whole = train(texts, labels, region_input=region_input).predictor_
    monkeypatch.setattr(assembly, "_SMALL_ENOUGH", 5_000)
    small = train(texts, labels, region_input=region_input).predictor_
    before, after = (len(predictor.model.pyramid.tables["words"].rows) for predictor in (whole, small))
    assert after < before / 2 if region_input == "subword" else after == before  # the others keep no counts
    assert [after] == [layer["shape"][0] for layer in small.model.record["layers"] if "words.weight" in layer["name"]]
    test = make_examples(300, seed=1)[0]
    assert np.mean(small.predict(test) == whole.predict(test)) > 0.99


def test_unfamiliar_words_lower_the_probability_and_keep_the_answer(train):
    predictor = train(*make_examples(2100), epochs=1).predictor_
    known, strange = predictor.predict_proba(texts := ["refund invoice", "refund invoice zqx wvk jjq ppz"]).max(1)
    assert predictor.model.mix.doubt == 3 and known > 0.9 and strange < 0.75
    assert predictor.model.pyramid.familiarity(predictor.model.tokenizer([*texts, ""])).ravel() == pytest.approx(
        [1, 3 / 7, 1]
    )
    assert predictor.predict(texts).tolist() == predictor.classes_[predictor.predict_proba(texts).argmax(1)].tolist()


def test_a_few_validation_rows_allow_no_pruning(monkeypatch, train, examples):
    whole = train(*examples).predictor_.archive.content
    monkeypatch.setattr(assembly, "_SMALL_ENOUGH", 100)
    assert train(*examples).predictor_.archive.content == whole


def test_a_weight_is_the_fall_in_the_log_odds_that_users_see(train, examples):
    predictor, words = train(*examples, early_exit=False).predictor_, ["please", "refund", "parcel", "today"]
    explanation = predictor.explain(" ".join(words))
    texts = [" ".join(word for word in words if word != gone) for gone in [None, *words]]
    odds = logit(predictor.predict_proba(texts)[:, predictor.model.classes.index(explanation.label)])
    assert predictor.model.mix.tail > 0
    np.testing.assert_allclose([span.weight for span in explanation.spans], odds[0] - odds[1:], atol=1e-3)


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
