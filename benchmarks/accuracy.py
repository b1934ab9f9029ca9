"""Test error beside the peers: python benchmarks/accuracy.py CORPORA [NAME...] [--variant pretrained|teacher|tutorial]

A name such as sst2:500 trains on a sample of that many rows. Results are cached under benchmarks/results.
"""

import argparse
import math
from statistics import geometric_mean

import corpora
from peers import PEERS, peer_errors
from runs import run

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
    arguments = parser.parse_args()
    errors, costs, ratios, gains = [], [], [], []
    for name in arguments.names or corpora.names(arguments.folder):
        peers, variant = peer_errors(arguments.folder, name), arguments.variant
        rest = variant == "teacher" and ":" in name
        ours = run(arguments.folder, variant, name, arguments.threads, rest_unlabeled=rest, **VARIANTS[variant])
        best = min(peers.values())
        ahead = (best - ours["error"]) / math.sqrt(best * (1 - best) / ours["rows"])
        if "ECE" in ours:  # single-label
            ratios.append(ours["error"] / best)
            gains.append(ours["error"] / ours.get("linear", ours["error"]))
        shares = [*map(peers.get, PEERS), *map(ours.get, ("linear", "pyramid", "error"))]
        errors.append([name, *map(percent, shares), f"{ours['error'] / best:.2f}", f"{ahead:+.1f}"])
        lost = f"{100 * (ours['error'] - ours['float32']):+.2f}" if "float32" in ours else ""
        calibration = f"{ours['ECE']:.3f}" if "ECE" in ours else ""
        sizes = f"{ours['seconds']:.0f}", f"{ours['GB']:.1f}", f"{ours['MB']:.1f}"
        costs.append([name, *sizes, percent(ours.get("reaching")), lost, calibration])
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
