"""The README's picture, of error against speed: python benchmarks/frontier.py CORPORA"""

import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import corpora
import numpy as np
import torch
from accuracy import ENCODER, VARIANTS
from matplotlib import pyplot
from peers import PEERS, peer_errors
from runs import model_path, run, teachers_pool
from sklearn.linear_model import LogisticRegression
from speed import rate

import dpcnn
from dpcnn.config import configure
from dpcnn.tasks import SingleLabel
from dpcnn.training.runtime import Runtime
from dpcnn.training.teaching.teacher import Teacher

NAMES = ("banking77", "sst2", "trec", "ag_news:8000")
OURS = {"dpcnn": "auto", "dpcnn --pretrained": "pretrained", "dpcnn --teacher": "teacher"}


def measure(folder, name):
    """Each classifier's test error, and its texts a second on one thread."""
    training, texts = corpora.read(folder, name, "train"), corpora.read(folder, name, "test")[0][:3000]
    points = {
        peer: (peer_errors(folder, name)[peer], rate(make().fit(*training).predict, texts, 3))
        for peer, make in PEERS.items()
    }
    for title, variant in OURS.items():
        figures = run(folder, variant, name, unlabeled=teachers_pool(folder, variant, name), **VARIANTS[variant])
        points[title] = figures["error"], rate(dpcnn.load(model_path(variant, name), 1).predict, texts)
    torch.set_num_threads(1)
    teacher = Teacher(ENCODER, SingleLabel(sorted(set(training[1]))))  # an untrained head is as fast as a trained one
    answer = partial(teacher.answer, config=configure({"precision": "float32"}), runtime=Runtime.of("cpu"))
    return points | {"the teacher (MiniLM)": (figures["teacher"], rate(answer, texts[:500], 1))}


def frozen_error(folder, name):
    """The cheaper kind of teacher: logistic regression on the encoder's frozen sentence vectors."""
    teacher = Teacher(ENCODER, SingleLabel([0, 1])).eval()
    teacher.head = torch.nn.Identity()

    def vectors(texts):
        pieces = teacher.encode(texts)
        order = np.argsort(list(map(len, pieces)))
        with torch.no_grad(), Runtime.of("cpu").autocast(configure({})):
            found = [teacher([pieces[i] for i in order[at : at + 128]]) for at in range(0, len(order), 128)]
        return torch.nn.functional.normalize(torch.cat(found)).numpy()[np.argsort(order)]

    (texts, labels), (test, truth) = corpora.read(folder, name, "train"), corpora.read(folder, name, "test")
    return 1 - LogisticRegression(C=10, max_iter=1000).fit(vectors(texts), labels).score(vectors(test), truth)


def main(folder):
    results = [corpora.cached(f"frontier/{name}", partial(measure, folder, name)) for name in NAMES]
    rows = [[title, *(f"{100 * r[title][0]:.1f}%, {r[title][1]:,.0f}" for r in results)] for title in results[0]]
    frozen = [corpora.cached(f"frozen/{name}", partial(frozen_error, folder, name)) for name in NAMES]
    rows.append(["a head on frozen MiniLM", *(f"{100 * error:.1f}%" for error in frozen)])
    corpora.print_table(["test error, texts a second", *NAMES], rows)
    figure, axis = pyplot.subplots(figsize=(8, 4.4), layout="constrained")
    for title in results[0]:
        error, speed = (geometric_mean(values) for values in zip(*(r[title] for r in results), strict=True))
        colour = "#1f6fc5" if title in OURS else "#777777"
        axis.scatter(speed, 100 * error, 70, colour, zorder=3)
        axis.annotate(title, (speed, 100 * error), (0, 8), textcoords="offset points", ha="center", color=colour)
        print(f"{title}: {100 * error:.2f}%, {speed:,.0f} texts a second")
    axis.set(xscale="log", xlabel="texts a second, from raw strings, on one thread", ylabel="test error, %")
    axis.set_title("Geometric means over banking77, SST-2, TREC and 8,000 AG News rows", fontsize=10)
    axis.xaxis.set_major_formatter("{x:,.0f}")
    axis.margins(0.12)
    axis.grid(alpha=0.25)
    axis.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "frontier.png", dpi=110)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
