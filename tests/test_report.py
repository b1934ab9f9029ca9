import json
import re

import pytest

import dpcnn
from dpcnn.data.labels import encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.reporting import matrix, mistakes, plots, report
from dpcnn.reporting.metrics import score_examples
from dpcnn.reporting.plots import Axis
from dpcnn.tasks import Regression, SingleLabel
from dpcnn.training.corpus import InMemory


@pytest.fixture
def page(tmp_path, model_path):
    def write(texts, labels, predictor=None, path=tmp_path / "report.html"):
        predictor = predictor or dpcnn.load(model_path)
        evaluation = score_examples(predictor, InMemory(texts, encode_labels(labels)), keep_texts=True)
        report.write_report(path, predictor, evaluation, "topics.dpcnn", "test.csv")
        return path.read_text("utf-8")

    return write


def embedded(html):
    return json.loads(re.search(r'id="examples">(.*?)</script>', html)[1])


def test_the_page_is_the_same_every_time_and_refers_to_no_other_file(page, examples):
    html = page(*examples)
    assert html == page(*examples)
    assert all(address.startswith(("#", "data:")) for address in re.findall(r'(?:href|src)="([^"]*)', html))


def test_mistakes_come_most_confident_first(page, model_path, examples):
    texts, labels = examples[0][:40], examples[1][1:41]
    predictor = dpcnn.load(model_path)
    wrong = predictor.predict_proba(texts).max(1)[predictor.predict(texts) != labels]
    shown = re.findall(r'</bdi> <span class="number">(.*?)</span>', page(texts, labels))
    assert shown == [f"{probability:.1%}" for probability in sorted(wrong, reverse=True)[:30]]


def test_what_is_left_out_is_bounded_and_stated(page, monkeypatch):
    monkeypatch.setattr(mistakes, "_EXPLAINING", 1)
    monkeypatch.setattr(matrix, "_MOST_EXAMPLES", 300)
    html = page(["refund invoice " * 300] * 750, ["billing", *(f"label {n}" for n in range(149))] * 5)
    assert "100 classes in most mistakes; 50 others are left out" in html
    assert "only the first 1 are explained" in html
    assert "up to 3 of its texts" in html
    assert {(len(cell), len(cell[0][0])) for cell in embedded(html).values()} == {(3, 301)}
    assert len(html) < 600_000


def test_one_row_and_no_mistake(page):
    assert "The model gave no wrong label." in page(["refund invoice"], ["billing"])


def test_a_model_trained_without_validation_rows_has_only_its_loss_curve(page, train, examples):
    predictor = train(examples[0][:30], examples[1][:30], validation_share=0, epochs=1).predictor_
    html = page(*examples, predictor)
    assert "Training loss" in html
    assert "Validation score" not in html


def test_an_unwritable_place_is_named(page, tmp_path):
    with pytest.raises(DPCNNError, match="Cannot write"):
        page(["refund"], ["billing"], path=tmp_path / "missing" / "report.html")


@pytest.mark.parametrize(
    "values",
    [[0, 1], [1, 1], [0, 0], [0.785, 0.998], [1.7, 9.4], [0, 30], [-3, -1], [-2, -2], [1e-4, 3e-4], [2e5, 9e6]],
)
def test_an_axis_takes_in_its_values_with_a_few_ticks(values):
    axis = Axis.around("", values)
    assert all(0 <= axis.place(value) <= 1 for value in values)
    assert 2 <= len(axis.ticks) <= 7


@pytest.mark.parametrize(("task", "figure"), [(SingleLabel(["a", "b"]), 0.75), (Regression(), 0.5)])
def test_the_validation_curve_is_in_the_task_s_own_figure(task, figure):
    curves = plots.training([{"epoch": 1, "loss": 0.7, "valid_error": 0.25}], task)
    assert curves["validation"].lines == {"Validation": [(1, figure)]}
