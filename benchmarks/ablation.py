"""What each device of the default model buys: python benchmarks/ablation.py CORPORA [NAME...] [--seeds N] [--jobs N]

Each is turned off in turn. Models train on four fifths of a training file, and are scored on the rest.
"""

import argparse
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import product
from statistics import geometric_mean, mean
from unittest.mock import patch

import corpora
import numpy as np
from runs import calibration_figures, error, fit, in_a_process, targets_of
from sklearn.metrics import roc_auc_score

NAMES = [
    "dbpedia",
    "yahoo_titles:25000",
    "thucnews:25000",
    "yelp_polarity",
    "banking77",
    "amazon_stars",
    "sst2",
    "trec",
]
TRAINED_WITHOUT = {
    "refit": {"refit": False},
    "adversarial noise": {"adversarial": 0.0},
    "the sum shortcut": {"sum_shortcut": False},
    "the hidden layer": {"hidden": 0},
}
FINISHING = "dpcnn.training.finishing"
ASSEMBLED_WITHOUT = {
    "the heavy tail": {f"{FINISHING}.calibration._USUAL_TAIL": 1e-6},
    "the penalty for unknown words": {f"{FINISHING}.calibration.PENALTIES": ()},
    "pruning the pyramid": {f"{FINISHING}.compression.SMALL_ENOUGH": np.inf},
    "pruning the linear path": {"dpcnn.training.linear.compression.PRUNE_ROWS": False},
}


def measure(folder, name, seed, device):
    """Figures by device, with the whole model's under "". One training serves all devices that only finish it."""
    from dpcnn.inference.model_file import write_model

    rows = list(zip(*corpora.read(folder, name, "train"), strict=True))
    random.Random(seed).shuffle(rows)
    held, answers = zip(*rows[: len(rows) // 5], strict=True)
    texts, labels = zip(*rows[len(rows) // 5 :], strict=True)
    strangers = corpora.read(folder, "tweets_spanish" if name == "trec" else "trec", "train")[0][:1000]
    estimator, seconds, assemble_again = fit(texts, labels, 1, seed=seed, **TRAINED_WITHOUT.get(device, {}))

    def figures(model):
        tokens, targets = model.tokenizer(held), targets_of(model.task, answers)
        sureness = model.predictions(model.tokenizer([*held, *strangers])).max(1)
        return calibration_figures(model, tokens, targets) | {
            "error": error(model.task, model.logits(tokens), targets),
            "AUROC": roc_auc_score(np.arange(len(sureness)) < len(held), sureness),
            "MB": len(write_model(model).content) / 1e6,
            "seconds": seconds,
        }

    found = {device: figures(estimator.predictor_.model)}
    for other, constants in {} if device else ASSEMBLED_WITHOUT.items():
        with ExitStack() as patches:
            for target, value in constants.items():
                patches.enter_context(patch(target, value))
            found[other] = figures(assemble_again())
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    cells = list(product(arguments.names, range(arguments.seeds)))

    def result(name, seed, device):
        key = f"ablation/{name}-{seed}-{device.replace(' ', '-') or 'whole'}"
        return corpora.cached(key, lambda: in_a_process(measure, arguments.folder, name, seed, device))

    def applies(name, device):
        return device != "the hidden layer" or len(set(corpora.read(arguments.folder, name, "train")[1])) >= 10

    jobs = [(*cell, device) for cell in cells for device in ["", *TRAINED_WITHOUT] if applies(cell[0], device)]
    results = {cell: {} for cell in cells}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for job, found in zip(jobs, pool.map(lambda job: result(*job), jobs), strict=True):
            results[job[:2]] |= found
    rows = []
    for device in [*TRAINED_WITHOUT, *ASSEMBLED_WITHOUT]:
        pairs = [(found[device], found[""]) for found in results.values() if device in found]
        ratios = [geometric_mean(off[key] / on[key] for off, on in pairs) for key in ("error", "loss", "MB", "seconds")]
        changes = [mean(off[key] - on[key] for off, on in pairs) for key in ("ECE", "AUROC")]
        worse = sum(off["error"] > on["error"] for off, on in pairs)
        rows.append(
            [device, f"{worse} of {len(pairs)}", *(f"{r:.3f}" for r in ratios), *(f"{c:+.3f}" for c in changes)]
        )
    header = ["without", "runs with more errors", "error", "log loss", "size", "training time"]
    corpora.print_table([*header, "calibration error", "out-of-scope AUROC"], rows)


if __name__ == "__main__":
    main()
