"""Prediction speed beside the peers: python benchmarks/speed.py CORPORA [SECTION...]

The sections are bulk, students, presets, command, first, explain and training.
All timings are of test texts, which the models have not seen. Models come from accuracy.py's cache, or are trained.
"""

import compileall
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean, mean, median

import corpora
from accuracy import VARIANTS
from peers import FastText, spaced
from runs import model_path, run, teachers_pool

import dpcnn

COMMAND = [sys.executable, "-m", "dpcnn"]


def model(folder, name, variant="auto"):
    if variant in VARIANTS:
        run(folder, variant, name, unlabeled=teachers_pool(folder, variant, name), **VARIANTS[variant])
        return model_path(variant, name)
    import replication

    replication.error(folder, None, **replication.NEWS)
    return model_path("replication/bow-depth15-plain", name)


@cache
def test_texts(folder, name):
    return corpora.read(folder, name, "test")[0]


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times)


def rate(predict, texts, repeats=5):
    predict(texts[:100])
    return len(texts) / seconds(lambda: predict(texts), repeats)


def latency(predict, texts, size=1):
    """Median microseconds for a call on `size` texts."""
    return 1e6 * median(
        seconds(partial(predict, texts[at : at + size]), 1) for at in range(0, min(len(texts), 1500), size)
    )


def bulk(folder, variant="auto", names=None):
    rates, latencies, ratios = [], [], []
    for name in names or corpora.names(folder):
        path, texts = model(folder, name, variant), test_texts(folder, name)
        one, every, whole = dpcnn.load(path, 1), dpcnn.load(path), dpcnn.load(path, 1, early_exit=False)
        peer = FastText(epochs=1).fit(*corpora.read(folder, name, "train"))  # its speed does not depend on its epochs
        count = 600_000 * len(texts) // sum(map(len, texts))  # about that many characters
        many = (texts * (count // len(texts) + 1))[:count]
        ready = spaced(many)
        calls = [(peer.predict, many), (peer.predict_spaced, ready), (one.predict, many), (whole.predict, many)]
        calls += [(one.embed, many), (every.predict, many)]
        rounds = [[rate(*call, 1) for call in calls] for _ in range(5)]  # in turn, against drift
        theirs, tokenised, ours, no_exit, embedding, both = map(median, zip(*rounds, strict=True))
        ratios.append(ours / theirs)
        cells = [f"{value:,.0f} ({value / theirs:.1f}x)" for value in (ours, no_exit, embedding)]
        rates.append([name, f"{theirs:,.0f}", f"{tokenised:,.0f}", *cells, f"{both / ours:.2f}"])
        calls = [latency(predict, many, size) for size in (1, 100) for predict in (peer.predict, every.predict)]
        loading = 1000 * seconds(partial(dpcnn.load, path))
        latencies.append([name, *(f"{value:,.0f}" for value in calls), f"{loading:.1f}"])
    header = ["texts a second", "fastText", "fastText, ready tokens", "dpcnn", "no exit", "`embed`"]
    corpora.print_table([*header, "all threads over one"], rates)
    print(
        f"Over fastText: {min(ratios):.1f} to {max(ratios):.1f}, and {geometric_mean(ratios):.2f} (geometric mean).\n"
    )
    header = ["median µs", "1 text, fastText", "dpcnn", "100 texts, fastText", "dpcnn", "load, ms"]
    corpora.print_table(header, latencies)


def students(folder):
    bulk(folder, "teacher", ["banking77", "sst2", "trec", "ag_news:8000"])


def presets(folder):
    """One epoch trains them far enough: their speed does not depend on their weights."""
    import padded
    import torch

    torch.set_num_threads(1)
    rows = []
    for preset, name, baseline in [
        ("paper", "ag_news:8000", padded.Paper),
        ("tutorial", "thucnews:8000", padded.Tutorial),
    ]:
        texts, predictors = test_texts(folder, name)[:1000], []
        for compress in (False, True):
            run(folder, variant := f"{preset}-speed-{compress}", name, preset=preset, epochs=1, compress=compress)
            predictors.append(dpcnn.load(model_path(variant, name), 1))
        network = baseline(2, len(predictors[0].classes_)).eval()
        lengths = predictors[0].model.tokenizer(texts).lengths.tolist()  # it is given its word numbers for free
        batches = [network.pad([[1] * n for n in lengths[at : at + 100]]) for at in range(0, len(texts), 100)]
        with torch.inference_mode():
            theirs = len(texts) / seconds(lambda n=network, b=batches: [n(ids) for ids in b])
        ours = [rate(predictor.predict, texts, 3) for predictor in predictors]
        rows.append([f"`{preset}`, {name}", f"{theirs:,.0f}", *(f"{r:,.0f} ({r / theirs:.1f}x)" for r in ours)])
    corpora.print_table(["texts a second", "padded PyTorch", "float32", "`compress=true`"], rows)


def process(arguments, source=None, environment=None):
    """The seconds and peak MB of a process. A small parent starts it, since a child inherits its parent's peak."""
    watcher = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)"
    )
    with open(source or "/dev/null", "rb") as stdin:
        watched = [sys.executable, "-c", watcher, *map(str, arguments)]
        output = subprocess.check_output(watched, stdin=stdin, env=os.environ | (environment or {}))
    return tuple(map(float, output.split()))


def command(folder):
    rows = [['`python -c "import torch"`', *min(process([sys.executable, "-c", "import torch"]) for _ in range(3)), ""]]
    with tempfile.TemporaryDirectory() as scratch:
        for name, count in [
            ("thucnews", 1),
            ("thucnews", 100),
            ("thucnews", 10**6),
            ("ag_news", 10**6),
            ("imdb", 10**5),
        ]:
            path, lines = model(folder, name), Path(scratch, "lines.txt")
            texts = [" ".join(text.split()) for text in test_texts(folder, name)]
            texts = (texts * -(-count // len(texts)))[:count]
            lines.write_text("\n".join(texts) + "\n", encoding="utf-8")
            took, memory = min(process([*COMMAND, "predict", path], lines) for _ in range(1 if count > 100 else 3))
            share = f"{count / took / rate(dpcnn.load(path).predict, texts, 1):.0%}" if count > 100 else ""
            rows.append([f"`predict`, {count:,} line(s) of {name}", took, memory, share])
        path, test = model(folder, "thucnews"), Path(folder, "thucnews", "test.jsonl.gz")
        for title, arguments in {
            "`predict -o out.csv`, 10,000 rows": ["predict", path, test, "-o", Path(scratch, "out.csv")],
            "`evaluate`, 10,000 rows": ["evaluate", path, test],
            "`evaluate --report`, 10,000 rows": ["evaluate", path, test, "--report", Path(scratch, "report.html")],
            "`explain`": ["explain", path, test_texts(folder, "thucnews")[0]],
            "`info`": ["info", path],
        }.items():
            rows.append([title, *process([*COMMAND, *arguments]), ""])
    cells = [[title, f"{took:.2f}", f"{memory:.0f}", share] for title, took, memory, share in rows]
    corpora.print_table(["whole process", "seconds", "peak MB", "share of the library's rate"], cells)


def first(folder):
    """A process that loads a model and predicts one text, in a fresh copy of the package, and then a second one."""
    path, texts = model(folder, "banking77"), test_texts(folder, "banking77")
    loaded = dpcnn.load(path).model
    _, reaching = loaded.route(loaded.tokenizer(texts))
    exiting = min(set(range(len(texts))) - set(reaching))
    rows = []
    for title, text in [("exits early", texts[exiting]), ("reaches the pyramid", texts[reaching[0]])]:
        runs = [first_two_starts(path, text) for _ in range(3)]
        rows.append([title, *(f"{median(times):.2f}" for times in zip(*runs, strict=True))])
    corpora.print_table(["seconds, for a text that", "nothing compiled", "cached"], rows)


def first_two_starts(path, text):
    script = "import sys, dpcnn; dpcnn.load(sys.argv[1]).predict(sys.argv[2:])"
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(dpcnn.__path__[0], Path(scratch, "dpcnn"), ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(scratch, quiet=1)  # to bytecode, as pip does
        places = dict.fromkeys(["PYTHONPATH", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], scratch)
        return [process([sys.executable, "-c", script, path, text], environment=places)[0] for _ in range(2)]


def explain(folder):
    """Faithfulness: the fall in the label's probability when a fifth of the tokens is deleted."""
    rows, generator = [], random.Random(0)
    for name, variant in [("sst2", "auto"), ("thucnews", "auto"), ("ag_news:8000", "plain")]:
        predictor, falls, times = dpcnn.load(model(folder, name, variant), 1), [], []
        for text in generator.sample(test_texts(folder, name), 300):
            began = time.perf_counter()
            why = predictor.explain(text)
            times.append(time.perf_counter() - began)
            fifth, column = max(len(why.spans) // 5, 1), predictor.model.classes.index(why.label)
            choices = sorted(why.spans, key=lambda span: -span.weight)[:fifth], generator.sample(why.spans, fifth)
            gone = [{at for span in spans for at in range(span.start, span.end)} for spans in choices]
            shorter = ["".join(" " if at in places else c for at, c in enumerate(text)) for places in gone]
            falls.append(why.probability - predictor.predict_proba(shorter)[:, column])
        best, chance = map(mean, zip(*falls, strict=True))
        title = f"`{predictor.model.recipe['preset']}`, {name}"
        rows.append([title, f"{best:.3f}", f"{chance:.3f}", f"{best / chance:.1f}", f"{1000 * median(times):.1f}"])
    corpora.print_table(["", "fall, strongest fifth", "fall, random fifth", "ratio", "median ms"], rows)


def training(folder):
    import throughput

    throughput.report(folder, None)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (bulk, students, presets, command, first, explain, training)}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(sections):
        sys.exit(__doc__)
    for section in sys.argv[2:] or sections:
        sections[section](sys.argv[1])
