"""Few labels and a pool of unlabelled text, beside logistic regression on the same frozen encoder.

    python benchmarks/few_labels.py CORPORA --jobs 16
    python benchmarks/few_labels.py CORPORA tweets_spanish thucnews --encoder MULTILINGUAL_MODEL
    python benchmarks/few_labels.py CORPORA banking77 ag_news --rows 0 --samples 1 --variants nearest teacher+pool

A cell is one variant on one sample of a corpus, trained on one thread. Its figures are kept under results/few_labels.
`--rows 0` stands for one row a class, which holds only its name.
"""

import argparse
import random
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import corpora
import numpy as np
from readings import kept_readings, sentence_vectors
from runs import peak_gigabytes

SOURCE, POOL, TEST = 7_000, 6_000, 3_100  # rows at the most
COSTS = (1, 10, 100)
USUAL_VARIANTS = ["teacher+pool", "teacher", "auto+pool", "auto", "peer"]  # the slowest first
VARIANTS = [*USUAL_VARIANTS, "nearest", *(f"{a}+{b}" for a in ("teacher", "auto") for b in ("lopsided", "mixed"))]
OFF_SUBJECT = "yahoo_titles"


@dataclass(frozen=True)
class Cell:
    variant: str
    corpus: str
    rows: int
    sample: int


def draw(folder, cell):
    """The labelled texts, their labels, and the pool."""
    texts, labels = corpora.read(folder, cell.corpus, "train")
    rows = list(zip(texts, labels, strict=True))
    rows = random.Random(0).sample(rows, min(len(rows), SOURCE))
    random.Random(cell.sample).shuffle(rows)
    classes = sorted(set(labels))
    if cell.rows == 0:
        names = [label.replace("_", " ") for label in classes]
        labelled, rest = list(zip(names, classes, strict=True)), rows
    else:
        labelled, rest = rows[: cell.rows], rows[cell.rows :]

    kind, tested = cell.variant.partition("+")[2], set(corpora.read(folder, cell.corpus, "test")[0])
    if kind == "lopsided":  # half of the classes keep a tenth of their texts
        rest = [row for place, row in enumerate(rest) if row[1] in classes[::2] or place % 10 == 0]
    pool = [text for text, _ in rest if text not in tested][:POOL]
    if kind == "mixed":
        pool = pool[: len(pool) // 2] + corpora.read(folder, OFF_SUBJECT, "train")[0][: len(pool) // 2]
    return [text for text, _ in labelled], [label for _, label in labelled], pool if kind else None


def test_rows(folder, corpus):
    rows = list(zip(*corpora.read(folder, corpus, "test"), strict=True))
    test, answers = zip(*random.Random(0).sample(rows, min(len(rows), TEST)), strict=True)
    return list(test), np.array(answers)


def frozen_error(texts, labels, test, answers, encoder):
    """Of logistic regression, with the cost that does best on the test rows."""
    from sklearn.linear_model import LogisticRegression

    known, asked = np.split(sentence_vectors(texts + test, encoder), [len(texts)])
    return min(1 - LogisticRegression(C=cost, max_iter=300).fit(known, labels).score(asked, answers) for cost in COSTS)


def nearest_error(texts, labels, test, answers, encoder):
    """Of giving each test text the label of the nearest text."""
    known, asked = np.split(sentence_vectors(texts + test, encoder), [len(texts)])
    return float(np.mean(np.array(labels)[(asked @ known.T).argmax(1)] != answers))


def ours(cell, texts, labels, pool, test, answers, options):
    from dpcnn import DPCNNClassifier

    teacher = options.encoder if cell.variant.startswith("teacher") else None
    classifier = DPCNNClassifier(random_state=cell.sample, teacher=teacher, device="cpu", threads=1)
    with kept_readings(options.encoder) as readings:
        began = time.process_time()
        classifier.fit(texts, labels, unlabeled=pool)
        seconds = time.process_time() - began + readings.saved
    classifier.save(model_path(cell, options))
    probabilities = classifier.predict_proba(test)
    correct = classifier.classes_[probabilities.argmax(1)] == answers
    figures = {"error": float(1 - correct.mean()), "seconds": seconds, "GB": peak_gigabytes()}
    return figures | {"confidence": probabilities.max(1).round(3).tolist(), "correct": correct.astype(int).tolist()}


def key(cell, options):
    encoder = "offline" if cell.variant.startswith("auto") else Path(options.encoder).name
    return f"few_labels/{encoder}-{cell.variant}-{cell.corpus}-{cell.rows}-{cell.sample}"


def model_path(cell, options):
    return corpora.RESULTS / f"{key(cell, options)}.dpcnn"


def measure(cell, options):
    def compute():
        import torch

        torch.set_num_threads(1)
        texts, labels, pool = draw(options.folder, cell)
        test, answers = test_rows(options.folder, cell.corpus)
        if error_of := {"peer": frozen_error, "nearest": nearest_error}.get(cell.variant):
            return {"error": error_of(texts, labels, test, answers, options.encoder)}
        return ours(cell, texts, labels, pool, test, answers, options)

    (corpora.RESULTS / "few_labels").mkdir(parents=True, exist_ok=True)
    figures = corpora.cached(key(cell, options), compute)
    print(cell, f"error {figures['error']:.1%}, {figures.get('seconds', 0):.0f} s", flush=True)
    return figures


def report(results, options):
    from dpcnn.reporting.confidence import calibration_error

    def figures(variant, name, corpus=None, rows=None):
        chosen = [c for c in results if c.variant == variant and corpus in (None, c.corpus) and rows in (None, c.rows)]
        return [results[cell][name] for cell in chosen if name in results[cell]]

    columns, table = list(product(options.names, options.rows)), []
    means = {variant: geometric_mean(figures(variant, "error")) for variant in options.variants}
    for variant, mean in means.items():
        row = [variant, *(f"{100 * geometric_mean(figures(variant, 'error', *column)):.1f}" for column in columns)]
        row += [f"{mean / means[other]:.3f}" if other in means else "" for other in ("peer", "auto")]
        if seconds := figures(variant, "seconds"):
            pooled = [np.concatenate(figures(variant, name)) for name in ("confidence", "correct")]
            row += [f"{calibration_error(*pooled):.3f}", f"{geometric_mean(seconds):.0f}"]
            row += [f"{max(figures(variant, 'GB')):.1f}"]
        table.append(row)
    header = [f"{corpus}:{rows}" for corpus, rows in columns]
    corpora.print_table(["error, %", *header, "over the peer", "over auto", "pooled ECE", "CPU s", "GB"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=["ag_news", "sst2", "banking77", "trec"])
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 1_000])
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=USUAL_VARIANTS)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2", help="a name or a folder")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes, of one thread each")
    options = parser.parse_args()
    grid = product(range(options.samples), options.variants, options.names, options.rows)
    cells = [Cell(variant, corpus, rows, sample) for sample, variant, corpus, rows in grid]
    # A process for each cell, so that its peak memory is its own.
    with ProcessPoolExecutor(options.jobs, max_tasks_per_child=1) as workers:
        report(dict(zip(cells, workers.map(measure, cells, [options] * len(cells)), strict=True)), options)


if __name__ == "__main__":
    main()
