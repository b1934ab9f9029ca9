"""Interrupted runs, full disks and damaged files."""

import errno
import random
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import flags, make_examples, write_jsonl

import dpcnn
from dpcnn.inference import archive
from dpcnn.training import checkpoint, loop


@pytest.fixture
def interrupt(monkeypatch):
    """Checkpoint at every step, and press Ctrl-C once, at the given one."""

    def arm(at):
        step, steps = loop.train_step, iter(range(10**6))

        def interrupted(*arguments):
            if next(steps) == at:
                raise KeyboardInterrupt
            return step(*arguments)

        monkeypatch.setattr(loop, "train_step", interrupted)
        monkeypatch.setattr(checkpoint.Checkpoint, "offer", lambda self, name, state: self.save(name, state()))

    return arm


@pytest.mark.parametrize(("preset", "step"), [("auto", 0), ("auto", 9), ("paper", 7), ("paper", 17), ("tutorial", 12)])
def test_a_resumed_run_gives_the_unbroken_model(preset, step, interrupt, command, data_path, tmp_path):
    arguments = ["train", data_path, "--preset", preset, "--unlabeled", data_path, *flags(batch_size=64, view_dim=4)]
    command(*arguments, "-o", whole := tmp_path / "whole.dpcnn")
    interrupt(step)
    stopped = command(*arguments, "-o", broken := tmp_path / "broken.dpcnn")
    assert stopped.failed and "--resume" in stopped.err and not broken.exists()
    assert "Resuming" in command(*arguments, "-o", broken, "--resume").err
    assert broken.read_bytes() == whole.read_bytes() and set(tmp_path.iterdir()) == {whole, broken}


def test_resume_refuses_other_data_or_settings(interrupt, command, data_path, tmp_path):
    interrupt(2)
    common = ["-o", tmp_path / "model.dpcnn", "--resume"]
    assert "nothing to resume" in command("train", data_path, *common, *flags()).err
    assert "different maps" in command("train", data_path, *common, *flags(maps=9)).err
    other = write_jsonl(tmp_path / "other.jsonl", *make_examples(450, seed=9))
    assert "different data" in command("train", other, *common, *flags()).err
    assert not command("train", data_path, *common, *flags()).failed


def test_a_full_disk_leaves_the_old_model_whole(monkeypatch, model_path, tmp_path):
    def fill_up(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (destination := tmp_path / "model.dpcnn").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(dpcnn.DPCNNError, match="No space left"):
        dpcnn.load(model_path).save(destination)
    assert destination.read_text() == "old" and list(tmp_path.iterdir()) == [destination]


def test_an_unwritable_destination_is_found_before_training(command, data_path, tmp_path):
    for destination in (tmp_path / "missing" / "model.dpcnn", tmp_path):
        assert command("train", data_path, "-o", destination).err.startswith("Error: Cannot write")


def test_a_cut_or_altered_file_is_refused_by_name(model_path, tmp_path):
    content, generator = model_path.read_bytes(), random.Random(0)
    places = [
        *range(80),
        *generator.sample(range(4000), 60),
        *generator.sample(range(len(content)), 30),
        len(content) - 1,
    ]
    for at in places:
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]):
            (path := tmp_path / "hurt.dpcnn").unlink(missing_ok=True)
            path.write_bytes(damaged)
            with pytest.raises(dpcnn.DPCNNError, match=r"hurt\.dpcnn"):
                dpcnn.load(path)


def test_a_newer_format_asks_for_an_upgrade(monkeypatch, tmp_path):
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT", archive.FORMAT + 1)
        archive.Archive.build("model", {}, {}).save(tmp_path / "new.dpcnn")
    with pytest.raises(dpcnn.DPCNNError, match=r"new\.dpcnn has format 3.*Upgrade"):
        dpcnn.load(tmp_path / "new.dpcnn")


def test_a_model_cannot_name_other_files(model_path, tmp_path):
    stored = dpcnn.load(model_path).archive
    graph = onnx.load_from_string(stored.arrays["graph"].tobytes())
    onnx.external_data_helper.set_external_data(next(t for t in graph.graph.initializer if t.raw_data), "other.bin")
    arrays = stored.arrays | {"graph": np.frombuffer(graph.SerializeToString(), np.uint8)}
    archive.Archive.build("model", stored.description, arrays).save(tmp_path / "model.dpcnn")
    with pytest.raises(dpcnn.DPCNNError, match="refers to other files"):
        dpcnn.load(tmp_path / "model.dpcnn")


def test_an_interrupt_inside_compiled_code_is_still_an_interrupt(monkeypatch, command, data_path, tmp_path):
    def wrapped(*arguments):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr(loop, "train_step", wrapped)
    assert "--resume" in command("train", data_path, "-o", tmp_path / "model.dpcnn", *flags()).err
