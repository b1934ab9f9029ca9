"""The report and the playground in the Chromium found on PATH."""

import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

import dpcnn
from dpcnn.data.labels import encode_labels
from dpcnn.reporting.metrics import score_examples
from dpcnn.reporting.report import write_report
from dpcnn.training.corpus import InMemory

CHROMIUM = shutil.which("chromium")
MARKUP = '</script><img src=x onerror="console.error(1)">{{ 7 }}'
RENAMED = {"billing": "账单", "delivery": "delivery", "bug": MARKUP}

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(params=[1280, 375], ids=["desktop", "phone"])
def page(request, browser):
    """A page that must end with no console message, no outside request, no injected element and no sideways scroll."""
    page, problems = browser.new_page(viewport={"width": request.param, "height": 800}), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda sent: re.match("file:|data:|http://127.0.0.1:", sent.url) or problems.append(sent.url))
    yield page
    assert problems == []
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= request.param
    page.close()


@pytest.fixture(scope="module")
def odd_path(tmp_path_factory, train, examples):
    path = tmp_path_factory.mktemp("odd") / "<img src=x>.dpcnn"
    train(examples[0], [RENAMED[label] for label in examples[1]]).save(path)
    return path


@pytest.fixture(scope="module")
def address(odd_path):
    command = [sys.executable, "-m", "dpcnn", "serve", odd_path, "--port", "0", "--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()
        assert server.stdout.read() == ""  # nothing is logged, so no text is


def open_report(page, folder, model, texts, labels):
    predictor = dpcnn.load(model)
    evaluation = score_examples(predictor, InMemory(texts, encode_labels(labels)), keep_texts=True)
    write_report(folder / "report.html", predictor, evaluation, model.name, f"{MARKUP}\udcff.csv")
    page.goto((folder / "report.html").as_uri())
    return evaluation.metrics


def test_report(page, tmp_path, odd_path, examples):
    mislabelled = ["我的快递包裹物流 😀", f"parcel courier shipping {MARKUP} \x1b[0m\ud83d"]
    spelt = {mislabelled[0], rf"parcel courier shipping {MARKUP} \x1b[0m\ud83d"}
    labels = [RENAMED[label] for label in examples[1][:30]] + ["账单"] * 2
    metrics = open_report(page, tmp_path, odd_path, examples[0][:30] + mislabelled, labels)
    expect(page.locator("h1")).to_have_text("<img src=x>.dpcnn")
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


def test_report_with_77_classes(page, tmp_path, model_path, examples):
    labels = examples[1][:3] + [f"a_rather_long_name_for_the_class_number_{n}" for n in range(74)]
    open_report(page, tmp_path, model_path, examples[0][:77], labels)
    expect(page.locator("#matrix tbody tr")).to_have_count(77)
    page.uncheck("#overview")
    page.locator("#matrix button").last.click()
    expect(page.locator("dialog li")).to_have_count(1)


def test_multilabel_report(page, tmp_path, multilabel_path):
    texts = ["refund invoice", "快递 包裹 崩溃 闪退", "crash error"]
    open_report(page, tmp_path, multilabel_path, texts, [["billing", "bug"], ["delivery", "bug"], []])
    expect(page.locator("#micro_f1 b")).to_have_text("75.0%")
    expect(page.get_by_role("heading", name="Thresholds")).to_be_visible()
    page.locator("#matrix").get_by_title("bug → (none): 1").click()
    expect(page.locator("dialog h2")).to_have_text("Missed bug")
    expect(page.locator("dialog .text")).to_have_text(["refund invoice"])


def test_playground(page, address, odd_path):
    predictor = dpcnn.load(odd_path)
    page.goto(address)
    for text, label, word in [
        ("😀 the courier is late", "delivery", "courier"),
        ("我的发票退款", "账单", "款"),
        (f"crash freezes broken {MARKUP}", MARKUP, "crash"),
    ]:
        page.fill("#text", "")
        page.locator("#text").press_sequentially(text)
        expect(page.locator("#highlights")).to_have_text(text)
        expect(page.locator("#labels .given")).to_have_text(f"{label}{predictor.predict_proba([text]).max():.1%}")
        assert word in page.locator("#highlights .towards").all_inner_texts()

    page.get_by_role("button", name="delivery").click()
    expect(page.locator("#label")).to_have_text("delivery")
    assert "crash" in page.locator("#highlights .against").all_inner_texts()
    page.fill("#text", "")
    expect(page.locator("#answer")).to_be_hidden()
