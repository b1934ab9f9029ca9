"""Several processes, for training and for scoring."""

import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import flags, make_examples

import dpcnn


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_two_processes_train_the_model_of_one(preset, command, data_path, tmp_path):
    # Without random masks the two runs do the same arithmetic. The last batch of 405 rows leaves a process idle.
    arguments = [
        "train",
        data_path,
        "--preset",
        preset,
        "--device=cpu",
        *flags(dropout=0, word_dropout=0, batch_size=101, precision="float32", compress="false"),
    ]
    command(*arguments, "-o", one := tmp_path / "one.dpcnn")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    subprocess.run(
        [*launcher, f"--master-port={port}", "-m", "dpcnn", *arguments, "-o", two := tmp_path / "two.dpcnn"],
        check=True,
        timeout=300,
    )
    texts = make_examples(50, seed=1)[0]
    alone, shared = (dpcnn.load(path).model for path in (one, two))
    assert np.allclose(*(model.pyramid.scores(model.tokenizer(texts)) for model in (alone, shared)), atol=2e-3)
    assert [entry["loss"] for entry in shared.record["history"]] == pytest.approx(
        [e["loss"] for e in alone.record["history"]], abs=1e-4
    )
    assert set(tmp_path.iterdir()) == {one, two}


def test_the_dask_example_scores_every_partition(model_path, tmp_path):
    texts = make_examples(60, seed=1)[0]
    (tmp_path / "in").mkdir()
    for part in range(3):
        pd.DataFrame({"id": range(part, 60, 3), "text": texts[part::3]}).to_parquet(tmp_path / "in" / f"{part}.parquet")
    example = Path(__file__).parents[1] / "examples" / "dask_scoring.py"
    subprocess.run([sys.executable, example, model_path, tmp_path / "in", tmp_path / "out"], check=True, timeout=300)
    scored, predictor = pd.read_parquet(tmp_path / "out").sort_values("id"), dpcnn.load(model_path)
    assert scored["predicted"].tolist() == predictor.predict(texts).tolist()
    assert scored["probability"].tolist() == predictor.predict_proba(texts).max(1).tolist()
