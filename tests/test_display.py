import json

import pytest
from conftest import URGENCY, write_jsonl
from rich.cells import cell_len

import dpcnn
from dpcnn.cli.display import show_explanation, show_model, show_predictions
from dpcnn.cli.results import show_metrics
from dpcnn.data.labels import encode_labels
from dpcnn.inference.answers import answer_columns
from dpcnn.inference.explanation import Explanation, Span
from dpcnn.reporting.metrics import score_examples
from dpcnn.training.corpus import InMemory

ODD, SPELT = "[red]:smile:\x1b[2J\ud83d[/x]", r"[red]:smile:\x1b[2J\ud83d[/x]"


@pytest.fixture
def printed(capsys, monkeypatch):
    """What has been printed since the last call, with runs of spaces as one."""
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    return lambda: [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize(("fixture", "headline"), [("model_path", "Accuracy"), ("multilabel_path", "Exact match")])
def test_metrics(request, printed, examples, fixture, headline):
    data = InMemory(examples[0][:60], encode_labels([ODD, *examples[1][1:60]]))
    metrics = score_examples(dpcnn.load(request.getfixturevalue(fixture)), data).metrics
    show_metrics(metrics)
    lines = printed()
    assert {"Rows 60", f"{headline} {metrics['accuracy']:.2%}"} <= set(lines)
    assert f"The model lacks 1 label(s), on 1 row(s), which count as errors: {SPELT}" in lines
    assert any(line.startswith("--min-probability") for line in lines)


def test_a_regression_model_is_evaluated_and_explained(command, tmp_path, regression_path, examples):
    texts, scores = examples[0][:60], [URGENCY[label] for label in examples[1][:60]]
    data = write_jsonl(tmp_path / "test.jsonl", [*texts, "no score"], [*scores, None])
    metrics = json.loads(command("evaluate", regression_path, data, "--json", "--report", tmp_path / "r.html").out)
    errors = dpcnn.load(regression_path).predict(texts) - scores
    assert (metrics["rows"], metrics["rmse"]) == (60, pytest.approx((errors**2).mean() ** 0.5))
    assert "Largest errors" in (tmp_path / "r.html").read_text("utf-8")
    assert f"Pearson {metrics['pearson']:.3f}" in " ".join(command("evaluate", regression_path, data).out.split())
    raised = command("explain", regression_path, "the crash").out.partition("Raised the score")[2]
    assert "crash" in raised.partition("Lowered it")[0]


def test_scores_are_shown(printed):
    show_predictions([(["x", "y"], {"score": [3.14159, -12345.6]})])
    assert printed() == ["Score Text", "3.142 x", "-12,346 y"]


def test_each_batch_of_predictions_is_shown_before_the_next_is_read(printed):
    def batches():
        yield [ODD], {"label": [ODD], "probability": [0.75]}
        assert printed() == ["Label Probability Text", f"{SPELT} 75.0% {SPELT}"]
        yield ["", "two\nlines"], {"label": [None, -1], "probability": [0.4, 1.0]}

    show_predictions(batches())
    assert printed() == ["(unsure) 40.0%", r"-1 100.0% two\nlines"]


def test_multilabel_and_top_predictions(printed):
    top = [{"label": "a", "probability": 0.25}]
    show_predictions([(["x", "y"], {"labels": [["a", "b"], []], "probabilities": [[0.9, 0.6], []], "top": [top, top]})])
    assert printed() == ["Labels Top Text", "a 90.0%, b 60.0% a 25.0% x", "(none) a 25.0% y"]


def test_long_texts_are_cut_to_the_terminal(model_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    texts = ["快递" * 500, "refund " * 500, "\x00" * 30]
    show_predictions([(texts, answer_columns(dpcnn.load(model_path), texts))])
    lines = capsys.readouterr().out.splitlines()[1:]
    assert [(cell_len(line), line[-1]) for line in lines] == [(60, "…")] * 3


def test_an_explanation_reads_without_colour(printed):
    text = f"good but {ODD}"
    spans = [Span(0, 4, "good", 2.0), Span(5, 8, "but", 0.01), Span(9, len(text), ODD, -1.0)]
    show_explanation(Explanation(text, ODD, 0.9, spans))
    lines = printed()
    assert lines[:3] == [f"{SPELT} 90.0%", "", f"good but {SPELT}"]
    assert lines.index("good +2.00 0:4") < lines.index("Against it") < lines.index(f"{SPELT} -1.00 9:{len(text)}")


def test_model(train, examples, printed):
    predictor = train(examples[0], [ODD if label == "bug" else "other" for label in examples[1]]).predictor_
    show_model(predictor)
    lines, record = printed(), predictor.model.record
    assert {"Task single-label", f"Classes (2) {SPELT}, other", "maps = 8"} <= set(lines)
    assert f"Reach the pyramid {record['validation']['reaching_pyramid']:.1%} of the validation texts" in lines
    assert all(any(line.startswith(layer["name"]) for line in lines) for layer in record["layers"])
