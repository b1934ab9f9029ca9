"""Large data and faults: python benchmarks/scale.py CORPORA [rows] [long_text] [reading] [processes] [kills]"""

import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpora
import numpy as np
from speed import COMMAND, model, process

import dpcnn


def write(path, texts, labels):
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(json.dumps({"text": x, "label": y}) + "\n" for x, y in zip(texts, labels, strict=False))
    return path


def rows(folder, scratch):
    """One epoch of the default model, as a whole process."""
    (texts, labels), table = corpora.read(folder, "ag_news", "train"), []
    for times in (1, 10):
        data = write(
            scratch / "rows.jsonl", [f"{text} copy{n}" for n in range(times) for text in texts], labels * times
        )
        took, memory = process([*COMMAND, "train", data, "-o", scratch / "model", "--epochs=1"])
        table.append([f"{times * len(texts):,}", f"{took:.0f}", f"{memory:,.0f}"])
    corpora.print_table(["rows", "seconds", "peak MB"], table)


def long_text(folder, scratch):
    texts, table = corpora.read(folder, "ag_news", "test")[0], []
    huge = (" ".join(texts) * 10)[:10_000_000]
    data = write(scratch / "long.jsonl", [*texts[:50], huge, *texts[50:100]], [0] * 101)
    for preset, path in {"auto": model(folder, "ag_news"), "paper": model(folder, "ag_news:8000", "plain")}.items():
        took, memory = process([*COMMAND, "predict", path, data, "--no-early-exit"])
        table.append([f"`{preset}`", f"{took:.1f}", f"{memory:,.0f}"])
    corpora.print_table(["a 10 MB text among 100", "seconds", "peak MB"], table)


def reading(folder, scratch):
    """3.6 million texts of 90 words, each with a new word, from a file to the first step of `paper`."""
    words, generator = " ".join(corpora.read(folder, "imdb", "train")[0]).replace('"', "").split(), random.Random(0)
    with open(scratch / "large.csv", "w", encoding="utf-8") as file:
        file.write("label,text\n")
        for row in range(3_600_000):
            at = generator.randrange(len(words) - 89)
            file.write(f'{row % 2},"{" ".join(words[at : at + 89])} rare{row:x}"\n')
    stop = "from dpcnn.training.loop import Loop; Loop.run = lambda *_: exit(); import dpcnn.__main__"
    took, memory = process(
        [sys.executable, "-c", stop, "train", scratch / "large.csv", "-o", scratch / "model", "--preset=paper"]
    )
    print(f"3.6 million texts were ready in {took:.0f} s, with a peak of {memory:,.0f} MB.\n")


def processes(folder, scratch):
    (test, truth), table = corpora.read(folder, "thucnews", "test"), []
    data = write(scratch / "data.jsonl", *corpora.read(folder, "thucnews:20000", "train"))
    for preset, epochs in {"tutorial": 2, "auto": 4}.items():
        for count in (1, 2):
            launcher = [
                sys.executable,
                "-m",
                "torch.distributed.run",
                f"--nproc-per-node={count}",
                "--master-addr=127.0.0.1",
            ]
            options = [f"--preset={preset}", f"--epochs={epochs}", "--threads=1"]
            took, _ = process([*launcher, "-m", "dpcnn", "train", data, "-o", scratch / "model", *options])
            accuracy = np.mean(dpcnn.load(scratch / "model").predict(test) == np.array(truth))
            table.append([f"`{preset}`", count, f"{took:.0f}", f"{accuracy:.1%}"])
    corpora.print_table(["20,000 thucnews rows", "processes", "seconds, start-up included", "accuracy"], table)


def kills(folder, scratch):
    data, path = write(scratch / "data.jsonl", *corpora.read(folder, "sst2:2000", "train")), scratch / "model"
    often = "from dpcnn.training import checkpoint; checkpoint._INTERVAL = 0.3; from dpcnn.cli.main import main; main()"
    train = [sys.executable, "-c", often, "train", data, "-o", path, "--epochs=5", "--threads=1"]
    took, generator, same = process(train)[0], random.Random(0), 0
    expected = path.read_bytes()
    for _ in range(20):
        path.write_bytes(b"the old model")
        with subprocess.Popen(train, stderr=subprocess.DEVNULL) as running:
            time.sleep(generator.uniform(0.2, 1) * took)
            running.send_signal(generator.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
        assert path.read_bytes() in (b"the old model", expected)
        process([*train, "--resume"])
        same += path.read_bytes() == expected
    left = sorted(str(found.relative_to(scratch)) for found in scratch.rglob("*"))
    print(f"{same} of 20 killed runs resumed to the same bytes. Files left: {left}\n")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (rows, long_text, reading, processes, kills)}
    if len(sys.argv) < 2 or set(sys.argv[2:]) - set(sections):
        sys.exit(__doc__)
    for section in sys.argv[2:] or sections:
        with tempfile.TemporaryDirectory() as scratch:
            sections[section](sys.argv[1], Path(scratch))
