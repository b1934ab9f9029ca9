"""The playground in a browser, before the real server."""

import random
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from servers import serving

import dpcnn
from dpcnn.inference.model_file import write_model
from dpcnn.inference.predictor import Predictor
from pages.conftest import ARABIC, MARKUP, assert_lines_run_their_own_way

WORDS = [first + second for first in ("ka", "lo", "mi", "nu") for second in ("ban", "dor", "fex")]


def with_threshold(predictor, threshold):
    return Predictor(write_model(replace(predictor.model, task=replace(predictor.task, threshold=threshold))), 1)


@pytest.fixture(scope="module")
def predictor(model_path):
    return dpcnn.load(model_path, threads=1)


@pytest.fixture(scope="module")
def address(predictor):
    with serving(predictor) as server:
        yield server.address


@pytest.fixture(scope="module")
def twelve_classes(train):
    with serving(train([f"about {word}" for word in WORDS] * 20, WORDS * 20).predictor_) as server:
        yield server.address


def test_users_text_stays_text(page, odd_path):
    predictor = dpcnn.load(odd_path, threads=1)
    with serving(predictor, odd_path.name) as server:
        page.goto(server.address)
        for text, label, word in [
            ("😀 the courier is late", "delivery", "courier"),
            ("我的发票退款", "账单", "款"),
            (f"crash freezes broken {MARKUP}", MARKUP, "crash"),
        ]:
            page.fill("#text", text[:-4])
            page.locator("#text").press_sequentially(text[-4:])
            expect(page.locator("#highlights")).to_have_text(text)
            expect(page.locator("#labels .given")).to_have_text(f"{label}{predictor.predict_proba([text]).max():.1%}")
            assert word in page.locator("#highlights .towards").all_inner_texts()
        page.get_by_role("button", name="delivery").click()
        expect(page.locator("#question")).to_have_text("Why not delivery")
        assert "crash" in page.locator("#highlights .against").all_inner_texts()
        expect(page.locator("h1")).to_have_text("<img src=x>.dpcnn")
        page.fill("#text", "")
        expect(page.locator("#answer")).to_be_hidden()


def test_any_class_can_be_chosen_and_stays_chosen(page, twelve_classes):
    page.goto(twelve_classes)
    page.fill("#text", "about kaban")
    expect(page.locator("#labels li")).to_have_count(6)
    other = min(set(WORDS) - set(page.locator("#labels bdi").all_inner_texts()))
    page.select_option("#choice", other)
    expect(page.locator("#labels [aria-pressed=true] bdi")).to_have_text(other)
    page.locator("#text").press_sequentially("!")
    expect(page.locator("#highlights")).to_contain_text("!")
    expect(page.locator("#question")).to_have_text(f"Why not {other}")
    page.select_option("#choice", "the likeliest label")
    expect(page.locator("#question")).to_have_text("Why kaban")


def test_it_recovers_by_itself_and_names_the_model_now_served(page, predictor, odd_path):
    with serving(predictor, "first.dpcnn") as server:
        page.goto(server.address)
        page.fill("#text", "crash")
        page.select_option("#choice", "billing")  # which the next model lacks
        expect(page.locator("#label")).to_have_text("billing")
    page.fill("#text", "refund invoice")
    expect(page.locator("#problem")).to_contain_text("The server does not answer.")
    with serving(dpcnn.load(odd_path, threads=1), "second.dpcnn", server.port):
        expect(page.locator("#question")).to_have_text("Why 账单")
        expect(page.locator("#problem")).to_be_hidden()
        expect(page.locator("h1")).to_have_text("second.dpcnn")
        expect(page.locator("#about")).to_contain_text("账单")


def test_a_suspended_server_gives_a_busy_mark_and_then_an_error(page, address):
    page.clock.install()
    page.goto(address)
    page.fill("#text", "refund invoice")
    expect(page.locator("#highlights")).to_have_text("refund invoice")
    held = []
    page.route("**/*", lambda route: held.append(route))
    page.fill("#text", "crash")
    expect(page.locator("#busy")).to_be_visible()
    expect(page.locator("#answer")).to_have_attribute("aria-busy", "true")
    page.clock.fast_forward(5_000)
    expect(page.locator("#problem")).to_contain_text("The server does not answer.")
    expect(page.locator("#answer")).to_be_hidden()
    for route in held:
        route.abort()


def test_a_multilabel_model_says_that_no_label_applies_or_shows_all_nine(page, train):
    generator = random.Random(0)
    labels = [generator.sample(WORDS, generator.randint(0, 10)) for _ in range(400)]
    with serving(train([" ".join(["about", *words]) for words in labels], labels).predictor_) as server:
        page.goto(server.address)
        page.fill("#text", "about")
        expect(page.locator("#verdict")).to_have_text("No label applies")
        expect(page.locator("#question")).to_contain_text("Why not")
        page.fill("#text", " ".join(["about", *WORDS[:9]]))
        expect(page.locator("#labels .given")).to_have_count(9)
        assert set(page.locator("#verdict bdi").all_inner_texts()) == set(WORDS[:9])


def test_below_a_stored_threshold_there_is_no_answer(page, predictor):
    with serving(with_threshold(predictor, 0.9)) as server:
        page.goto(server.address)
        page.fill("#text", "zzz")
        expect(page.locator("#verdict")).to_have_text("Too unsure to answer")
        expect(page.locator("#caption")).to_contain_text("threshold of 90.0%")
        expect(page.locator("#labels .given")).to_have_count(0)


def test_a_regression_model_shows_its_score(page, regression_path):
    predictor = dpcnn.load(regression_path, threads=1)
    with serving(predictor) as server:
        page.goto(server.address)
        page.fill("#text", "crash error")
        expect(page.locator("#score")).to_have_text(f"{predictor.predict(['crash error'])[0]:.4g}")
        expect(page.locator("#highlights .towards").first).to_be_visible()
        expect(page.locator("#chooser")).to_be_hidden()


def test_on_a_phone_a_tap_brings_the_explanation_into_view(phone, twelve_classes):
    phone.goto(twelve_classes)
    phone.fill("#text", "about kaban")
    expect(phone.locator("#highlights")).to_have_text("about kaban")
    expect(phone.locator("#highlights")).not_to_be_in_viewport()
    phone.locator("#labels button").nth(1).click()
    expect(phone.locator("#highlights")).to_be_in_viewport(ratio=1)


def test_each_line_runs_in_its_own_direction(page, address):
    page.goto(address)
    page.fill("#text", ARABIC)
    expect(page.locator("#answer")).to_be_visible()
    assert_lines_run_their_own_way(page.locator("#highlights"))


def test_a_text_too_long_to_explain_still_gets_its_answer(page, address, monkeypatch):
    monkeypatch.setattr("dpcnn.server.service.EXPLAIN_CHARACTERS", 5)
    page.goto(address)
    page.fill("#text", "refund invoice")
    expect(page.locator("#verdict")).to_have_text("billing")
    expect(page.locator("#highlights")).to_have_text("This text is too long to explain.")
