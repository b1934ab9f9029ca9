"""How well the top probability tells known texts from strangers: python benchmarks/rejection.py CORPORA"""

import random
import sys

import corpora
from peers import PEERS
from sklearn.metrics import roc_auc_score

from dpcnn import DPCNNClassifier


def main(folder):
    (texts, labels), (test, truth) = (corpora.read(folder, "banking77", part) for part in ("train", "test"))
    hidden = set(random.Random(0).sample(sorted(set(labels)), 10))
    training = list(zip(*((x, y) for x, y in zip(texts, labels, strict=True) if y not in hidden), strict=True))
    own, near = ([x for x, y in zip(test, truth, strict=True) if (y in hidden) == wanted] for wanted in (False, True))
    rows = []
    for name, make in (PEERS | {"dpcnn": DPCNNClassifier}).items():
        model = make().fit(*training)
        scores = model.predict_proba if name == "dpcnn" else model.decision_function
        areas = [
            roc_auc_score([1] * len(own) + [0] * len(other), scores(own + other).max(1))
            for other in (corpora.read(folder, "trec", "test")[0], near)
        ]
        rows.append([name, *(f"{area:.3f}" for area in areas)])
    corpora.print_table(["AUROC, trained on 67 of banking77's intents", "against trec", "against the other 10"], rows)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
