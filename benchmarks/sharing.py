"""Training on two cores while another program holds one: python benchmarks/sharing.py CORPORA"""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import corpora

from dpcnn import DPCNNClassifier

CORPUS, EPOCHS = "ag_news:8000", 3  # its steps are large enough to be given both threads


@contextmanager
def busy_core():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as program:
        try:
            yield
        finally:
            program.kill()


def train(texts, labels, threads):
    began = time.monotonic()
    classifier = DPCNNClassifier(epochs=EPOCHS, threads=threads).fit(texts, labels)
    return time.monotonic() - began, classifier.predictor_.archive.content


def main(folder):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    texts, labels = corpora.read(folder, CORPUS, "train")
    train(texts[:300], labels[:300], 1)  # compiling is not to be timed
    (alone, _), (free, model) = train(texts, labels, 1), train(texts, labels, None)
    with busy_core():
        shared, same_model = train(texts, labels, None)
    runs = {"one thread": alone, "every core": free, "every core, one of them busy": shared}
    rows = [[name, f"{seconds:.1f}", f"{seconds / alone:.2f}"] for name, seconds in runs.items()]
    corpora.print_table([CORPUS, "seconds", "over one thread's"], rows)
    print("The busy core changed the model:", model != same_model)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
