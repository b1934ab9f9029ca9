"""Continued training, by test error: python benchmarks/continuing.py CORPORA [halves] [classes] [transfer]"""

import random
import sys

import corpora
import numpy as np

from dpcnn import DPCNNClassifier, load


def trained(name, rows, start=None):
    """The path of a model, which is kept under benchmarks/results."""
    path = corpora.RESULTS / "continuing" / f"{name.replace(':', '-')}.dpcnn"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        DPCNNClassifier(threads=1, start_from=start).fit(*zip(*rows, strict=True)).save(path)
    return path


def shuffled(folder, name):
    rows = list(zip(*corpora.read(folder, name, "train"), strict=True))
    random.Random(0).shuffle(rows)
    return rows


def error(folder, name, path, among=None):
    texts, labels = corpora.read(folder, name, "test")
    wrong = load(path).predict(texts) != np.array(labels)
    return np.mean(wrong if among is None else wrong[np.isin(labels, among)])


def halves(folder, names=("banking77", "sst2", "ag_news:8000")):
    table = []
    for name in names:
        rows = shuffled(folder, name)
        first = trained(f"{name}-half", rows[::2])
        paths = first, trained(f"{name}-continued", rows[1::2], first), trained(name, rows)
        before, after, both = (error(folder, name, path) for path in paths)
        table.append(
            [name, f"{before:.1%}", f"{after:.1%}", f"{both:.1%}", f"{(before - after) / (before - both):.0%}"]
        )
    corpora.print_table(["", "first half", "continued on the second", "both halves", "gap closed"], table)


def classes(folder):
    rows = shuffled(folder, "banking77")
    intents = random.Random(0).sample(sorted({label for _, label in rows}), 77)
    old, new = intents[:60], intents[60:]
    first = trained("banking77-60", [row for row in rows if row[1] in old])
    paths = {"all rows at once": trained("banking77", rows)}
    for kept in (5, 0):
        more = [row for row in rows if row[1] in new]
        for intent in old:
            more += [row for row in rows if row[1] == intent][:kept]
        paths[f"continued, with {kept} rows of each old intent"] = trained(f"banking77-17-{kept}", more, first)
    table = [
        [name, *(f"{error(folder, 'banking77', path, among):.1%}" for among in (None, old, new))]
        for name, path in paths.items()
    ]
    corpora.print_table(["banking77", "all intents", "the first 60", "the other 17"], table)


def transfer(folder):
    imdb, rows = trained("imdb", shuffled(folder, "imdb")), shuffled(folder, "sst2:500")
    paths = trained("sst2:500", rows), imdb, trained("imdb-sst2:500", rows, imdb)
    scratch, unchanged, continued = (error(folder, "sst2", path) for path in paths)
    row = ["sst2:500", f"{scratch:.1%}", f"{unchanged:.1%}", f"{continued:.1%}", f"{1 - continued / scratch:.0%}"]
    corpora.print_table(["", "from scratch", "the imdb model as it is", "continued from it", "less error"], [row])


if __name__ == "__main__":
    sections = {section.__name__: section for section in (halves, classes, transfer)}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(sections):
        sys.exit(__doc__)
    for section in sys.argv[2:] or sections:
        sections[section](sys.argv[1])
