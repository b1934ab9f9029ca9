"""`dpcnn tune` beside the defaults and fastText's autotune: python benchmarks/tuning.py CORPORA SECONDS NAME..."""

import ctypes
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean

import corpora
import numpy as np
from peers import FastText
from runs import run
from scale import write
from speed import COMMAND, process

import dpcnn


def error(folder, name, classifier):
    texts, truth = corpora.read(folder, name, "test")
    return float(np.mean(np.array(classifier.predict(texts)) != np.array(truth)))


def tuned(folder, name, budget):
    with tempfile.TemporaryDirectory() as scratch:
        data, model = write(Path(scratch, "data.jsonl"), *corpora.read(folder, name, "train")), Path(scratch, "model")
        took, _ = process([*COMMAND, "tune", data, "-o", model, f"--time-budget={budget}", "--threads=1"])
        return error(folder, name, dpcnn.load(model)), took


def autotuned(folder, name, budget):
    ctypes.CDLL(None).mallopt(-6, 255)  # M_PERTURB zeroes new memory: in reused memory, autotune ended with a NaN
    return error(folder, name, FastText(autotune=budget, threads=1).fit(*corpora.read(folder, name, "train")))


def main(folder, budget, *names):
    rows = []
    for name in names:
        ours, took = corpora.cached(f"tune-{budget}/{name}", partial(tuned, folder, name, int(budget)))
        theirs = corpora.cached(f"autotune-{budget}/{name}", partial(autotuned, folder, name, int(budget)))
        rows.append([100 * run(folder, "auto", name, 1)["error"], 100 * ours, 100 * theirs, took])
    rows.append(list(map(mean, zip(*rows, strict=True))))
    cells = [[name, *(f"{value:.1f}" for value in row)] for name, row in zip([*names, "mean"], rows, strict=True)]
    corpora.print_table(["test error, %", "defaults", "`tune`", "fastText's autotune", "`tune`, seconds"], cells)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 3 else sys.exit(__doc__)
