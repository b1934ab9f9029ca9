"""Probabilities, the early exit and compression."""

import random
from dataclasses import replace

import numpy as np
import pytest
from conftest import fit, make_examples, make_order_examples

import dpcnn
from dpcnn.inference.calibration import Calibration
from dpcnn.inference.model_file import write_model
from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.confidence import calibration_error
from dpcnn.tasks import MultiLabel, SingleLabel
from dpcnn.training.finishing import compression
from dpcnn.training.finishing.calibration import fit_tail
from dpcnn.training.finishing.early_exit import exit_margin
from dpcnn.training.finishing.truth import Truth


def noisy(rows, seed, share=0.3, classes=3):
    generator, (texts, labels) = random.Random(seed), make_examples(rows, seed)
    return texts, [generator.choice(labels[:classes]) if generator.random() < share else label for label in labels]


def spelt(number):
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


def test_a_rare_class_is_learnt(train):
    rows = [row for n, row in enumerate(zip(*make_examples(1200), strict=True)) if row[1] != "bug" or n < 48]
    classifier = train(*zip(*rows, strict=True), epochs=1)
    assert np.mean(classifier.predict(make_examples(300, seed=1)[0][2::3]) == "bug") > 0.9


def test_probabilities_are_frequencies_and_the_label_is_the_likeliest(train):
    """One row in 250 gets a label that nothing in its text foretells."""
    (texts, labels), test = noisy(5000, 0, 0.1), make_examples(2000, seed=1)[0]
    labels[::250] = ["rare"] * 20
    classifier = train(texts, labels, batch_size=128)
    probabilities = classifier.predict_proba(test)
    assert classifier.classes_[-1] == "rare" and 0.002 < probabilities[:, -1].mean() < 0.007
    assert classifier.predict(test).tolist() == classifier.classes_[probabilities.argmax(1)].tolist()


def test_probabilities_follow_the_noise_in_the_labels(train):
    classifier, (texts, labels) = train(*noisy(3000, 0), batch_size=64), noisy(3000, 1)
    right = classifier.predict(texts) == np.array(labels)
    assert calibration_error(classifier.predict_proba(texts).max(1), right) < 0.08


@pytest.mark.parametrize(("slope", "tail"), [(1.0, 0.01), (1.4, 0.3)])
def test_the_tail_is_recovered_from_labels_drawn_with_it(slope, tail):
    generator, task = np.random.default_rng(0), SingleLabel(list(range(5)))
    logits = 4 * generator.standard_normal((20_000, 5), np.float32)
    odds = (1 + tail * (logits.max(1, keepdims=True) - logits).astype(float)) ** (-slope / tail)
    expected = odds / odds.sum(1, keepdims=True)
    np.testing.assert_allclose(task.predictions(Calibration(slope, tail).apply(logits)), expected, atol=1e-5)
    found, _ = fit_tail(logits, Truth(task, generator.multinomial(1, expected), np.ones(len(logits))), np.zeros(5))
    np.testing.assert_allclose(task.predictions(found.apply(logits)), expected, atol=0.015)


def test_unfamiliar_words_lower_the_probability_and_keep_the_answer(train):
    predictor, texts = (
        train(*make_examples(2400), epochs=1).predictor_,
        ["refund invoice", "refund invoice zq wv jq pz"],
    )
    (known, strange), model = predictor.predict_proba(texts).max(1), predictor.model
    assert model.calibration.unknown_penalty > 0 and known > 0.9 and strange < known - 0.1
    assert model.known_shares(model.tokenizer([*texts, ""])).ravel() == pytest.approx([1, 3 / 7, 1])
    texts += [f"parcel courier {'ж ' * count}" for count in (2_000, 200_000)]
    likeliest = predictor.classes_[predictor.predict_proba(texts).argmax(1)].tolist()
    assert predictor.predict(texts).tolist() == likeliest and likeliest[:3] == ["billing", "billing", "delivery"]


@pytest.mark.parametrize("task", [SingleLabel(list("abcd")), MultiLabel(list("abcd"), 0.3)])
@pytest.mark.parametrize("rows", [300, 5000])
def test_the_exit_changes_next_to_no_answer_on_fresh_rows(task, rows):
    generator = np.random.default_rng(rows)

    def draw(count):
        early = 4 * generator.standard_normal((count, 4), np.float32)
        return early, early + 0.7 * generator.standard_normal((count, 4), np.float32)

    early, joined = draw(50_000)
    exits = np.array([task.margins(early) >= (exit_margin(task, *draw(rows)) or np.inf) for _ in range(20)])
    assert exits.mean() > 0.1 and (exits & task.changed(early, joined)).mean() < 0.003


def test_the_exit_is_off_when_even_the_widest_margin_is_wrong():
    early = np.random.default_rng(0).standard_normal((500, 2), np.float32)
    assert exit_margin(SingleLabel(["a", "b"]), early, -5 * early) is None


def fit_by_order():
    """A task that only the pyramid can learn, with a word in every text that means nothing."""
    texts, labels = make_order_examples(2400)
    texts = [f"{text} idle{spelt(n // 2)}" for n, text in enumerate(texts)]
    return fit(texts, labels, maps=16, epochs=4, batch_size=32, word_dropout=0.0, adversarial=0.0).predictor_


@pytest.fixture(scope="module")
def by_order():
    return fit_by_order()


def test_texts_that_the_linear_path_cannot_tell_reach_the_pyramid(by_order):
    texts, labels = make_order_examples(300, seed=1)
    linear_alone = Predictor(write_model(by_order.model.with_exit_margin(0.0)))
    assert np.mean(linear_alone.predict(texts) == np.array(labels)) < 0.65
    assert np.mean(by_order.predict(texts) == np.array(labels)) > 0.97 and by_order.model.pyramid.graph.quantised


def test_pruning_drops_idle_rows_and_keeps_the_answers(by_order, monkeypatch):
    monkeypatch.setattr(compression, "SMALL_ENOUGH", 5_000)
    pruned, (texts, labels) = fit_by_order(), make_order_examples(300, seed=1)
    before, after = (len(predictor.model.pyramid.tables["words"].rows) for predictor in (by_order, pruned))
    assert after < 0.7 * before and np.mean(pruned.predict(texts) == np.array(labels)) > 0.97
    assert [after] == [layer["shape"][0] for layer in pruned.model.record["layers"] if "words.weight" in layer["name"]]


def test_a_few_validation_rows_allow_no_pruning(monkeypatch, train, examples):
    whole = train(*examples).predictor_.archive.content
    monkeypatch.setattr(compression, "SMALL_ENOUGH", 100)
    assert train(*examples).predictor_.archive.content == whole


def test_rounding_that_costs_accuracy_is_refused():
    generator, task = np.random.default_rng(0), SingleLabel(["a", "b"])
    exact = 2 * generator.standard_normal((2000, 2), np.float32)
    truth = Truth(task, generator.multinomial(1, task.predictions(exact)), np.ones(2000))
    noise = generator.standard_normal(exact.shape, np.float32)
    assert compression.rounds_well(truth, exact + 0.03 * noise, exact)
    assert not compression.rounds_well(truth, exact + 0.3 * noise, exact)


def test_below_a_stored_threshold_there_is_no_answer(model_path, command, tmp_path):
    model = dpcnn.load(model_path).model
    write_model(replace(model, task=replace(model.task, threshold=0.7))).save(path := tmp_path / "sure.dpcnn")
    assert dpcnn.load(path).predict(["refund invoice", ""]).tolist() == ["billing", None]
    assert '"label":null' in command("predict", path, stdin=b"\n").out
    assert '"label":null' not in command("predict", path, "--min-probability=0", stdin=b"\n").out
