"""What audit, suggest and calibrate buy: python benchmarks/review.py CORPORA [audit|suggest|pool|calibrate]"""

import json
import random
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from corpora import RESULTS, cached, print_table, read
from peers import word_features
from scipy.stats import gmean

import dpcnn

FLIPPED = 0.05
START, ROUND, ROUNDS, SEEDS = 500, 250, 2, 1
POOL = 1_000_000
SPLITS = 20


def timed(work):
    began = time.process_time()
    return work(), time.process_time() - began


def fit(texts, labels, seed=0):
    return dpcnn.DPCNNClassifier(threads=1, random_state=seed).fit(texts, labels)


def trained(folder, name):
    """The default model of a corpus, and its training time."""
    path = RESULTS / "review" / f"{name.replace(':', '-')}.dpcnn"

    def train():
        texts, labels = read(folder, name, "train")
        fit(texts[::40], labels[::40])  # compiling is not to be timed
        classifier, seconds = timed(lambda: fit(texts, labels))
        path.parent.mkdir(parents=True, exist_ok=True)
        classifier.save(path)
        return seconds

    return path, cached(f"review/training/{name}", train)


def cleanlab_found(texts, codes, flipped):
    """The better of its two rankings."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    folds, features = StratifiedKFold(5, shuffle=True, random_state=0), word_features().fit_transform(texts)
    classifier = LogisticRegression(C=10, max_iter=200)
    probabilities = cross_val_predict(classifier, features.astype(np.float32), codes, cv=folds, method="predict_proba")
    scores = [
        get_label_quality_scores(codes, probabilities, method=m) for m in ("self_confidence", "normalized_margin")
    ]
    return max(found(np.argsort(quality), flipped) for quality in scores)


def found(ranking, flipped):
    return int(np.isin(ranking[: len(flipped)], flipped).sum())


def audit(folder):
    rows = []
    for name in ("banking77", "ag_news:8000", "thucnews:8000"):
        texts, labels = read(folder, name, "train")
        (classes, codes), generator = np.unique(labels, return_inverse=True), np.random.default_rng(0)
        flipped = generator.permutation(len(texts))[: int(FLIPPED * len(texts))]
        codes[flipped] = (codes[flipped] + generator.integers(1, len(classes), len(flipped))) % len(classes)
        theirs = cached(f"review/cleanlab/{name}", partial(cleanlab_found, texts, codes, flipped))
        dpcnn.audit(texts[::40], codes[::40])
        result, seconds = timed(partial(dpcnn.audit, texts, codes, threads=1))
        ours, training = found(result.rows, flipped), trained(folder, name)[1]
        fewer = 1 - (len(flipped) - ours) / (len(flipped) - theirs)
        rows.append([name, len(flipped), theirs, ours, f"{fewer:.0%}", f"{seconds:.0f} s", f"{training:.0f} s"])
    print_table(["corpus", "flipped", "cleanlab finds", "audit finds", "fewer missed", "audit", "one training"], rows)


def smallest_margins(model, texts, count):
    ranked = np.sort(model.predict_proba(texts))
    return np.argsort(ranked[:, -1] - ranked[:, -2])[:count]


def errors_after_labelling(folder, name, seed):
    """The test error of each way to choose rows. The pool is the rest of the training rows."""
    (texts, labels), (test, truth) = (
        map(partial(np.array, dtype=object), read(folder, name, p)) for p in ("train", "test")
    )
    shuffled = np.random.default_rng(seed).permutation(len(texts))

    def learn(rows):
        return fit(texts[rows], labels[rows], seed)

    first, models = learn(shuffled[:START]), {"random": learn(shuffled[: START + ROUNDS * ROUND])}
    for way, choose in {"margins": smallest_margins, "suggest": lambda *given: dpcnn.suggest(*given).rows}.items():
        rows, pool, models[way] = shuffled[:START], shuffled[START:], first
        for _ in range(ROUNDS):
            chosen = choose(models[way], texts[pool], ROUND)
            rows, pool = np.append(rows, pool[chosen]), np.delete(pool, chosen)
            models[way] = learn(rows)
    return {way: 1 - model.score(test, truth) for way, model in models.items()}


def suggest(folder):
    errors = {}
    for name in ("banking77", "ag_news", "thucnews"):
        measure = partial(errors_after_labelling, folder, name)
        runs = [cached(f"review/suggest/{name}-{seed}", partial(measure, seed)) for seed in range(SEEDS)]
        errors[name] = np.mean([list(run.values()) for run in runs], axis=0)
    means = gmean(list(errors.values()))
    rows = [[name, *(f"{error:.1%}" for error in row)] for name, row in errors.items()]
    rows.append(["below random, geometric mean", "", *(f"{1 - mean / means[0]:.1%}" for mean in means[1:])])
    print_table(["test error", "random rows", "smallest margins", "suggest"], rows)


def pool(folder):
    """A million distinct texts, each one news item's start and another's end."""
    items, generator = [text.split() for text in read(folder, "ag_news", "train")[0]], random.Random(0)
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    command = [sys.executable, "-c", f"{report}; from dpcnn.cli.main import main; main()", "suggest"]
    with tempfile.TemporaryDirectory() as scratch:
        with (path := Path(scratch, "pool.jsonl")).open("w") as file:
            for row in range(POOL):
                one, other = generator.choices(items, k=2)
                text = " ".join(one[: len(one) // 2] + other[len(other) // 2 :])
                print(json.dumps({"id": row, "text": text}), file=file)
        arguments = [trained(folder, "ag_news:8000")[0], path, "-n", "500", "-o", Path(scratch, "next.csv")]
        began, status = time.monotonic(), subprocess.check_output([*command, *arguments], text=True)
        seconds, megabytes = time.monotonic() - began, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1e3
        print(f"500 of {POOL:,} rows ({path.stat().st_size / 1e6:.0f} MB): {seconds:.0f} s, {megabytes:.0f} MB\n")


def over_splits(predictor, texts, labels, strange, precision):
    """In how many halves fresh rows reach the precision, and the mean share answered, alone and over hindsight's."""
    confidence, right = predictor.predict_proba(texts).max(1), predictor.predict(texts) == labels
    reached, answered, best = 0, [], []
    for seed in range(SPLITS):
        own, fresh = np.array_split(np.random.default_rng(seed).permutation(len(texts)), 2)
        known, strangers = own[~strange[own]], texts[own[strange[own]]]
        try:
            result = dpcnn.calibrate(
                predictor, texts[known], labels[known], precision=precision, out_of_scope=strangers
            )
        except dpcnn.DPCNNError:
            answered.append(0)
        else:
            kept = fresh[confidence[fresh] >= result.threshold]
            reached += right[kept].mean() >= precision
            answered.append(len(kept) / len(fresh))
        running = right[fresh[np.argsort(-confidence[fresh])]].cumsum() / np.arange(1, len(fresh) + 1)
        best.append(np.max(np.flatnonzero(running >= precision) + 1, initial=0) / len(fresh))
    return [f"{reached} of {SPLITS}", f"{np.mean(answered):.0%}", f"{np.mean(answered) / np.mean(best):.0%}"]


def calibrate(folder):
    cases = [(name, dpcnn.load(trained(folder, name)[0], 1)) for name in ("banking77", "ag_news:8000", "thucnews:8000")]
    texts, labels = read(folder, "banking77", "train")
    hidden = random.Random(0).sample(sorted(set(labels)), 10)
    kept = [(text, label) for text, label in zip(texts, labels, strict=True) if label not in hidden]
    cases.append(("banking77, 10 intents out of scope", fit(*zip(*kept, strict=True)).predictor_))
    rows = []
    for name, predictor in cases:
        texts, labels = (np.array(column, object) for column in read(folder, name.partition(",")[0], "test"))
        strange = np.array([label not in predictor.task.classes for label in labels])
        for precision in (0.9, 0.95, 0.98):
            rows.append([name, f"{precision:.0%}", *over_splits(predictor, texts, labels, strange, precision)])
    print_table(["corpus", "precision", "reached", "answered", "over the best in hindsight"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (audit, suggest, pool, calibrate)}
    if len(sys.argv) < 2 or not parts.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    for chosen in sys.argv[2:] or parts:
        parts[chosen](sys.argv[1])
