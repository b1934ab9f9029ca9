import json
import tracemalloc
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics as reference

from dpcnn.data.labels import encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.reporting.metrics import calibration_error, score_examples
from dpcnn.training.corpus import InMemory


def evaluate(scores, labels, classes=None, threshold=None):
    """Score a model whose probabilities for row i are `scores[i]`."""
    scores = np.asarray(scores)
    predictor = SimpleNamespace(
        classes_=np.array(classes or range(scores.shape[1]), object),
        model=SimpleNamespace(mix=SimpleNamespace(threshold=threshold)),
        predict_proba=lambda texts: scores[list(map(int, texts))],
    )
    return score_examples(predictor, InMemory(list(map(str, range(len(scores)))), encode_labels(labels)))


@pytest.fixture(scope="module")
def guesses():
    """Six classes: 4 is only ever answered, and 5 never occurs. The labels of 0 to 3 mostly follow the scores."""
    generator = np.random.default_rng(0)
    scores = generator.dirichlet([0.5, 0.5, 0.5, 0.5, 0.2, 1e-4], 600)
    return scores, np.array([generator.choice(4, p=row[:4] / row[:4].sum()) for row in scores])


def test_single_label_scores_equal_scikit_learns(guesses):
    scores, truth = guesses
    metrics, answers = evaluate(scores, truth).metrics, scores.argmax(1)
    assert metrics["rows"] == 600
    assert metrics["accuracy"] == pytest.approx(reference.accuracy_score(truth, answers))
    assert metrics["macro_f1"] == pytest.approx(reference.f1_score(truth, answers, average="macro"))
    found = [[entry[key] for entry in metrics["classes"]] for key in ("precision", "recall", "f1", "support")]
    np.testing.assert_allclose(found, reference.precision_recall_fscore_support(truth, answers, zero_division=0))
    assert {(true, given): rows for true, given, rows in metrics["confusion"]} == Counter(
        zip(truth, answers, strict=True)
    )
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics


def test_multilabel_scores_equal_scikit_learns():
    generator = np.random.default_rng(1)
    scores = generator.random((300, 4)) ** 2
    truth = generator.random(scores.shape) < scores
    metrics, answers = evaluate(scores, truth, threshold=0.35).metrics, scores >= 0.35
    assert metrics["accuracy"] == pytest.approx(reference.accuracy_score(truth, answers))
    for average in ("micro", "macro"):
        assert metrics[f"{average}_f1"] == pytest.approx(reference.f1_score(truth, answers, average=average))
    for level in metrics["thresholds"]:
        expected = reference.precision_recall_fscore_support(truth, scores >= level["min_probability"], average="micro")
        assert (level["precision"], level["recall"]) == pytest.approx(expected[:2])
    expected = Counter()
    for row in zip(truth, answers, strict=True):
        true, given = (set(np.flatnonzero(marks).tolist()) for marks in row)
        expected.update((label, label) for label in true & given)
        expected.update(
            (a, b) for a in true - given or [None] for b in given - true or [None] if (a, b) != (None, None)
        )
    assert {(true, given): rows for true, given, rows in metrics["confusion"]} == expected


def test_calibration_error_uses_bins_of_equal_count():
    confidence = np.repeat([0.6, 0.9, 0.9], 10)
    correct = np.array([True, False] * 5 + [True] * 20)
    assert calibration_error(confidence, correct) == pytest.approx(0.1)
    assert calibration_error([0.8], [False]) == pytest.approx(0.8)


@pytest.mark.parametrize("sharpness", [1, 6])
def test_each_min_probability_gives_its_coverage_and_accuracy(guesses, sharpness):
    scores, truth = guesses
    scores = scores**sharpness / (scores**sharpness).sum(1, keepdims=True)
    levels = evaluate(scores, truth).metrics["coverage"]
    assert [level["coverage"] for level in levels[:4]] == pytest.approx([1, 0.95, 0.9, 0.85], abs=0.01)
    for level in levels:
        kept = scores.max(1) >= level["min_probability"]
        assert (level["coverage"], level["accuracy"]) == pytest.approx(
            (kept.mean(), (scores.argmax(1) == truth)[kept].mean())
        )


def test_intervals():
    evaluation = evaluate([[0.9, 0.1]] * 50 + [[0.1, 0.9]] * 50, [0] * 40 + [1] * 50 + [0] * 10)
    intervals = evaluation.intervals()
    assert intervals["accuracy"] == pytest.approx((0.7112, 0.8666), abs=1e-4)  # Wilson's, for 80 of 100
    assert intervals["macro_f1"] == pytest.approx((0.8 - 1.96 * 0.04, 0.8 + 1.96 * 0.04), abs=0.012)
    assert evaluation.intervals() == intervals


def test_labels_that_the_model_lacks_are_errors_and_are_named():
    metrics = evaluate([[0.9, 0.1], [0.2, 0.8], [0.7, 0.3], [0.6, 0.4]], ["1", "2.0", "other", "1"], [1, 2]).metrics
    assert (metrics["accuracy"], metrics["unknown_labels"]) == (0.75, ["other"])
    assert ["other", 1, 1] in metrics["confusion"]


def test_single_labels_and_lists_are_reconciled_where_they_can_be():
    scores = [[0.9, 0.6], [0.2, 0.8]]
    assert evaluate(scores, ["a", "b"], ["a", "b"], threshold=0.5).metrics["micro_f1"] == pytest.approx(0.8)
    assert evaluate(scores, [["a"], ["b"]], ["a", "b"]).metrics["accuracy"] == 1
    with pytest.raises(DPCNNError, match=r"one label, but 2 row\(s\)"):
        evaluate(scores, [["a", "b"], []], ["a", "b"])


def test_a_multilabel_model_that_gives_no_label_scores_zero():
    metrics = evaluate([[0.01, 0.02]], [["a"]], ["a", "b"], threshold=0.5).metrics
    assert (metrics["accuracy"], metrics["micro_f1"], metrics["confusion"]) == (0, 0, [["a", None, 1]])
    json.dumps(metrics, allow_nan=False)


def test_ten_thousand_classes_need_no_dense_matrix():
    scores = np.broadcast_to(np.linspace(0, 2e-4, 10_000), (5_000, 10_000))  # 400 MB, were it made
    tracemalloc.start()
    metrics = evaluate(scores, range(5_000, 10_000)).metrics
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert metrics["accuracy"] == pytest.approx(1 / 5_000)
    assert peak < 60e6
