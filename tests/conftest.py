import io
import json
import logging
import os
import random
import sys
from types import SimpleNamespace

import pytest

# The tests state the CPU's results. And once PyTorch has trained with a GPU in sight, even on the CPU, no forked child
# can train. test_devices.py gives the GPUs back to a process of its own.
os.environ.setdefault("GPUS_FOR_TESTS", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

from dpcnn import DPCNNClassifier, DPCNNRegressor
from dpcnn.cli.main import main

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # importing dpcnn, above, does the same for ONNX Runtime

TOPICS = {
    "billing": "invoice refund charged payment card price 发票 退款 扣费",
    "delivery": "parcel courier shipping late tracking address 快递 包裹 物流",
    "bug": "crash freezes error broken screen update 崩溃 闪退 报错",
}
URGENCY = {"delivery": 1.0, "billing": 2.5, "bug": 5.0}
FILLER = "the my is a please and it today again very help why 我 的 了 请 吗 , . ?"
TINY = {"maps": 8, "vector_dim": 8, "epochs": 3, "batch_size": 16}


def make_text(generator, *topics):
    words = generator.choices(FILLER.split(), k=generator.randint(2, 9))
    for topic in topics:
        words += generator.choices(TOPICS[topic].split(), k=2)
    generator.shuffle(words)
    return " ".join(words)


def make_examples(rows, seed=0):
    generator = random.Random(seed)
    labels = [list(TOPICS)[row % 3] for row in range(rows)]
    return [make_text(generator, label) for label in labels], labels


def make_multilabel_examples(rows, seed=0):
    generator = random.Random(seed)
    labels = [sorted(generator.sample(list(TOPICS), generator.choice([0, 1, 1, 2]))) for _ in range(rows)]
    return [make_text(generator, *topics) for topics in labels], labels


def fit(texts, labels, **settings):
    return DPCNNClassifier(threads=1, settings=TINY | settings).fit(texts, labels)


@pytest.fixture(scope="session")
def train():
    return fit


@pytest.fixture(scope="session")
def examples():
    return make_examples(450)


@pytest.fixture(scope="session")
def model_path(tmp_path_factory, examples):
    path = tmp_path_factory.mktemp("models") / "topics.dpcnn"
    fit(*examples).save(path)
    return path


@pytest.fixture(scope="session")
def multilabel_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "multilabel.dpcnn"
    fit(*make_multilabel_examples(450)).save(path)
    return path


@pytest.fixture(scope="session")
def regression_path(tmp_path_factory, examples):
    path = tmp_path_factory.mktemp("models") / "urgency.dpcnn"
    DPCNNRegressor(threads=1, settings=TINY).fit(examples[0], [URGENCY[label] for label in examples[1]]).save(path)
    return path


def write_jsonl(path, texts, labels):
    rows = (json.dumps({"text": text, "label": label}) + "\n" for text, label in zip(texts, labels, strict=True))
    path.write_text("".join(rows))
    return path


def flags(**settings):
    return [f"--set={name}={value}" for name, value in (TINY | settings).items()] + ["--threads=1"]


@pytest.fixture(scope="session")
def data_path(tmp_path_factory, examples):
    return write_jsonl(tmp_path_factory.mktemp("data") / "topics.jsonl", *examples)


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `dpcnn` in this process. `err` ends with the message of a failure."""

    def run(*arguments, stdin=b""):
        log = logging.getLogger("dpcnn")
        monkeypatch.setattr(sys, "argv", ["dpcnn", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        try:
            with pytest.raises(SystemExit) as ended:
                main()
        finally:
            log.handlers, log.propagate = [], True
            log.setLevel(logging.NOTSET)
        (out, err), code = capsys.readouterr(), ended.value.code
        return SimpleNamespace(out=out, err=err + (code if isinstance(code, str) else ""), failed=bool(code))

    return run


def make_order_examples(rows, seed=0):
    """The label is which of two words comes first, four places apart: out of the linear path's reach."""
    generator, fillers = random.Random(seed), FILLER.split()[:6]
    labels = [generator.choice(["refund", "parcel"]) for _ in range(rows)]
    texts = []
    for label in labels:
        words = generator.choices(fillers, k=9)
        words[2], words[6] = label, "parcel" if label == "refund" else "refund"
        texts.append(" ".join(words))
    return texts, labels
