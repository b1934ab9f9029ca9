"""The report in a browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from scripted import classifier, numbered, regressor

import dpcnn
from dpcnn.data.labels import Scores, encode_labels
from dpcnn.reporting.metrics import score_examples
from dpcnn.reporting.report import write_report
from dpcnn.review.compare import compare_examples
from dpcnn.training.corpus import InMemory
from pages.conftest import ARABIC, MARKUP, RENAMED, assert_lines_run_their_own_way

LONG_NAMES = [f"card_payment_problem_{number}" for number in range(77)]


@pytest.fixture
def show(page, tmp_path):
    def show(predictor, texts, labels, old=None):
        """Without texts, the rows are numbered, as a scripted model needs."""
        labels = labels if isinstance(labels, Scores) else encode_labels(labels)
        examples = InMemory(texts, labels) if texts else numbered(labels)
        evaluation = score_examples(predictor, examples, keep_texts=True)
        against = old and compare_examples(predictor, old, examples, keep_texts=True).for_report("old.dpcnn")
        write_report(tmp_path / "report.html", predictor, evaluation, MARKUP, f"{MARKUP}\udcff.csv", against)
        page.goto((tmp_path / "report.html").as_uri())
        return evaluation.metrics

    return show


@pytest.fixture
def show_77_classes(show):
    """Each class has a right answer, and one that is the next class."""
    return lambda: show(classifier(np.eye(77)[[*range(77), *range(1, 77), 0]], LONG_NAMES), None, LONG_NAMES * 2)


def test_users_text_stays_text(page, show, odd_path, examples):
    mislabelled = ["我的快递包裹物流 😀", f"parcel courier shipping {MARKUP} \x1b[0m\ud83d"]
    spelt = {mislabelled[0], rf"parcel courier shipping {MARKUP} \x1b[0m\ud83d"}
    labels = [RENAMED[label] for label in examples[1][:30]] + ["账单"] * 2
    metrics = show(dpcnn.load(odd_path), examples[0][:30] + mislabelled, labels)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#accuracy b")).to_have_text(f"{metrics['accuracy']:.1%}")
    expect(page.locator("figure > svg")).to_have_count(4)

    for rows in (["10", "10", "12"], ["12", "10", "10"]):
        page.get_by_role("button", name="Rows").click()
        expect(page.locator("#classes td:last-child")).to_have_text(rows)

    page.locator("#matrix").get_by_title("账单 → delivery: 2").click()
    assert set(page.locator("dialog .text").all_inner_texts()) == spelt
    page.get_by_role("button", name="Close").click()
    expect(page.locator("dialog")).to_be_hidden()

    assert set(page.locator("#mistakes .text").all_inner_texts()) == spelt
    assert {"快", "courier"} <= set(page.locator("#mistakes li mark.towards").all_inner_texts())


def test_each_line_runs_in_its_own_direction(page, show, model_path):
    show(dpcnn.load(model_path), [ARABIC], ["billing"])
    assert_lines_run_their_own_way(page.locator("#mistakes .text"))
    page.locator("#matrix button").click()
    assert_lines_run_their_own_way(page.locator("dialog .text"))


def test_a_multilabel_mistake_shows_the_whole_answer(page, show):
    show(classifier([[0.9, 0.8, 0.1, 0.6]], "abcd", multi=0.5), None, [["a", "c"]])
    truth, answer = page.locator("#mistakes dd").nth(0), page.locator("#mistakes dd").nth(1)
    expect(page.locator("#mistakes li")).to_have_count(1)
    expect(truth.locator("div")).to_have_text(["a", "c (missed)"])
    expect(answer.locator("div")).to_have_text(["a 90.0%", "b 80.0% (wrong)", "d 60.0% (wrong)"])


@pytest.mark.parametrize(
    ("cell", "heading", "rows"),
    [
        ("a → (none): 3", "Missed a", ["1 5.0%", "2 20.0%", "0 40.0%"]),
        ("(none) → b: 2", "Wrongly given b", ["4 90.0%", "3 60.0%"]),
    ],
)
def test_a_multilabel_cell_lists_the_most_confident_first(page, show, cell, heading, rows):
    probabilities = [[0.4, 0], [0.05, 0], [0.2, 0], [0, 0.6], [0, 0.9]]
    show(classifier(probabilities, "ab", multi=0.5), None, [["a"], ["a"], ["a"], [], []])
    page.locator("#matrix").get_by_title(cell).click()
    expect(page.locator("dialog h2")).to_have_text(heading)
    expect(page.locator("dialog li")).to_have_text(rows, use_inner_text=True)


@pytest.mark.parametrize("multi", [None, 0.5])
def test_the_threshold_found_reaches_the_target(page, show, multi):
    generator = np.random.default_rng(0)
    confidence = generator.uniform(0.5, 0.9999, 3000)
    correct = generator.random(3000) < confidence
    correct[confidence.argmax()] = False
    probabilities = np.stack([confidence, np.zeros(3000)], 1)
    show(classifier(probabilities, multi=multi), None, np.where(correct, 0, 1))
    for target in (95, 80, 97.5):
        page.fill("#target", str(target))
        threshold = float(re.match(r"--min-probability ([\d.]+) gives", page.locator("#found").inner_text())[1])
        assert target <= 100 * correct[confidence >= threshold].mean() < target + 0.5
    page.fill("#target", "100")
    expect(page.locator("#found")).to_contain_text("No threshold reaches that")


def test_confused_pairs_count_both_directions(page, show):
    truth, answers = [0, 0, 1, 1, 2, 2, 2], [1, 1, 0, 0, 0, 0, 0]
    show(classifier(np.eye(3)[answers], "abc"), None, ["abc"[code] for code in truth])
    expect(page.locator("#confused li")).to_have_text(["a ↔ b → 2 ← 2 4", "c ↔ a → 3 ← 0 3"])
    page.get_by_title("Labelled b, answered a").click()
    expect(page.locator("dialog .text")).to_have_text(["2", "3"])


def test_the_matrix_is_one_tab_stop_with_arrow_keys(page, show_77_classes):
    show_77_classes()
    page.focus("#overview")
    steps = [("Tab", "0,0"), ("ArrowRight", "0,1"), ("ArrowDown", "1,1"), ("ArrowDown", "2,2"), ("ArrowLeft", "1,2")]
    for key, cell in [*steps, ("ArrowUp", "0,1")]:
        page.keyboard.press(key)
        assert page.locator(":focus").get_attribute("data-cell") == cell
    page.keyboard.press("Enter")
    expect(page.locator("dialog .text")).to_have_text(["77"])
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.locator("#confused :focus")).to_have_count(1)


@pytest.mark.parametrize(("width", "small_cells"), [(1280, True), (1280, False), (320, True)])
def test_column_names_stay_in_view(page, show_77_classes, width, small_cells):
    page.set_viewport_size({"width": width, "height": 600})
    show_77_classes()
    page.set_checked("#overview", small_cells)
    page.locator("#matrix button").last.focus()
    for last in ("#matrix button", "#matrix thead bdi", "#matrix tbody bdi"):
        expect(page.locator(last).last).to_be_in_viewport(ratio=0.9)


def test_names_are_readable_on_a_phone(phone, show_77_classes):
    show_77_classes()
    for names in ("#classes bdi", "#confused bdi", "#matrix tbody bdi", "#mistakes bdi"):
        name = phone.locator(names).first
        assert name.bounding_box()["height"] < 30, names  # one line, or two small ones
        assert name.evaluate("name => name.scrollWidth <= name.clientWidth"), names


def test_a_stored_threshold_and_classes_with_no_rows(page, show):
    show(classifier([[0.9, 0.1, 0], [0.3, 0.1, 0.6], [0, 1, 0]], "abc", threshold=0.8), None, list("aab"))
    expect(page.locator("#answered b")).to_have_text("66.7%")
    expect(page.locator("#answered_accuracy b")).to_have_text("100.0%")
    expect(page.locator("#mistakes li")).to_contain_text("Below the threshold")
    expect(page.locator("#classes bdi")).to_have_text(["a", "b"])
    expect(page.locator("#remarks")).to_contain_text("no rows of 1 of the model's classes: c")


def test_a_comparison_shows_the_texts(page, show):
    new, old = (classifier(np.eye(2)[answers], "ab") for answers in ([0, 0, 0, 1], [1, 1, 1, 1]))
    show(new, None, list("aabb"), old)
    expect(page.locator("#against .verdict")).to_contain_text("No clear difference. Accuracy +25.00 points")
    expect(page.locator("#fixed .text")).to_have_text(["0", "1"])
    expect(page.locator("#broken dd")).to_have_text(["b", "b 100.0%", "a 100.0% (wrong)"])


def test_regression(page, show):
    show(regressor([-1.5, 0, 4]), None, Scores(np.array([-1.0, 0, 2])), regressor([1, 0, 2]))
    expect(page.locator("#rmse b")).to_have_text("1.19")
    expect(page.locator("#spearman b")).to_have_text("1.000")
    expect(page.locator("#answers circle")).to_have_count(3)
    expect(page.locator("#mistakes dd")).to_have_text(["2", "4", "-1", "-1.5"])
    expect(page.locator("#fixed dd")).to_have_text(["-1", "1", "-1.5"])
