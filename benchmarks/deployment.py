"""Install size and start time of each way to deploy: python benchmarks/deployment.py MODEL

Sizes are of the packages that each way needs, as installed here. A start is a fresh process up to its first answer,
with compiled code cached. It needs what `make test` installs.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.metadata import distribution
from pathlib import Path
from statistics import median
from urllib.request import Request, urlopen

from corpora import print_table
from packaging.requirements import Requirement

import dpcnn

EXAMPLES = Path(__file__).resolve().parent.parent / "examples" / "export"
TEXT = "I was charged twice"
PREDICT = f"import dpcnn; print(dpcnn.load('model.dpcnn', early_exit=False).predict([{TEXT!r}]), flush=True)"
ON_DASK = f"""
import dpcnn
from distributed import Client
with Client(n_workers=1, dashboard_address=None) as client:
    print(client.submit(dpcnn.load('model.dpcnn', 1, early_exit=False).predict, [{TEXT!r}]).result(), flush=True)
"""
HANDLE = f"from handler import handler; print(handler({{'texts': [{TEXT!r}]}}), flush=True)"


def installed_files(*wanted):
    """Of these requirements and all that they need."""
    waiting, seen, files = list(map(Requirement, wanted)), set(), set()
    while waiting:
        requirement = waiting.pop()
        if (key := (requirement.name, frozenset(requirement.extras))) in seen:
            continue
        seen.add(key)
        package = distribution(requirement.name)
        files |= {Path(package.locate_file(file)) for file in package.files}
        for needed in map(Requirement, package.requires or ()):
            if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in ["", *requirement.extras]):
                waiting.append(needed)
    return files


def first_answer(folder, command):
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        line = next((line for line in process.stdout if line.startswith(("[", "Serving"))), None)
        if not line:
            sys.exit(f"No answer from {command}")
        if address := re.search(r"http://127\.0\.0\.1:\d+", line):
            body, headers = json.dumps({"texts": [TEXT]}).encode(), {"Content-Type": "application/json"}
            urlopen(Request(f"{address[0]}/predict", body, headers)).close()
            process.terminate()
        seconds = time.perf_counter() - began
        process.communicate()
    return seconds


def report(model):
    python, web = sys.executable, EXAMPLES / "node_modules"
    ways = {
        "library": (installed_files("dpcnn"), [python, "-c", PREDICT]),
        "server": (installed_files("dpcnn[all]"), [python, "-m", "dpcnn", "serve", "model.dpcnn", "--port", "0"]),
        "Dask": (installed_files("dpcnn", "dask[dataframe,distributed]"), [python, "-c", ON_DASK]),
        "exported, Python": (installed_files("onnxruntime"), [python, "-c", HANDLE]),
        "exported, Node": (web.rglob("*"), ["node", "classify.mjs", "model.onnx", TEXT]),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in ("handler.py", "classify.mjs"):
            shutil.copy(EXAMPLES / name, folder)
        Path(folder, "node_modules").symlink_to(web)
        dpcnn.export_onnx(shutil.copy(model, Path(folder, "model.dpcnn")), Path(folder, "model.onnx"))
        for way, (files, command) in ways.items():
            megabytes = sum(file.stat().st_size for file in files if file.is_file()) / 1e6
            rows.append([way, f"{megabytes:,.0f}", f"{median(first_answer(folder, command) for _ in range(3)):.2f}"])
    print_table(["", "install, MB", "first answer, s"], rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    report(sys.argv[1])
