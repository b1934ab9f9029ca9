"""How good `embed`'s vectors are: python benchmarks/neighbours.py CORPORA [NAME...]"""

import sys

import corpora
from runs import model_path, run
from sklearn.neighbors import KNeighborsClassifier

import dpcnn


def main(folder, *names):
    rows = []
    for name in names or ["banking77"]:
        pyramid = run(folder, "auto", name)["pyramid"]
        predictor = dpcnn.load(model_path("auto", name))
        (texts, labels), (test, truth) = corpora.read(folder, name, "train"), corpora.read(folder, name, "test")
        accuracy = KNeighborsClassifier(5).fit(predictor.embed(texts), labels).score(predictor.embed(test), truth)
        rows.append([name, f"{100 * (1 - accuracy):.1f}", f"{100 * pyramid:.1f}"])
    corpora.print_table(["test error, %", "five nearest neighbours", "the pyramid"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
