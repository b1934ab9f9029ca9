import json
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from scipy import stats
from scripted import classifier, numbered, regressor
from sklearn import metrics as reference

from dpcnn.data.labels import Scores, encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.reporting.confidence import calibration_error
from dpcnn.reporting.figures import percent_reached, remarks, scored_classes
from dpcnn.reporting.metrics import score_examples


def evaluate(scores, labels, classes=None, **task):
    return score_examples(classifier(scores, classes, **task), numbered(encode_labels(labels)))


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
    metrics, answers = evaluate(scores, truth, multi=0.35).metrics, scores >= 0.35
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
    assert evaluate(scores, ["a", "b"], ["a", "b"], multi=0.5).metrics["micro_f1"] == pytest.approx(0.8)
    assert evaluate(scores, [["a"], ["b"]], ["a", "b"]).metrics["accuracy"] == 1
    with pytest.raises(DPCNNError, match=r"one label, but 2 row\(s\)"):
        evaluate(scores, [["a", "b"], []], ["a", "b"])


def test_a_multilabel_model_that_gives_no_label_scores_zero():
    metrics = evaluate([[0.01, 0.02]], [["a"]], ["a", "b"], multi=0.5).metrics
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


@pytest.mark.parametrize("multi", [None, 0.5])
@pytest.mark.parametrize("target", [0.7, 0.85, 0.95])
def test_the_frontier_holds_the_threshold_that_reaches_a_precision_with_most_answers(guesses, multi, target):
    scores, truth = guesses
    confidence = scores if multi else scores.max(1)
    correct = truth[:, None] == np.arange(6) if multi else truth == scores.argmax(1)
    frontier = evaluate(scores, truth, multi=multi).frontier()
    threshold, kept, right = next(entry for entry in frontier if entry[2] / entry[1] >= target)
    assert (kept, right) == ((confidence >= threshold).sum(), correct[confidence >= threshold].sum())
    reaching = [least for least in confidence.flat if correct[confidence >= least].mean() >= target]
    assert kept >= (confidence >= min(reaching)).sum() - 3  # thresholds have only three digits


def test_a_precision_is_never_rounded_up():
    assert [percent_reached(share) for share in (0.9496, 0.95, 0.29, 1)] == ["94.9%", "95.0%", "29.0%", "100.0%"]


def test_two_classes_get_scikit_learns_auroc_and_average_precision():
    generator = np.random.default_rng(2)
    spam = generator.random(400).round(1)  # with many ties
    truth = np.where(generator.random(400) < spam, "spam", "ham")
    metrics = evaluate(np.stack([1 - spam, spam], 1), truth, ["ham", "spam"]).metrics
    assert metrics["positive_label"] == "spam"
    assert metrics["auroc"] == pytest.approx(reference.roc_auc_score(truth, spam))
    assert metrics["average_precision"] == pytest.approx(reference.average_precision_score(truth == "spam", spam))
    assert evaluate([[0.4, 0.6]], ["ham"], ["ham", "spam"]).metrics["auroc"] is None


def test_top_5_accuracy_starts_at_20_classes():
    generator = np.random.default_rng(3)
    scores, truth = generator.dirichlet(np.ones(20), 300), generator.integers(19, size=300)
    expected = reference.top_k_accuracy_score(truth, scores, k=5, labels=range(20))
    assert evaluate(scores, truth).metrics["top5_accuracy"] == pytest.approx(expected)
    assert not {"top5_accuracy", "auroc"} & set(evaluate(scores[:, :19], truth).metrics)


def test_classes_with_no_rows_are_listed_and_not_ranked(guesses):
    metrics = evaluate(*guesses).metrics
    assert metrics["classes_without_rows"] == [4, 5]
    assert [entry["label"] for entry in scored_classes(metrics)] == [0, 1, 2, 3]
    assert remarks(metrics) == ["The data has no rows of 2 of the model's classes: 4, 5"]


def test_unknown_labels_are_summed_up_in_one_line():
    metrics = evaluate(np.eye(3)[np.arange(303) % 3], [0, 1, 2] + [100 + row % 150 for row in range(300)]).metrics
    assert remarks(metrics) == [
        "The model lacks 150 label(s), on 300 row(s), which count as errors: 100, 101, 102, 103, 104 and 145 more"
    ]
    assert "--label-separator" in remarks(evaluate(np.eye(3), ["a", "b", "a; b"], ["a", "b", "c"]).metrics)[1]


def test_a_stored_threshold_is_scored_apart():
    scores, truth = [[0.9, 0.1], [0.8, 0.2], [0.6, 0.4], [0.3, 0.7], [0.1, 0.9]], [0, 1, 1, 0, 1]
    metrics = evaluate(scores, truth, threshold=0.8).metrics
    assert [metrics[key] for key in ("accuracy", "answered", "answered_accuracy")] == [0.4, 0.6, 2 / 3]
    assert evaluate(scores, truth, threshold=0.95).metrics["answered_accuracy"] is None


def test_regression_figures_equal_the_references():
    generator = np.random.default_rng(4)
    truth = generator.integers(1, 6, 500).astype(float)
    answers = (truth + generator.normal(size=500)).clip(1, 5)
    evaluation = score_examples(regressor(answers), numbered(Scores(truth)))
    metrics = evaluation.metrics
    assert metrics["rmse"] == pytest.approx(reference.root_mean_squared_error(truth, answers))
    assert metrics["mae"] == pytest.approx(reference.mean_absolute_error(truth, answers))
    assert metrics["pearson"] == pytest.approx(stats.pearsonr(truth, answers).statistic)
    assert metrics["spearman"] == pytest.approx(stats.spearmanr(truth, answers).statistic)
    assert [band["mean_answer"] for band in metrics["bands"]] == pytest.approx(
        [answers[truth == stars].mean() for stars in range(1, 6)]
    )
    half = 1.96 * stats.sem(abs(answers - truth))
    assert evaluation.intervals()["mae"] == pytest.approx((metrics["mae"] - half, metrics["mae"] + half), abs=half / 6)


def test_a_correlation_with_a_constant_is_null():
    metrics = score_examples(regressor([2.0, 2.0]), numbered(Scores(np.array([1.0, 3.0])))).metrics
    assert (metrics["rmse"], metrics["pearson"], metrics["spearman"]) == (1, None, None)
    json.dumps(metrics, allow_nan=False)
