"""`predict -o` beside the library and fastText, on one thread: python benchmarks/files.py CORPORA [rows] [shards]

Times are the CPU seconds of whole processes, start included. Models come from accuracy.py's cache, or are trained.
"""

import csv
import gzip
import json
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import corpora
import pyarrow as pa
import pyarrow.parquet as pq

import dpcnn

PREDICT = [sys.executable, "-m", "dpcnn", "predict", "--threads=1"]
ROWS = 1_000_000
SHARDS = 4

# What people write to filter a corpus. fastText takes no line breaks, and is given no tokeniser here.
FASTTEXT_LOOP = """
import gzip, json, pathlib, sys, fasttext
model, source, target = fasttext.load_model(sys.argv[1]), *map(pathlib.Path, sys.argv[2:])
for shard in sorted(source.iterdir()):
    with gzip.open(shard, "rt") as lines, gzip.open(target / shard.name, "wt", compresslevel=1) as output:
        for line in lines:
            row = json.loads(line)
            [[row["label"]]], [[probability]] = model.predict([row["text"].replace("\\n", " ")])
            output.write(json.dumps(row | {"probability": float(probability)}) + "\\n")
"""


def process(arguments):
    """The CPU seconds and peak MB of a process. A small parent starts it, since a child inherits its parent's peak."""
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stderr=subprocess.DEVNULL, check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)"
    )
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", watcher, *map(str, arguments)]).split()))


def library_seconds(model, texts):
    predictor = dpcnn.load(model, 1)
    predictor.predict_proba(texts[:100])
    began = time.process_time()
    predictor.predict_proba(texts)
    return time.process_time() - began


def write_inputs(folder, texts):
    """The texts beside an id, a date, an amount and a name, in three formats."""
    numbers = range(len(texts))
    columns = {
        "id": list(numbers),
        "created": [f"2024-{row % 12 + 1:02}-{row % 28 + 1:02}" for row in numbers],
        "amount": [row % 9973 / 4 for row in numbers],
        "customer": [f"user{row % 50_021}" for row in numbers],
        "text": texts,
    }
    paths = [Path(folder, f"rows.{suffix}") for suffix in ("csv", "jsonl", "parquet")]
    with paths[0].open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    with paths[1].open("w", encoding="utf-8") as file:
        for row in zip(*columns.values(), strict=True):
            file.write(json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) + "\n")
    pq.write_table(pa.table(columns), paths[2], use_dictionary=False)
    return paths


def time_rows(model, texts, paths):
    library = library_seconds(model, texts)
    cells = [f"{len(texts) / library:,.0f}"]
    for path in paths:
        seconds, memory = process([*PREDICT, model, path, "-o", path.with_stem("out")])
        path.with_stem("out").unlink()
        cells.append(f"{len(texts) / seconds:,.0f} ({library / seconds:.0%}, {memory:.0f} MB)")
    return cells


def rows(folder, model_of):
    table = []
    for name in ("thucnews", "banking77"):
        texts = list(islice(cycle(corpora.read(folder, name, "test")[0]), ROWS))
        with tempfile.TemporaryDirectory() as scratch:
            table.append([name, *time_rows(model_of(folder, name), texts, write_inputs(scratch, texts))])
    corpora.print_table(["rows a second", "`predict_proba`", "CSV", "JSON Lines", "Parquet"], table)


def shards(folder, model_of):
    from peers import FastText

    model, texts = model_of(folder, "imdb:6000"), corpora.read(folder, "imdb", "unlabeled")[0]
    documents = ["\n".join(texts[start : start + 4]) for start in range(0, len(texts), 4)]
    lines = [json.dumps({"id": number, "text": text}) + "\n" for number, text in enumerate(documents)]
    megabytes = sum(map(len, lines)) / 1e6
    with tempfile.TemporaryDirectory() as scratch:
        source, target, peer = Path(scratch, "in"), Path(scratch, "out"), Path(scratch, "peer.bin")
        source.mkdir()
        for shard in range(SHARDS):
            (source / f"{shard}.jsonl.gz").write_bytes(gzip.compress("".join(lines[shard::SHARDS]).encode()))
        FastText(epochs=1, threads=1).fit(*corpora.read(folder, "imdb:5000", "train")).model.save_model(str(peer))
        commands = {
            "`predict -o FOLDER/`": [*PREDICT, model, source, "-o", f"{target}/"],
            "a fastText loop": [sys.executable, "-c", FASTTEXT_LOOP, peer, source, target],
        }
        table = [["`predict_proba` alone", f"{megabytes / library_seconds(model, documents):.1f}", ""]]
        for title, arguments in commands.items():
            seconds, memory = process(arguments)
            table.append([title, f"{megabytes / seconds:.1f}", f"{memory:.0f}"])
    corpora.print_table([f"{megabytes:.0f} MB in {len(documents):,} documents", "MB/s", "peak MB"], table)


if __name__ == "__main__":
    from speed import model

    sections = {section.__name__: section for section in (rows, shards)}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(sections):
        sys.exit(__doc__)
    for section in sys.argv[2:] or sections:
        sections[section](sys.argv[1], model)
