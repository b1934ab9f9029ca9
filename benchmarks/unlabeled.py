"""`--unlabeled` offline, with a corpus's own unlabelled part: python benchmarks/unlabeled.py CORPORA NAME..."""

import sys

import corpora
from runs import run


def main(folder, *names):
    rows = []
    for name in names:
        for variant, pool in [("auto", None), ("self-trained", corpora.read(folder, name, "unlabeled")[0])]:
            figures = run(folder, variant, name, 1, unlabeled=pool)
            costs = f"{figures['seconds']:.0f}", f"{figures['GB']:.1f}", f"{figures['MB']:.1f}"
            rows.append([name, f"{len(pool or ()):,}", f"{100 * figures['error']:.2f}", *costs])
    corpora.print_table(["", "unlabelled texts", "test error, %", "CPU s", "peak GB", "model MB"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
