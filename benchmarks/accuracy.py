"""Test error beside the peers: python benchmarks/accuracy.py CORPORA [NAME...] [--variant pretrained|teacher|tutorial]

A name such as sst2:500 trains on a sample of that many rows. Results are cached under benchmarks/results.
"""

import argparse
import math
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean

import corpora
from peers import PEERS, peer_errors
from runs import in_a_process, run, teachers_pool

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
VARIANTS = {
    "auto": {},
    "pretrained": {"pretrained": ENCODER},
    "teacher": {"teacher": ENCODER},
    "tutorial": {"preset": "tutorial"},
    "paper": {"preset": "paper"},
}


def percent(share):
    return "" if share is None else f"{100 * share:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--variant", choices=VARIANTS, default="auto")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--jobs", type=int, default=1, help="corpora at a time")
    arguments = parser.parse_args()
    folder, variant = arguments.folder, arguments.variant
    names = arguments.names or [*corpora.names(folder), "amazon_stars+scores"]

    def measure(name):
        pool = teachers_pool(folder, variant, name)
        ours = run(folder, variant, name, arguments.threads, unlabeled=pool, **VARIANTS[variant])
        return ours, in_a_process(peer_errors, folder, name)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(measure, names))
    errors, costs, ratios, gains = [], [], [], []
    for name, (ours, peers) in zip(names, results, strict=True):
        best, scores = min(peers.values()), ours["task"] == "regression"
        standard_error = (best / math.sqrt(2) if scores else math.sqrt(best * (1 - best))) / math.sqrt(ours["rows"])
        if ours["task"] == "single-label":
            ratios.append(ours["error"] / best)
            gains.append(ours["error"] / ours.get("linear", ours["error"]))
        found = [*map(peers.get, PEERS), *map(ours.get, ("linear", "pyramid", "error"))]
        cells = ["" if value is None else f"{value:.3f}" if scores else percent(value) for value in found]
        errors.append([name, *cells, f"{ours['error'] / best:.2f}", f"{(best - ours['error']) / standard_error:+.1f}"])
        lost = ours["error"] - ours.get("float32", math.nan)
        calibration = f"{ours['ECE']:.3f}" if "ECE" in ours else ""
        sizes = f"{ours['seconds']:.0f}", f"{ours['GB']:.1f}", f"{ours['MB']:.1f}", percent(ours.get("reaching"))
        costs.append([name, *sizes, f"{lost:+.4f}" if scores else f"{100 * lost:+.2f}", calibration])
    header = ["test error, %", *PEERS, "linear path", "pyramid", "dpcnn", "over best peer", "standard errors ahead"]
    corpora.print_table(header, errors)
    header = [
        "",
        "training, s",
        "peak GB",
        "model MB",
        "% to pyramid",
        "error over float32, no exit",
        "calibration error",
    ]
    corpora.print_table(header, costs)
    if ratios:
        print(f"Geometric mean of the error: {geometric_mean(ratios):.3f} of the best peer's, ", end="")
        print(f"{geometric_mean(gains):.3f} of the linear path's.")


if __name__ == "__main__":
    main()
