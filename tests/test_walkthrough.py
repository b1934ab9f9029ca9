import csv
import re
import shlex
import subprocess
from pathlib import Path

import dpcnn

ROOT = Path(__file__).parents[1]


def test_the_walkthrough_runs_as_written(command, monkeypatch, tmp_path):
    (tmp_path / "src").symlink_to(ROOT / "src")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/walkthrough.md").read_text("utf-8"), re.DOTALL)
    for line in "".join(blocks).splitlines():
        if line.startswith("dpcnn "):
            result = command(*shlex.split(line)[1:])
            assert not result.failed, result.err
        else:
            subprocess.run(line, shell=True, check=True)

    test = list(csv.DictReader(Path("test.csv").read_text("utf-8").splitlines()))
    texts, truth = [row["text"] for row in test], [row["label"] for row in test]
    second, sure = (dpcnn.load(f"{name}.dpcnn").predict(texts) for name in ("v2", "sure"))
    assert sum(second == truth) > 0.75 * len(test)
    answered = [(given, true) for given, true in zip(sure, truth, strict=True) if given is not None]
    assert len(answered) < len(test) and sum(given == true for given, true in answered) >= 0.85 * len(answered)
    assert Path("sure.onnx").stat().st_size and Path("report.html").stat().st_size
