"""The caller's process, its threads and forks, and what it shares with other programs."""

import ctypes
import logging
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
import threadpoolctl
import torch
from conftest import flags
from numba.core.compiler_lock import global_compiler_lock

from dpcnn import threads
from dpcnn.training import loop, openmp, pipeline, runtime
from dpcnn.training.checkpoint import claiming

ROOT = Path(__file__).parents[1]

linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs fork, /dev/full or GNU OpenMP")


def succeeds_in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode == 0


@pytest.mark.parametrize(
    ("loaded_first", "variable", "notice"), [(False, "0", False), (True, "1", False), (True, "", True)]
)
def test_onnx_runtimes_uploader_is_off_or_the_caller_is_told(loaded_first, variable, notice, tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; seen = os.environ['ORT_DISABLE_TELEMETRY']")  # a stand-in
    script = f"import {'onnxruntime, dpcnn' if loaded_first else 'dpcnn, onnxruntime'}; print(onnxruntime.seen)"
    environment = os.environ | {
        "ORT_DISABLE_TELEMETRY": variable,
        "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT / 'src'}",
    }
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert ("usage reports" in result.stderr, result.stdout != "1\n") == (notice, notice)


def test_no_script_loads_onnx_runtime_with_its_uploader_on():
    for path in [*ROOT.glob("benchmarks/**/*.py"), *ROOT.glob("examples/**/*.py")]:
        before, *rest = re.split(r"(?m)^\s*(?:import|from) onnxruntime", path.read_text("utf-8"))
        assert not rest or re.search(r"(?m)^(import|from) dpcnn|ORT_DISABLE_TELEMETRY", before), path


def test_fit_leaves_the_process_as_it_found_it(monkeypatch, train, examples):
    def state():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        loggers = {name: logging.getLogger(name).level for name in ("", "dpcnn", "torch", "numba")}
        return dict(os.environ), torch.get_rng_state().tolist(), torch.get_num_threads(), pools, loggers

    def look_up(library, name, real=ctypes.CDLL.__getattr__):
        assert name != "mallopt"
        return real(library, name)

    train(*examples, epochs=1)  # the libraries that it loads have settings of their own
    monkeypatch.setattr(ctypes.CDLL, "__getattr__", look_up)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", None)
    with threadpoolctl.threadpool_limits(3):
        before = state()
        train(*examples, epochs=1, seed=1)
        assert state() == before


def test_fit_stays_out_of_the_callers_distributed_job(monkeypatch, train, examples):
    alone = train(*examples, epochs=1).predictor_.archive.content
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    for name, value in {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    assert train(*examples, epochs=1).predictor_.archive.content == alone


@linux
def test_a_child_forked_during_another_threads_fit_can_fit(monkeypatch, train, examples):
    step, stepping, inside_step, fitted = loop.train_step, threading.Event(), threading.Lock(), []

    def locking_step(*arguments):
        with inside_step:  # as PyTorch locks its generator
            stepping.set()
            return step(*arguments)

    expected = train(*examples, epochs=2).predictor_.archive.content
    monkeypatch.setattr(loop, "train_step", locking_step)
    other = threading.Thread(target=lambda: fitted.append(train(*examples, epochs=2)))
    other.start()
    stepping.wait()
    assert succeeds_in_child(lambda: sys.exit(train(*examples, epochs=2).predictor_.archive.content != expected))
    other.join()
    assert fitted[0].predictor_.archive.content == expected


@linux
def test_a_child_forked_while_another_thread_compiles_can_compile():
    def compile_slowly():
        with global_compiler_lock:
            compiling.set()
            threading.Event().wait(0.2)

    compiling = threading.Event()
    threading.Thread(target=compile_slowly).start()
    compiling.wait()
    assert succeeds_in_child(global_compiler_lock.acquire)


@linux
def test_a_child_can_use_threads_after_its_parent_did():
    def compute():
        with runtime.Runtime.of("cpu", 2).active(0):
            assert torch.ones(1 << 20).sum() == 1 << 20

    compute()
    assert succeeds_in_child(compute)


@linux
def test_threads_that_lack_cores_are_put_to_sleep_for_a_while(monkeypatch):
    calls, start, end = [], openmp._start_team, openmp._end_team
    started = threading.Event()
    monkeypatch.setattr(openmp, "_start_team", lambda size: (start(size), calls.append(size), started.set()))
    monkeypatch.setattr(openmp, "_end_team", lambda: (end(), calls.append("ended")))
    with openmp.sharing_cores(2):
        assert started.wait(10)  # a process that waits gets no time on any core
    assert calls == [max(len(os.sched_getaffinity(0)), 2), "ended"]


@pytest.mark.parametrize(
    ("variable", "membership", "files", "expected"),
    [
        ("", "", {}, 64),
        ("4", "", {}, 4),
        ("3,2", "", {}, 3),
        ("100", "", {}, 64),
        ("0", "", {}, 64),
        ("many", "", {}, 64),
        ("8", "0::/", {"cpu.max": "200000 100000"}, 2),
        ("", "0::/", {"cpu.max": "50000 100000"}, 1),
        ("", "0::/pod/job", {"pod/cpu.max": "250000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ("", "2:cpu,cpuacct:/docker/1\n0::/", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("", "1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_every_core_means_those_that_we_may_use(variable, membership, files, expected, monkeypatch, tmp_path):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(threads, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(threads, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert (threads.count_threads(None), threads.count_threads(5)) == (expected, 5)


@pytest.mark.parametrize("name", ["train", "tune"])
def test_a_second_run_with_one_output_is_refused_at_its_start(name, monkeypatch, command, data_path, tmp_path):
    monkeypatch.setattr(pipeline, "prepare", None)
    (tmp_path / "link.dpcnn").symlink_to(output := tmp_path / "model.dpcnn")
    with claiming(output):
        for same in (output, tmp_path / "link.dpcnn", output):
            assert "Another run is already writing" in command(name, data_path, "-o", same).err


def test_a_killed_runs_lock_is_no_obstacle(command, data_path, tmp_path):
    (tmp_path / ".model.dpcnn.lock").touch()
    assert not command("train", data_path, "-o", tmp_path / "model.dpcnn", *flags(epochs=1)).failed
    assert [path.name for path in tmp_path.iterdir()] == ["model.dpcnn"]


@linux
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("rows", [6, 450])  # too few to fill a buffer, and enough
def test_a_full_temporary_folder_is_named(rows, monkeypatch, train, examples):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "wb"))  # noqa: SIM115
    with pytest.raises(ValueError, match=f"{tempfile.gettempdir()}: No space left on device. Set TMPDIR"):
        train(*(column[:rows] for column in examples))
