"""Error against speed, with 1,000 labels and with all: python benchmarks/frontier.py CORPORA"""

import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import corpora
import few_labels
import numpy as np
import torch
from accuracy import ENCODER, VARIANTS
from matplotlib import pyplot
from peers import PEERS
from runs import model_path, run, teachers_pool
from speed import rate

import dpcnn
from dpcnn.config import Config
from dpcnn.tasks import SingleLabel
from dpcnn.training.runtime import Runtime
from dpcnn.training.teaching.teacher import Teacher

NAMES = ("banking77", "sst2", "trec", "ag_news:8000")
FROZEN, TUNED = "frozen MiniLM", "fine-tuned MiniLM"
FEW = {
    "dpcnn": "auto",
    "dpcnn --unlabeled": "auto+pool",
    "dpcnn --teacher": "teacher",
    "dpcnn --teacher --unlabeled": "teacher+pool",
}
ALL = {"dpcnn": "auto", "dpcnn --teacher": "teacher"}
TIMED = 2_000  # texts


def encoder_rate(texts):
    torch.set_num_threads(1)
    teacher = Teacher(ENCODER, SingleLabel([0, 1]))  # an untrained head is as fast as a trained one
    return rate(partial(teacher.answer, config=Config(), runtime=Runtime.of("cpu", 1)), texts[:200], 1)


def peer_points(training, test, answers):
    points = {}
    for title, make in PEERS.items():
        predict = make().fit(*training).predict
        points[title] = float(np.mean(np.array(predict(test)) != answers)), rate(predict, test[:TIMED], 3)
    return points


def with_few(folder, name):
    """Each classifier's test error and its texts a second, on the first sample of few_labels.py."""
    corpus, options = name.partition(":")[0], Namespace(folder=folder, encoder=ENCODER)
    test, answers = few_labels.test_rows(folder, corpus)
    frozen = few_labels.Cell("peer", corpus, 1_000, 0)
    points = peer_points(few_labels.draw(folder, frozen)[:2], test, answers)
    for title, variant in FEW.items():
        cell = few_labels.Cell(variant, corpus, 1_000, 0)
        error = few_labels.measure(cell, options)["error"]
        points[title] = error, rate(dpcnn.load(few_labels.model_path(cell, options), 1).predict, test[:TIMED])
    return points | {FROZEN: (few_labels.measure(frozen, options)["error"], encoder_rate(test))}


def with_all(folder, name):
    training, (test, answers) = corpora.read(folder, name, "train"), corpora.read(folder, name, "test")
    points = peer_points(training, test, np.array(answers))
    for title, variant in ALL.items():
        figures = run(folder, variant, name, 1, unlabeled=teachers_pool(folder, variant, name), **VARIANTS[variant])
        points[title] = figures["error"], rate(dpcnn.load(model_path(variant, name), 1).predict, test[:TIMED])
    speed = encoder_rate(test)
    frozen = few_labels.frozen_error(*training, test, np.array(answers), ENCODER)
    return points | {FROZEN: (frozen, speed), TUNED: (figures["teacher"], speed)}


def draw(axis, heading, results):
    for title in results[0]:
        error, speed = (geometric_mean(values) for values in zip(*(r[title] for r in results), strict=True))
        colour = "#1f6fc5" if title in FEW else "#666666"
        axis.scatter(speed, 100 * error, 55, colour, zorder=3)
        side, shift = ("left", 7) if title in (FROZEN, TUNED) else ("right", -7)
        rise = 7 if title == "dpcnn --unlabeled" else -3  # clear of its neighbour
        axis.annotate(title, (speed, 100 * error), (shift, rise), textcoords="offset points", ha=side, color=colour)
        print(f"{title}: {100 * error:.2f}%, {speed:,.0f} texts a second")
    axis.set(title=heading, xscale="log", xlabel="texts a second, from raw strings, on one thread")
    axis.set_ylabel("test error, %")
    axis.xaxis.set_major_formatter("{x:,.0f}")
    axis.margins(0.08)
    axis.grid(alpha=0.25)
    axis.spines[["top", "right"]].set_visible(False)


def main(folder):
    figure, axes = pyplot.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
    for axis, (heading, measure) in zip(axes, {"1,000 labels": with_few, "all labels": with_all}.items(), strict=True):
        results = [corpora.cached(f"frontier/{measure.__name__}-{n}", partial(measure, folder, n)) for n in NAMES]
        rows = [[title, *(f"{100 * r[title][0]:.1f}%, {r[title][1]:,.0f}" for r in results)] for title in results[0]]
        corpora.print_table([heading, *NAMES], rows)
        draw(axis, heading, results)
    figure.suptitle("Geometric means over banking77, SST-2, TREC and AG News", fontsize=10)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "frontier.png", dpi=100)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
