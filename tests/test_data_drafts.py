"""A write that is stopped, or fails, leaves none of the user's texts behind."""

import os
import signal
import subprocess
import sys

import pytest

WRITE = """
import os, resource, signal, sys
from dpcnn.cli.signals import stopping_cleanly
from dpcnn.data.reader import Chunk
from dpcnn.data.writer import write_rows

class Stopping:
    def __str__(self):  # called while the cell is written
        os.kill(os.getpid(), signal.SIGTERM)

def batches(last):
    for start in range(0, 6000, 2000):
        texts = [f"secret {os.urandom(20).hex()}" for _ in range(2000)]
        yield Chunk(texts, {"text": texts}), {"label": ["a"] * 1999 + [last if start == 4000 else "b"]}

if sys.argv[2] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]),) * 2)
with stopping_cleanly():
    write_rows(sys.argv[1], batches(Stopping() if sys.argv[2] == "stop" else "b"))
"""


def write(tmp_path, name, *arguments):
    (temporary := tmp_path / "tmp").mkdir()
    (tmp_path / name).write_text("old")
    command = [sys.executable, "-c", WRITE, tmp_path / name, *arguments]
    result = subprocess.run(command, env=os.environ | {"TMPDIR": str(temporary)}, capture_output=True, text=True)
    assert set(tmp_path.rglob("*")) == {temporary, tmp_path / name}
    assert (tmp_path / name).read_text() == "old"
    return result


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_sigterm(tmp_path, name):
    assert write(tmp_path, name, "stop").returncode == -signal.SIGTERM


@pytest.mark.parametrize(("name", "room"), [("out.csv", 100_000), ("out.xlsx", 100_000), ("out.xlsx", 600_000)])
def test_a_full_disk(tmp_path, name, room):
    assert "Cannot write" in write(tmp_path, name, "full", str(room)).stderr
