"""The exported file: python benchmarks/export.py CORPORA SECTION [NAME...]

The sections are agreement, speed, length and browser, on the named corpora or on all. Models come from accuracy.py's
cache, or are trained. `paper/trec` names one of its other variants. The browser needs what `make test` installs.
"""

import random
import re
import shutil
import sys
import tempfile
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from threading import Thread

import corpora
import numpy as np
from runs import in_a_process
from speed import model, test_texts

import dpcnn
from dpcnn.export.standalone.check import as_inputs, open_session

EXAMPLES = Path(__file__).resolve().parent.parent / "examples" / "export"
BATCH = 1_000
OFFLINE = [
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

IN_THE_PAGE = """async (texts) => {
    const ort = await import("./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs");
    const session = await ort.InferenceSession.create("model.onnx"), times = [];
    for (const text of texts) {
        const began = performance.now(), bytes = new TextEncoder().encode(text);
        await session.run({ bytes: new ort.Tensor("uint8", bytes), lengths: new ort.Tensor("int64", [bytes.length]) });
        times.push(performance.now() - began);
    }
    return times;
}"""


def exported(folder, name):
    """The paths of a model and of its export, and its test texts in a fixed random order."""
    variant, _, corpus = name.rpartition("/")
    path, texts = model(folder, corpus, variant or "auto"), test_texts(folder, corpus)
    dpcnn.export_onnx(path, path.with_suffix(".onnx"))
    return path, path.with_suffix(".onnx"), random.Random(0).sample(texts, len(texts))


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def agreement(folder, names):
    rows = []
    for name in names:
        path, graph, texts = exported(folder, name)
        predictor, outputs = dpcnn.load(path, 1), open_session(graph.read_bytes()).run(None, as_inputs(texts))
        expected = predictor.predictions(texts)
        difference = np.abs(outputs[0].reshape(expected.shape) - expected).max()
        others = (outputs[2] != predictor.task.chosen(expected)).any(1).sum() if predictor.task.classes else ""
        sizes = graph.stat().st_size, path.stat().st_size
        rows.append([name, f"{len(texts):,}", f"{difference:.1e}", others, f"{sizes[0] / 1e6:.1f}"])
        rows[-1].append(f"{sizes[0] / sizes[1]:.2f}")
    corpora.print_table(["", "texts", "largest difference", "other labels", "MB", "over the model"], rows)


def speed(folder, names):
    from peers import FastText

    rows = []
    for name in names:
        path, graph, texts = exported(folder, name)
        texts, session = (texts * 2)[:BATCH], open_session(graph.read_bytes())
        peer = FastText(epochs=1, threads=1).fit(*corpora.read(folder, name.rpartition("/")[2], "train"))
        calls = [peer.predict, dpcnn.load(path, 1).predict, lambda some, run=session.run: run(None, as_inputs(some))]
        rounds = [[cpu_seconds(partial(call, texts)) for call in calls] for _ in range(11)]  # in turn, against drift
        theirs, library, ours = (BATCH / median(seconds) for seconds in zip(*rounds, strict=True))
        single = median(cpu_seconds(partial(calls[-1], [text])) for text in texts[:200])
        rates = [f"{theirs:,.0f}", f"{library:,.0f}", f"{ours:,.0f} ({ours / theirs:.2f}x)"]
        rows.append([name, len(as_inputs(texts)["bytes"]) // BATCH, *rates, f"{1000 * single:.1f}"])
    header = ["texts a second", "bytes a text", "fastText", "library", "exported (over fastText)", "one text, ms"]
    corpora.print_table(header, rows)


def length(folder, names):
    rows = []
    for name in names:
        path, graph, texts = exported(folder, name)
        dpcnn.export_onnx(dpcnn.load(path, early_exit=False), graph)
        sizes = 10_000, 100_000, 1_000_000
        for kind, text in {"prose": " ".join(texts * 50), "one word": "ab" * max(sizes)}.items():
            rows.append([f"{name}, {kind}", *(in_a_process(_cost, graph, text[:size]) for size in sizes)])
    corpora.print_table(["one text, no exit", *(f"{size:,} characters" for size in sizes)], rows)


def _cost(graph, text):
    def megabytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3

    session, inputs = open_session(graph.read_bytes()), as_inputs([text])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, seconds = megabytes("VmRSS"), cpu_seconds(lambda: session.run(None, inputs))
    return f"{1000 * seconds:,.0f} ms, {megabytes('VmHWM') - before:,.0f} MB"


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def browser(folder, names):
    from playwright.sync_api import expect, sync_playwright

    rows = []
    with tempfile.TemporaryDirectory() as site, sync_playwright() as playwright:
        for path in EXAMPLES.iterdir():
            Path(site, path.name).symlink_to(path)
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=site))
        Thread(target=server.serve_forever, daemon=True).start()
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for name in names:
            _, graph, texts = exported(folder, name)
            shutil.copy(graph, Path(site, "model.onnx"))
            page, began = chromium.new_page(), time.perf_counter()
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            page.locator("textarea").fill(texts[0])
            expect(page.locator("li").first).to_be_visible(timeout=30_000)
            first, times = time.perf_counter() - began, page.evaluate(IN_THE_PAGE, texts[:300])
            rows.append([name, f"{first:.1f}", f"{median(times):.1f}", f"{np.percentile(times, 95):.1f}"])
            page.close()
        server.shutdown()
    corpora.print_table(["in Chromium", "first answer, s", "one text, median ms", "95th percentile"], rows)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (agreement, speed, length, browser)}
    if len(sys.argv) < 3 or sys.argv[2] not in sections:
        sys.exit(__doc__)
    sections[sys.argv[2]](sys.argv[1], sys.argv[3:] or corpora.names(sys.argv[1]))
