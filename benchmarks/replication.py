"""The paper's experiments at a size that fits two cores: python benchmarks/replication.py CORPORA [--threads N]

It prints the tables of docs/replication.md and draws its plots. Runs are cached under benchmarks/results.
"""

import argparse
import random
import resource
import time
from pathlib import Path
from statistics import mean

import corpora
from runs import run
from throughput import packed_rate

import dpcnn

SAMPLE, DEPTHS = "ag_news:8000", (1, 3, 7, 15)
REGION_INPUTS = ("bow", "sequence", "ngram", "vectors", "mean")
VIEWS = corpora.RESULTS / "replication" / "ag_news.views"
IMAGES = Path(__file__).parents[1] / "docs" / "images"


def pretrain(folder, threads):
    def compute():
        began = time.monotonic()
        VIEWS.parent.mkdir(parents=True, exist_ok=True)
        dpcnn.pretrain(corpora.read(folder, "ag_news", "train")[0], dim=100, epochs=2, threads=threads).save(VIEWS)
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        return {"seconds": time.monotonic() - began, "GB": memory, "threads": threads}

    return corpora.cached("replication/pretraining", compute)


def error(folder, threads, views=False, seed=0, depth=15, region_input="bow"):
    """The test error of `paper` after 20 epochs on the sample, in percent."""
    variant = f"replication/{region_input}-depth{depth}-{'views' if views else 'plain'}-seed{seed}"
    settings = {"preset": "paper", "epochs": 20, "seed": seed, "depth": depth, "region_input": region_input}
    return 100 * run(folder, variant, SAMPLE, threads, VIEWS if views else None, **settings)["error"]


def order_examples(rows, seed):
    """Which of two words comes first. They lie 24 to 40 tokens apart, and at least 12 from either end."""
    generator, texts, labels = random.Random(seed), [], []
    for _ in range(rows):
        words = [f"w{generator.randrange(50)}" for _ in range(64)]
        distance = generator.randint(24, 39)
        first = generator.randint(12, 51 - distance)
        words[first], words[first + distance] = generator.sample(["alpha", "omega"], 2)
        texts.append(" ".join(words))
        labels.append(words[first])
    return texts, labels


def order_error(depth, threads):
    def compute():
        settings = {"depth": depth, "maps": 32, "optimizer": "adam", "learning_rate": 3e-3, "dropout": 0.0}
        classifier = dpcnn.DPCNNClassifier("paper", 5, threads=threads, settings=settings)
        return 100 * (1 - classifier.fit(*order_examples(6000, 0)).score(*order_examples(2000, 1)))

    return corpora.cached(f"replication/order-depth{depth}", compute)


def step_cost(folder, depth, threads):
    """Milliseconds to train on one long review."""
    return corpora.cached(
        f"replication/time-depth{depth}",
        lambda: 1000 / packed_rate(folder, "imdb", 4, threads, preset="paper", depth=depth),
    )


def plot(panels):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(2, 3, figsize=(12, 6.5), layout="constrained")
    for axis, (title, unit, values) in zip(axes.flat, panels, strict=False):
        bars = axis.bar(list(map(str, values)), list(values.values()), 0.6, color="#3b7dc4")
        axis.bar_label(bars, fmt="%.1f", padding=2)
        axis.set(title=title, ylabel=unit, ylim=(0, 1.15 * max(values.values())))
        axis.spines[["top", "right"]].set_visible(False)
    axes.flat[-1].set_visible(False)
    figure.savefig(IMAGES / "replication.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--threads", type=int)
    folder, threads = vars(parser.parse_args()).values()
    print("Pretraining:", pretrain(folder, threads), "\n")
    seeds = {views: [error(folder, threads, views, seed) for seed in range(3)] for views in (False, True)}
    corpora.print_table(
        ["views", "seed 0", "seed 1", "seed 2"], [[v, *(f"{e:.2f}" for e in s)] for v, s in seeds.items()]
    )
    views = {"no views": mean(seeds[False]), "with views": mean(seeds[True])}
    views["views alone"] = error(folder, threads, True, region_input="none")
    panels = [
        ("AG News: tv-embeddings", "test error, %", views),
        ("AG News: depth, no views", "test error, %", {d: error(folder, threads, depth=d) for d in DEPTHS}),
        (
            "AG News: region input, at depth 3",
            "test error, %",
            {r: error(folder, threads, depth=3, region_input=r) for r in REGION_INPUTS},
        ),
        ("Order of two distant words: depth", "test error, %", {d: order_error(d, threads) for d in DEPTHS}),
        (
            "IMDB: training time by depth",
            "ms a review",
            {d: step_cost(folder, d, threads) for d in (1, 3, 5, 7, 11, 15)},
        ),
    ]
    for title, unit, values in panels:
        corpora.print_table([title, *values], [[unit, *(f"{value:.2f}" for value in values.values())]])
    plot(panels)


if __name__ == "__main__":
    main()
