"""A folder of corpora: one folder each, holding train.jsonl.gz and test.jsonl.gz with `text` and `label`."""

import gzip
import json
import random
from pathlib import Path

RESULTS = Path(__file__).parent / "results"
STARS = {"very negative": 1, "negative": 2, "neutral": 3, "positive": 4, "very positive": 5}


def read(folder, name, part):
    """Texts and labels of one part.

    `name:500` stands for a fixed random sample of 500 training rows, and `name+scores` takes the labels as scores.
    """
    name, scores, _ = name.partition("+scores")
    name, _, size = name.partition(":")
    with gzip.open(Path(folder) / name / f"{part}.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    if size and part == "train":
        rows = random.Random(0).sample(rows, int(size))
    labels = [row.get("label") for row in rows]
    if scores or any(isinstance(label, float) for label in labels):
        labels = [float(STARS.get(label, label)) for label in labels]
    return [row["text"] for row in rows], labels


def names(folder):
    return sorted(path.parent.name for path in Path(folder).glob("*/train.jsonl.gz"))


def cached(key, compute):
    """The result of `compute()`, kept under benchmarks/results. Delete the file to measure again."""
    path = RESULTS / f"{key.replace(':', '-')}.json"
    if not path.exists():
        result = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
