"""Storing the threshold for a wanted precision."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, make_examples, make_multilabel_examples, make_text, write_jsonl

import dpcnn
from dpcnn.review.calibrate import _Answers, _lowest_threshold


@pytest.fixture(scope="module")
def rows():
    """A quarter of the texts have two topics and the label of one, so the model is wrong on half of those."""
    generator, (texts, labels) = random.Random(2), make_examples(600, seed=2)
    texts += [make_text(generator, "billing", "bug") for _ in range(200)]
    return texts, labels + ["billing", "bug"] * 100


def test_fresh_rows_reach_the_precision_and_most_are_answered():
    def draw():
        probabilities = generator.beta(5, 1, 2000)
        return _Answers(np.arange(2000), probabilities, generator.random(2000) < probabilities)

    generator, reached, shares = np.random.default_rng(0), [], []
    for _ in range(100):
        threshold, fresh = _lowest_threshold(draw(), 0.9), draw()
        reached.append(fresh.right[fresh.probabilities >= threshold].mean() >= 0.9)
        in_hindsight = fresh.right[np.argsort(-fresh.probabilities)].cumsum() / np.arange(1, 2001) >= 0.9
        shares.append((fresh.probabilities >= threshold).sum() / in_hindsight.nonzero()[0][-1])
    assert np.mean(reached) >= 0.9 and np.mean(shares) > 0.8


def test_equal_probabilities_are_answered_together():
    probabilities, right = np.repeat([0.9, 0.6], 200), np.arange(400) < 300
    assert _lowest_threshold(_Answers(np.arange(400), probabilities, right), 0.9) == pytest.approx(0.898)


def test_the_figures_are_those_of_the_stored_model(model_path, rows, tmp_path):
    found = dpcnn.calibrate(dpcnn.load(model_path, early_exit=False), *rows, precision=0.93)
    found.predictor.save(tmp_path / "sure.dpcnn")
    stored, original = dpcnn.load(tmp_path / "sure.dpcnn"), dpcnn.load(model_path)
    assert np.array_equal(stored.predict_proba(rows[0]), original.predict_proba(rows[0]))
    answers = found.predictor.predict(rows[0])
    answered, right = np.not_equal(answers, None), answers == np.array(rows[1])
    assert (found.answered, found.precision, found.recall) == (answered.mean(), right[answered].mean(), right.mean())
    assert found.interval[0] > 0.93 and 0.5 < found.answered < 1 and stored.task.threshold == found.threshold


def test_answers_to_out_of_scope_texts_count_as_errors(model_path, rows):
    generator = random.Random(3)
    strangers = [make_text(generator, "delivery", "bug") for _ in range(300)]
    plain = dpcnn.calibrate(model_path, *rows, precision=0.85)
    wary = dpcnn.calibrate(model_path, *rows, precision=0.85, out_of_scope=strangers)
    assert wary.threshold > plain.threshold and plain.out_of_scope_answered is None
    assert wary.precision == pytest.approx(800 * wary.recall / (800 * wary.answered + 300 * wary.out_of_scope_answered))
    unknown = dpcnn.calibrate(model_path, rows[0] + strangers, rows[1] + ["other"] * 300, precision=0.85)
    assert unknown.threshold == wary.threshold


def test_a_precision_out_of_reach_names_the_best_one(model_path, rows):
    with pytest.raises(dpcnn.DPCNNError, match="cannot be reached") as refusal:
        dpcnn.calibrate(model_path, *rows, precision=0.999)
    best = float(re.search(r"best possible is ([\d.]+)\.", str(refusal.value))[1])
    assert dpcnn.calibrate(model_path, *rows, precision=best).precision > best
    with pytest.raises(dpcnn.DPCNNError, match="cannot be reached"):
        dpcnn.calibrate(model_path, *rows, precision=best + 0.001)


def test_with_several_labels_each_one_given_counts(multilabel_path):
    texts, labels = make_multilabel_examples(600, seed=4)
    found = dpcnn.calibrate(multilabel_path, texts, labels, precision=0.9)
    pairs = [
        label in true for given, true in zip(found.predictor.predict(texts), labels, strict=True) for label in given
    ]
    assert found.precision == np.mean(pairs) > 0.9 and found.recall == sum(pairs) / sum(map(len, labels))


def test_a_format_1_model_keeps_its_probabilities(rows):
    old = dpcnn.load(Path(__file__).parent / "formats" / "1.dpcnn")
    new = dpcnn.calibrate(old, *rows, min_probability=0.7).predictor
    assert np.array_equal(new.predict_proba(rows[0]), old.predict_proba(rows[0])) and new.task.threshold == 0.7


def test_the_command_stores_a_threshold_that_predict_honours(command, model_path, rows, tmp_path):
    data, output = write_jsonl(tmp_path / "rows.jsonl", *rows), tmp_path / "sure.dpcnn"
    (strangers := tmp_path / "other.txt").write_text("qzx vbn\nlorem ipsum\n")
    result = command("calibrate", model_path, data, "-o", output, "--min-probability=0.8", "--out-of-scope", strangers)
    assert re.search(r"Out-of-scope texts answered +0\.0%", result.out) and "Precision" in result.out
    lines = command("predict", output, stdin=b"refund invoice payment\nqzx vbn\n").out.splitlines()
    assert [json.loads(line)["label"] for line in lines] == ["billing", None]
    assert not command("calibrate", output, data, "-o", output, "--min-probability=1").failed
    assert "is also an input" in command("calibrate", model_path, data, "-o", data, "--precision=0.9").err


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({}, "Give either"),
        ({"precision": 0.9, "min_probability": 0.5}, "Give either"),
        ({"precision": 95}, "such as 0.95"),
        ({"min_probability": float("nan")}, "from 0 to 1"),
    ],
)
def test_unclear_requests_are_refused(request_, message, model_path, rows):
    with pytest.raises(dpcnn.DPCNNError, match=message):
        dpcnn.calibrate(model_path, *rows, **request_)


def test_scores_take_no_threshold(examples):
    regressor = dpcnn.DPCNNRegressor(threads=1, settings=TINY | {"epochs": 1})
    with pytest.raises(dpcnn.DPCNNError, match="not a fitted"):
        dpcnn.calibrate(regressor, *examples, precision=0.9)
    with pytest.raises(dpcnn.DPCNNError, match="takes no threshold"):
        dpcnn.calibrate(regressor.fit(examples[0], range(450)), *examples, precision=0.9)
