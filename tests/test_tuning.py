import re
import time
import tomllib

import pytest

import dpcnn
from dpcnn.training import pipeline

FIXED = ["--set=maps=8", "--set=batch_size=128", "--set=epochs=3", "--threads=1"]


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
