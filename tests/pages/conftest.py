"""Fixtures for the pages' tests, which share one Chromium."""

import re
import shutil

import pytest

MARKUP = '</script><img src=x onerror="console.error(1)">{{ 7 }}'
RENAMED = {"billing": "账单", "delivery": "delivery", "bug": MARKUP}
ARABIC = "@user مرحبا parcel courier وصلت الطلبية متأخرة\nThe \u2067وصلت\u2069 parcel is late\nوصلت الطلبية"
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-proxy-server"]
_ONLY_LOOPBACK = "--host-resolver-rules=MAP tickets.example.com 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", _ONLY_LOOPBACK, *_OFFLINE])


@pytest.fixture
def page(browser):
    """A page that must end with no script error, no outside request, no injected element and no sideways scroll."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 800}), []
    ours = re.compile(r"file:|data:|http://(127\.0\.0\.1|tickets\.example\.com):")
    page.on("console", lambda message: "Failed to load resource" in message.text or problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda sent: ours.match(sent.url) or problems.append(sent.url))
    yield page
    assert problems == []
    assert page.locator("img").count() == 0
    for width in (1280, 320):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(requestAnimationFrame)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 320, "height": 568})
    return page


@pytest.fixture(scope="package")
def odd_path(tmp_path_factory, train, examples):
    path = tmp_path_factory.mktemp("odd") / "<img src=x>.dpcnn"
    train(examples[0], [RENAMED[label] for label in examples[1]]).save(path)
    return path


def assert_lines_run_their_own_way(paragraph):
    """Of a paragraph that shows ARABIC, by where its words are drawn."""
    assert paragraph.text_content() == ARABIC
    lefts = paragraph.evaluate("""paragraph => [...paragraph.children].slice(0, 3).map(line => {
        const nodes = document.createTreeWalker(line, NodeFilter.SHOW_TEXT), range = new Range(), lefts = [];
        while (nodes.nextNode()) for (const letter of nodes.currentNode.data.matchAll(/\\p{L}/gu)) {
            range.setStart(nodes.currentNode, letter.index);
            range.setEnd(nodes.currentNode, letter.index + 1);
            lefts.push(range.getBoundingClientRect().left);
        }
        return lefts;
    })""")
    after_the_mention = lefts[0][len("user") :]
    assert [line[0] > line[-1] for line in (after_the_mention, lefts[1], lefts[2])] == [True, False, True]
