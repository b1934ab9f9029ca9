"""The commands on many files, and with the columns that a model remembers."""

import csv
import gzip
import json
import sys

import pandas as pd
import pytest
from conftest import flags, make_examples

from dpcnn.cli.options import refuse_overwriting
from dpcnn.data.source import Source
from dpcnn.errors import DPCNNError

TEXTS = ["refund invoice", "parcel courier"]
LINES = "".join(json.dumps({"id": row, "text": text}) + "\n" for row, text in enumerate(TEXTS))


def labels_of(result):
    return [json.loads(line)["label"] for line in result.out.splitlines()]


@pytest.fixture
def shards(tmp_path):
    (tmp_path / "in" / "day=2").mkdir(parents=True)
    (tmp_path / "in" / "a.jsonl.gz").write_bytes(gzip.compress(LINES.encode()))
    (tmp_path / "in" / "b.json.gz").write_bytes(gzip.compress(LINES.encode()))
    pd.DataFrame({"text": TEXTS}).to_parquet(tmp_path / "in" / "day=2" / "c.parquet", compression="zstd")
    for name in ("_SUCCESS", "README.md", "dataset_info.json"):
        (tmp_path / "in" / name).write_text("{}")
    return tmp_path / "in"


def test_a_folder_of_shards_and_several_files(command, model_path, shards, tmp_path):
    (plain := tmp_path / "more.txt").write_text("crash error\n")
    result = command("predict", model_path, shards, plain)
    assert labels_of(result) == ["billing", "delivery"] * 3 + ["bug"] and "Leaving out 2" in result.err


def test_one_output_for_each_input(command, model_path, shards, tmp_path):
    (plain := tmp_path / "more.txt.gz").write_bytes(gzip.compress(b"crash error\n"))
    out = tmp_path / "out"
    assert not command("predict", model_path, shards, plain, "-o", f"{out}/").failed
    names = sorted(str(path.relative_to(out)) for path in out.rglob("*.*"))
    assert names == ["a.jsonl.gz", "b.json.gz", "day=2/c.parquet", "more.jsonl.gz"]
    assert pd.read_json(out / "b.json.gz", lines=True)["label"].tolist() == ["billing", "delivery"]
    assert pd.read_parquet(out / "day=2" / "c.parquet")["label"].tolist() == ["billing", "delivery"]


def test_resume_finishes_what_a_fault_interrupted(command, model_path, shards, tmp_path):
    whole, out = (shards / "b.json.gz").read_bytes(), tmp_path / "out"
    (shards / "b.json.gz").write_bytes(gzip.compress(LINES.encode() + b"{oops\n"))
    assert "Line 3" in command("predict", model_path, shards, "-o", f"{out}/").err
    assert [path.name for path in out.iterdir()] == ["a.jsonl.gz"]
    (out / "a.jsonl.gz").write_text("done")
    (shards / "b.json.gz").write_bytes(whole)
    assert "Skipping 1" in command("predict", model_path, shards, "-o", out, "--resume").err
    assert (out / "a.jsonl.gz").read_text() == "done" and len(list(out.rglob("*.*"))) == 3


def test_no_output_replaces_an_input_or_another_output(command, model_path, shards, tmp_path, monkeypatch):
    first = shards / "a.jsonl.gz"
    assert "also an input" in command("predict", model_path, first, "-o", shards).err
    assert "also an input" in command("predict", model_path, shards, "-o", first).err
    assert "within the input" in command("predict", model_path, shards, "-o", f"{shards}/out/").err
    assert "both be written" in command("predict", model_path, first, shards, "-o", f"{tmp_path}/out/").err
    with first.open() as redirected, pytest.raises(DPCNNError, match="also an input"):
        monkeypatch.setattr(sys, "stdin", redirected)
        refuse_overwriting(first, Source(()))


def test_a_column_for_each_class(command, model_path, tmp_path):
    (data := tmp_path / "in.csv").write_text("text\nrefund invoice\n")
    row = json.loads(command("predict", model_path, data, "--probabilities").out)
    assert list(row) == ["label", "probability", "probability_billing", "probability_bug", "probability_delivery"]
    assert row["probability_billing"] == row["probability"] and sum(list(row.values())[2:]) == pytest.approx(1)
    data.write_text("id,text\n")
    command("predict", model_path, data, "--probabilities", "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8-sig") == ",".join(["id", "text", *row]) + "\n"


def test_a_flag_makes_standard_input_a_table(command, model_path):
    result = command("predict", model_path, "--delimiter", r"\t", "--text=b", stdin=b"a\tb\ncrash\trefund invoice\n")
    assert labels_of(result) == ["billing"]


def test_a_model_remembers_its_columns(command, tmp_path):
    data, model, out = tmp_path / "tickets.csv", tmp_path / "model.dpcnn", tmp_path / "out.csv"
    subjects, teams = make_examples(150)
    with data.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [("subject", "text", "team"), *zip(subjects, ["see above"] * 150, teams, strict=True)]
        )
    command("train", data, "-o", model, "--text=subject", "--text=text", "--label=team", *flags())
    assert "subject + text" in command("info", model).out
    assert labels_of(command("predict", model, data)) == teams

    data.write_text("subject,text,team\nrefund invoice,see above,billing\nrefund invoice,see above,bug\n")
    command("predict", model, data, "-o", out)
    assert json.loads(command("evaluate", model, out, "--json").out)["accuracy"] == 0.5
    data.write_text("subject,text\nrefund invoice,see above\n")
    command("predict", model, data, "-o", out)
    assert "not the truth" in command("evaluate", model, out).err
    data.write_text("text\nsee above\n")
    assert "only 'text'" in command("predict", model, data).err


def test_a_predicted_score_is_not_the_truth(command, tmp_path):
    data, model, out = tmp_path / "scores.csv", tmp_path / "model.dpcnn", tmp_path / "out.csv"
    texts, teams = make_examples(150)
    pd.DataFrame({"text": texts, "score": [len(team) + row % 2 for row, team in enumerate(teams)]}).to_csv(data)
    command("train", data, "-o", model, "--task=regression", *flags())
    command("predict", model, data, "-o", out)
    assert json.loads(command("evaluate", model, out, "--json").out)["rmse"] > 0.2
    pd.DataFrame({"text": texts}).to_csv(data)
    command("predict", model, data, "-o", out)
    assert "not the truth" in command("evaluate", model, out).err
    assert json.loads(command("evaluate", model, out, "--json", "--label=score").out)["rmse"] < 1e-5
