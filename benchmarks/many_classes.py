"""Very many classes: python benchmarks/many_classes.py CORPORA [job_titles] [thousands] [million] [labels]

All but the first are made-up catalogues, which show time and memory; their errors say little about real data.
"""

import resource
import string
import sys
import time

import corpora
import numpy as np
from peers import PEERS
from runs import in_a_process


def catalogue(rows, classes, labels_a_row=1):
    """Each class has four words, some of them shared with others. A text has two for each label, and four at random."""
    random = np.random.default_rng(0)
    words = np.array(
        ["".join(random.choice(list(string.ascii_lowercase), size)) for size in random.integers(3, 10, 20_000)]
    )
    own = random.integers(0, 2 * classes, (classes, 4))
    labels = np.column_stack([np.arange(rows) % classes, random.integers(0, classes, (rows, labels_a_row - 1))])
    cues = own[labels[:, :, None], random.integers(0, 4, (rows, labels_a_row, 2))].reshape(rows, -1)
    filler = (len(words) - random.zipf(1.2, (rows, 4))) % len(words)
    texts = [" ".join(words[row]) for row in random.permuted(np.hstack([cues, filler]), axis=1)]
    return texts, labels[:, 0].tolist() if labels_a_row == 1 else labels.tolist()


def measure(data, settings):
    from dpcnn import DPCNNClassifier
    from dpcnn.inference.model_file import write_model

    if isinstance(data[0], str):
        (texts, labels), test = corpora.read(*data, "train"), corpora.read(*data, "test")
    else:
        texts, labels = catalogue(data[0] + 2_000, *data[1:])
        test, texts, labels = (texts[-2_000:], labels[-2_000:]), texts[:-2_000], labels[:-2_000]
    began = time.process_time()
    classifier = DPCNNClassifier(threads=1, verbose=True, settings=settings).fit(texts, labels)
    seconds, gigabytes = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    model = classifier.predictor_.model
    figures = [f"{model.record['validation'][path]:.1%}" for path in ("linear", "pyramid", "model")]
    size = len(write_model(model).content) / 1e6
    return [f"{seconds:.0f}", f"{gigabytes:.1f}", f"{size:.1f}", *figures, f"{1 - classifier.score(*test):.1%}"]


def svms(folder):
    (texts, labels), (test, truth) = (corpora.read(folder, "job_titles", part) for part in ("train", "test"))
    for name in ("word SVM", "character SVM"):
        began = time.process_time()
        svm = PEERS[name]().fit(texts, labels)
        print(f"{name}: {time.process_time() - began:.0f} s, test error {1 - svm.score(test, truth):.1%}")


def main(folder, *names):
    cases = {
        "job_titles": ((folder, "job_titles"), {}),
        "thousands": ((90_000, 9_000), {}),
        "million": ((1_000_000, 1_000), {"epochs": 1}),
        "labels": ((6_000, 300, 2), {}),
    }
    rows = [[name, *in_a_process(measure, *cases[name])] for name in names or cases]
    header = ["", "CPU seconds", "peak GB", "MB", "validation: linear path", "pyramid", "model", "test error"]
    corpora.print_table(header, rows)
    if not names:
        svms(folder)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
