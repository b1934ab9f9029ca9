"""The paper's experiments at a size that fits two cores: python benchmarks/replication.py CORPORA [--threads N]

It prints the tables of docs/replication.md and draws its plots. Runs are cached under benchmarks/results.
"""

import argparse
import random
import time
from functools import partial
from pathlib import Path

import corpora
from runs import peak_gigabytes, run
from throughput import packed_rate

import dpcnn

DEPTHS, REGION_INPUTS = (1, 7, 15), ("bow", "sequence", "ngram")
MAPS = 100  # at the paper's 250, an epoch takes five times as long
NEWS = {"name": "ag_news:8000", "epochs": 20, "maps": MAPS}
REVIEWS = {"name": "imdb", "epochs": 8, "maps": MAPS}
IMAGES = Path(__file__).parents[1] / "docs" / "images"


def views_of(folder, corpus, threads):
    """A views file, from the training texts and any unlabelled reviews."""
    path = corpora.RESULTS / "replication" / f"{corpus}.views"

    def compute():
        texts, epochs = corpora.read(folder, corpus, "train")[0], 2
        if corpus == REVIEWS["name"]:
            texts, epochs = texts + corpora.read(folder, corpus, "unlabeled")[0], 1
        began = time.process_time()
        path.parent.mkdir(parents=True, exist_ok=True)
        dpcnn.pretrain(texts, dim=100, epochs=epochs, threads=threads).save(path)
        return {"CPU seconds": time.process_time() - began, "GB": peak_gigabytes()}

    print(f"Views of {corpus}:", corpora.cached(f"replication/views-{corpus}", compute))
    return path


def error(folder, threads, name, views=False, depth=15, region_input="bow", **settings):
    """The test error of `paper`, in percent."""
    variant = f"replication/{region_input}-depth{depth}-{'views' if views else 'plain'}"
    path = views_of(folder, name.partition(":")[0], threads) if views else None
    settings |= {"preset": "paper", "depth": depth, "region_input": region_input}
    return 100 * run(folder, variant, name, threads, path, **settings)["error"]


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
    news, reviews = partial(error, folder, threads, **NEWS), partial(error, folder, threads, **REVIEWS)
    by_depth = {depth: reviews(views=True, depth=depth) for depth in DEPTHS}
    views = {"no views": news(), "with views": news(views=True), "views alone": news(views=True, region_input="none")}
    panels = [
        ("IMDB: depth, with views", "test error, %", by_depth),
        ("AG News: tv-embeddings", "test error, %", views),
        (
            "AG News: region input, at depth 1",
            "test error, %",
            {kind: news(depth=1, region_input=kind) for kind in REGION_INPUTS},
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
