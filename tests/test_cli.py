import csv
import json
import subprocess
import sys

import pytest
from conftest import flags, make_examples, write_jsonl

import dpcnn

COMMAND = [sys.executable, "-m", "dpcnn"]


def rows_of(result):
    return [json.loads(line) for line in result.out.splitlines()]


def test_train_evaluate_and_info(command, data_path, tmp_path):
    model, test = tmp_path / "model.dpcnn", write_jsonl(tmp_path / "test.jsonl", *make_examples(60, seed=1))
    (tmp_path / "settings.toml").write_text("depth = 3\nhidden = 4\n")
    trained = command(
        "train", data_path, "-o", model, "--valid", test, "--config", tmp_path / "settings.toml", *flags(hidden=5)
    )
    assert trained.out == "" and "450 rows and validating on 60" in trained.err and "epoch 3/3" in trained.err
    scores = json.loads(command("evaluate", model, test, "--json").out)
    assert (scores["rows"], scores["accuracy"], scores["macro_f1"]) == (60, 1, 1)
    described = json.loads(command("info", model, "--json").out)
    assert (described["settings"]["depth"], described["settings"]["hidden"]) == (3, 5)
    assert [entry["epoch"] for entry in described["record"]["history"]] == [1, 2, 3]
    assert "pyramid.blocks.0.first.weight" in command("info", model).out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.dpcnn", "settings.toml", "test.jsonl"]


def test_predict_answers_every_line_with_top_and_null(command, model_path):
    rows = rows_of(
        command(
            "predict",
            model_path,
            "--top=2",
            "--min-probability=0.9",
            stdin=b"refund invoice\n\n\xe5\xbf\xab\xe9\x80\x92",
        )
    )
    assert [row["label"] for row in rows] == ["billing", None, "delivery"]
    assert rows[0]["top"][0] == {"label": "billing", "probability": rows[0]["probability"]}
    assert [len(row["top"]) for row in rows] == [2, 2, 2]


def test_predict_with_several_labels(command, multilabel_path):
    rows = rows_of(command("predict", multilabel_path, stdin=b"refund invoice crash freezes\nthe my please\n"))
    assert [sorted(row["labels"]) for row in rows] == [["billing", "bug"], []]
    assert rows[0]["probabilities"] == sorted(rows[0]["probabilities"], reverse=True)


def test_predict_keeps_the_columns_and_the_input(command, model_path, tmp_path):
    (source := tmp_path / "in.csv").write_text("id,text\n7,late parcel\n8,app crash\n")
    command("predict", model_path, source, "-o", tmp_path / "out.csv")
    with open(tmp_path / "out.csv", encoding="utf-8-sig") as file:
        assert [(row["id"], row["label"]) for row in csv.DictReader(file)] == [("7", "delivery"), ("8", "bug")]
    assert "is also an input" in command("predict", model_path, source, "-o", source).err
    assert "is also an input" in command("train", source, "-o", source).err


def test_a_slow_feeder_gets_each_answer_at_once_and_a_closed_pipe_ends_quietly(model_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "predict", model_path], bufsize=0, **pipes) as process:
        for text, label in [(b"refund\n", "billing"), (b"crash\n", "bug")]:
            process.stdin.write(text)
            assert json.loads(process.stdout.readline())["label"] == label
        process.stdout.close()
        process.stdin.write(b"nobody is listening\n")
        process.stdin.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (None, [], "data.csv"),
        ("text,label\n", [], "no labelled rows"),
        ("text,label\na,x\nb,x\n", [], "at least two classes"),
        ("text,label\na,x\nb,y\n", ["--label=topic"], "topic"),
        ("text,label\na,x\nb,y\n", ["--set=mapz=3"], "Did you mean maps?"),
        ("text,label\na,x\nb,y\n", ["--set=depth=4"], "depth must be odd"),
        ("text,label\na,x\nb,y\n", ["--epochs=0"], "epochs must be a whole number of at least 1"),
        ("text,label\na,x\nb,y\n", ["--preset=large"], "one of auto, paper, tutorial"),
        ("text,label\na,x\nb,y\n", ["--set=region_input=none"], "no input"),
        ("text,label\na,x\nb,y\n", ["--set=class_weight={z = 2}"], "the data lacks: ['z']"),
        ("text,label\na,x\nb,y\n", ["--device=tpu"], "no device"),
        ("text,label\na,x\nb,y\n", ["--config=missing.toml"], "missing.toml"),
        ("text,label\na,x\nb,y\n", ["--time-budget=0"], "positive number of seconds"),
        ("text,label\na,x\nb,y\n", ["--preset=paper", "--set=learning_rate=1e9", *flags(epochs=9)], "diverged"),
    ],
)
def test_a_mistake_gets_one_message_and_harms_no_model(content, arguments, message, command, tmp_path):
    data, model = tmp_path / "data.csv", tmp_path / "model.dpcnn"
    model.write_bytes(b"old")
    if content:
        data.write_text(content)
    result = command("train", data, "-o", model, *arguments)
    assert result.failed and result.out == "" and message in result.err.partition("Error: ")[2]
    assert model.read_bytes() == b"old" and set(tmp_path.iterdir()) <= {data, model}


def test_other_files_need_not_have_the_named_columns(command, data_path, tmp_path):
    (odd := tmp_path / "odd.csv").write_text(
        "msg,cat,note\n" + "refund,billing,x\ncrash,bug,y\nparcel,delivery,z\n" * 5
    )
    (plain := tmp_path / "plain.txt").write_text("the refund for my late parcel never came\n" * 20)
    arguments = ["--text=msg", "--label=cat", "--valid", data_path, "--unlabeled", plain, *flags(epochs=1, view_dim=4)]
    assert "validating on 450" in command("train", odd, "-o", tmp_path / "model.dpcnn", *arguments).err
    assert (tmp_path / "model.dpcnn").exists()
    assert "no name for a model" in command("train", data_path, "-o", odd).err


def test_a_missing_extra_is_named_in_one_line(data_path, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from dpcnn.cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "train", data_path, "-o", tmp_path / "m"], capture_output=True, text=True
    )
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "dpcnn[train]" in result.stderr


@pytest.mark.parametrize("preset", ["auto", "paper", "tutorial"])
def test_views_from_a_file_or_in_one_step(preset, command, data_path, tmp_path):
    views, model = tmp_path / "topics.views", tmp_path / "model.dpcnn"
    command("pretrain", data_path, "-o", views, "--dim=4", "--epochs=1")
    arguments = ["--views", views, "--unlabeled", data_path, "--preset", preset, *flags(epochs=1, view_dim=6)]
    assert not command("train", data_path, "-o", model, *arguments).failed
    widths = [table.rows.shape[1] for name, table in dpcnn.load(model).model.pyramid.tables.items() if "view" in name]
    assert widths == [4] * 4 + ([] if preset == "auto" else [6] * 4)  # `auto` self-trains instead
    assert "is a views file" in command("predict", views).err


def test_explain_points_at_the_telling_word(command, model_path):
    found = json.loads(command("explain", model_path, "The  COURIER, again", "--json").out)
    assert found["label"] == "delivery"
    assert max(found["spans"], key=lambda span: span["weight"]) | {"weight": 0} == {
        "start": 5,
        "end": 12,
        "text": "COURIER",
        "weight": 0,
    }
    assert "no label 'spam'" in command("explain", model_path, "text", "--label=spam").err


def test_demo(command):
    result = command("demo")
    assert not result.failed and "model-written" in result.err and "cancellation" in result.out
