import random
import re
import time
import tomllib

import pytest
from conftest import make_examples, write_jsonl

import dpcnn
from dpcnn.training import linear_tuning, pipeline
from dpcnn.training.linear_tuning import SPACE
from dpcnn.training.runtime import Runtime

FIXED = ["--set=maps=8", "--set=batch_size=128", "--set=epochs=3", "--threads=1"]
FIXED += [f"--set={name}=1.0" for name in SPACE]


@pytest.fixture
def clock(monkeypatch):
    """Each look at the clock takes a tenth of a second."""
    ticks = iter(range(10**9))
    start = time.monotonic()
    monkeypatch.setattr("dpcnn.cli.learning._STARTED", start)
    monkeypatch.setattr(time, "monotonic", lambda: start + next(ticks) / 10)
    return lambda: next(ticks) / 10


def test_the_printed_settings_give_the_saved_model(clock, command, data_path, tmp_path):
    result = command("tune", data_path, "-o", tmp_path / "tuned.dpcnn", "--time-budget=40", *FIXED)
    assert clock() < 44 and "Trial 3" in result.err and tomllib.loads(result.out)["maps"] == 8
    (tmp_path / "best.toml").write_text(result.out)
    command("train", data_path, "-o", tmp_path / "again.dpcnn", "--config", tmp_path / "best.toml", "--threads=1")
    assert (tmp_path / "again.dpcnn").read_bytes() == (tmp_path / "tuned.dpcnn").read_bytes()
    command("train", data_path, "-o", tmp_path / "default.dpcnn", *FIXED)
    default = dpcnn.load(tmp_path / "default.dpcnn").model.record["validation"]["loss"]
    assert f"Trial 1: validation loss {default:.4f}" in result.err


def test_noisy_labels_get_a_better_linear_path_that_train_repeats(monkeypatch, command, tmp_path):
    monkeypatch.setattr(linear_tuning, "_MOST_TRIALS", 8)
    assemble = pipeline.assemble

    def last_trial(*parts):
        patch.setattr(Runtime, "seconds_left", 0.0)
        return assemble(*parts)

    texts, labels = make_examples(300)
    labels[::4] = random.Random(0).choices(labels, k=75)
    data = write_jsonl(tmp_path / "noisy.jsonl", texts, labels)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "assemble", last_trial)
        result = command("tune", data, "-o", tmp_path / "tuned.dpcnn", *FIXED[:4], "--set=linear_ngrams=1.0")
    default, best = map(float, re.search(r"loss (\S+) with the defaults, and (\S+) at", result.err).groups())
    settings = tomllib.loads(result.out)
    assert best < default and settings["linear_cost"] < 1 and settings["linear_ngrams"] == 1
    (tmp_path / "best.toml").write_text(result.out)
    command("train", data, "-o", tmp_path / "again.dpcnn", "--config", tmp_path / "best.toml", "--threads=1")
    assert (tmp_path / "again.dpcnn").read_bytes() == (tmp_path / "tuned.dpcnn").read_bytes()


def test_the_study_survives_an_interruption(monkeypatch, clock, command, data_path, tmp_path):
    arguments, assemble, calls = ["tune", data_path, "-o", tmp_path / "tuned.dpcnn", *FIXED], pipeline.assemble, []

    def interrupted(*parts):
        calls.append(parts)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return assemble(*parts)

    monkeypatch.setattr(pipeline, "assemble", interrupted)
    assert command(*arguments).failed
    resumed = command(*arguments, f"--time-budget={clock() + 20}")
    assert int(re.search(r"Trial (\d+)", resumed.err)[1]) > 2
    assert [path.name for path in tmp_path.iterdir()] == ["tuned.dpcnn"]


def test_a_budget_too_small_for_one_trial_is_refused(clock, command, data_path, tmp_path):
    result = command("tune", data_path, "-o", tmp_path / "tuned.dpcnn", "--time-budget=1", *FIXED)
    assert result.failed and "budget is too small" in result.err and not list(tmp_path.iterdir())
