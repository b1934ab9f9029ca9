import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas
import pytest
from conftest import write_jsonl
from scripted import classifier, numbered, regressor
from sklearn.metrics import f1_score

import dpcnn
from dpcnn.data.labels import Scores, encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.inference.model_file import write_model
from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.changes import comparison_remarks
from dpcnn.review.compare import compare_examples


def answering(answers, classes):
    """A model that gives row i the one-letter label `answers[i]`."""
    return classifier([[float(answer == label) for label in classes] for answer in answers], list(classes))


def compare(new, old, labels):
    comparison = compare_examples(new, old, numbered(encode_labels(labels)))
    assert json.loads(json.dumps(comparison.summary, allow_nan=False)) == comparison.summary
    return comparison


def test_fixed_and_broken_rows_and_the_classes_that_changed_most():
    comparison = compare(answering("aaabbacc", "abc"), answering("abbbbbcc", "abc"), list("aaabbbcc"))
    assert (comparison.fixed.tolist(), comparison.broken.tolist()) == ([1, 2], [5])
    summary = comparison.summary
    assert [summary[key] for key in ("fixed", "broken", "old", "new", "difference")] == [2, 1, 6 / 8, 7 / 8, 1 / 8]
    assert summary["classes"] == [
        {"label": "a", "old_f1": 0.5, "new_f1": 6 / 7, "support": 3},
        {"label": "b", "old_f1": 0.75, "new_f1": 0.8, "support": 3},
    ]
    assert summary["shared"] is None


def test_the_paired_interval_holds_the_true_difference_19_times_in_20():
    generator, held, widths = np.random.default_rng(0), [], []
    for _ in range(300):
        outcomes = generator.choice(["aa", "ab", "ba", "bb"], 200, p=[0.6, 0.05, 0.02, 0.33])
        new, old = (answering(answers, "ab") for answers in zip(*outcomes, strict=True))
        low, high = compare(new, old, ["a"] * 200).summary["interval"]
        held.append(low <= 0.05 - 0.02 <= high)
        widths.append(high - low)
    assert 0.92 <= np.mean(held) <= 0.99
    assert np.mean(widths) < 0.08  # unpaired, it would be 0.19


def test_models_whose_classes_differ_are_also_compared_on_the_shared_ones():
    summary = compare(answering("bacccbb", "abc"), answering("bbbbddd", "bd"), list("bbccddb")).summary
    assert (summary["fixed"], summary["broken"], summary["only_new"], summary["only_old"]) == (3, 3, ["a", "c"], ["d"])
    assert [summary["shared"][key] for key in ("rows", "fixed", "broken", "old", "new")] == [3, 1, 1, 2 / 3, 2 / 3]


def test_a_label_is_one_class_however_each_model_spells_it():
    summary = compare(classifier(np.eye(2), [1, 2]), classifier(np.eye(2), ["2", "1"]), [1, 2]).summary
    assert (summary["fixed"], summary["only_new"], summary["only_old"]) == (2, [], [])


def test_multilabel_models_are_compared_by_micro_f1_and_by_whole_rows():
    generator = np.random.default_rng(1)
    truth = generator.random((400, 4)) < 0.3
    new, old = (truth ^ (generator.random(truth.shape) < errors) for errors in (0.05, 0.15))
    models = classifier(new * 1.0, multi=0.5), classifier(old[:, :3] * 1.0, multi=0.5)
    summary = compare(*models, truth).summary
    old[:, 3] = False
    for found, shared in [(summary, slice(4)), (summary["shared"], slice(3))]:
        new_right, old_right = ((answers == truth)[:, shared].all(1) for answers in (new, old))
        new_f1, old_f1 = (f1_score(truth[:, shared], answers[:, shared], average="micro") for answers in (new, old))
        assert (found["fixed"], found["broken"]) == ((new_right > old_right).sum(), (new_right < old_right).sum())
        assert (found["new"], found["old"]) == pytest.approx((new_f1, old_f1))
        assert 0 < found["interval"][0] < new_f1 - old_f1 < found["interval"][1]


def test_scores_count_as_fixed_or_broken_only_past_a_margin():
    truth = numbered(Scores(np.array([0.0, 0.0, 2.0, 2.0])))
    comparison = compare_examples(regressor([0.5, 0.05, 2, 1]), regressor([1, 0, 0, 2]), truth)
    assert (comparison.fixed.tolist(), comparison.broken.tolist(), comparison.summary["margin"]) == ([2, 0], [3], 0.1)
    assert comparison.summary["difference"] == pytest.approx((1.2525 / 4) ** 0.5 - (5 / 4) ** 0.5)


def test_the_command_and_the_function_agree(command, tmp_path, train, model_path, examples):
    texts, labels = examples[0][:90], examples[1][:90]
    known = [row for row in range(450) if examples[1][row] != "bug"]
    train([examples[0][row] for row in known], [examples[1][row] for row in known]).save(old := tmp_path / "old.dpcnn")
    data = write_jsonl(tmp_path / "test.jsonl", texts, labels)
    comparison = dpcnn.compare(model_path, texts, labels, against=dpcnn.load(old))
    assert comparison.summary["fixed"] >= 30
    piped = command("evaluate", model_path, "-", "--against", old, "--json", stdin=data.read_bytes())
    assert json.loads(piped.out)["against"] == comparison.summary
    shown = command("evaluate", model_path, data, "--against", old).out
    assert "Better. Accuracy +" in shown
    assert "Only the new model has 1 class(es): bug" in shown
    assert "also an input" in command("evaluate", model_path, data, "--against", old, "--report", old).err


def test_bad_input_is_named(model_path, multilabel_path):
    with pytest.raises(DPCNNError, match="single-label model cannot be compared with a multi-label"):
        dpcnn.compare(model_path, ["refund"], ["billing"], against=multilabel_path)
    with pytest.raises(DPCNNError, match="2 texts and 1 labels"):
        dpcnn.compare(model_path, ["refund", "crash"], ["billing"], against=model_path)


def test_the_plain_install_evaluates_and_compares(model_path, regression_path, data_path, tmp_path):
    scores = write_jsonl(tmp_path / "scores.jsonl", ["parcel", "crash"], [1, 5])
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "sklearn", "scipy", "onnx", "jinja2"]))
from dpcnn.cli.main import app
for model, data in (sys.argv[1:3], sys.argv[3:5]):
    app(["evaluate", model, data, "--against", model], standalone_mode=False)
"""
    shown = subprocess.check_output([sys.executable, "-c", script, model_path, data_path, regression_path, scores])
    assert b"No clear difference. Accuracy" in shown
    assert b"No clear difference. RMSE" in shown


@pytest.mark.parametrize("thresholds, holder", [((0.9, None), "new"), ((None, 0.9), "old")])
def test_a_threshold_in_one_model_alone_is_remarked_on(thresholds, holder):
    new, old = (classifier([[0.8, 0.2], [0.05, 0.95]], "ab", threshold) for threshold in thresholds)
    comparison = compare(new, old, list("ab"))
    remarks = comparison_remarks(comparison.new.metrics, comparison.summary)
    assert remarks[1].startswith(f"Only the {holder} model has a threshold")


def test_a_frame_s_other_columns_are_not_read_as_text(model_path, examples):
    model = dpcnn.load(model_path).model
    predictor = Predictor(write_model(replace(model, columns={"text": ["body"]})))
    texts, labels = examples
    frame = pandas.DataFrame({"body": texts, "note": [" ".join(texts[:3])] * len(texts)})
    expected = dpcnn.compare(predictor, texts, labels, against=predictor).new.metrics
    assert dpcnn.compare(predictor, frame, labels, against=predictor).new.metrics == expected
