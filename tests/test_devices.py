"""Choosing and borrowing a GPU, on a mock of two; and training on a real one, where there is one."""

import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from conftest import flags, make_examples

from dpcnn import DPCNNError, load
from dpcnn.config import PRESETS
from dpcnn.training import devices
from dpcnn.training.runtime import Runtime


@pytest.fixture
def gpus(monkeypatch):
    state = SimpleNamespace(current=1, generators=[torch.Generator().manual_seed(seed) for seed in (10, 11)])

    @contextmanager
    def make_current(device):
        before, state.current = state.current, device.index
        yield
        state.current = before

    mocks = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "current_device": lambda: state.current,
        "device": make_current,
        "default_generators": state.generators,
        "get_rng_state": lambda device: state.generators[device.index].get_state(),
        "set_rng_state": lambda value, device: state.generators[device.index].set_state(value),
    }
    for name, mock in mocks.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    monkeypatch.setattr(devices, "_try_kernel", lambda device: None)
    return state


def test_the_default_is_the_callers_current_gpu(gpus, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "5")  # of the caller's own job
    assert [str(Runtime.of(name).device) for name in (None, "cuda", "cuda:0")] == ["cuda:1", "cuda:1", "cuda:0"]
    assert str(devices.choose_device(None, own_gpu=0)) == "cuda:0"
    for name in ("cuda:2", "cuda:x", "tpu"):
        with pytest.raises(DPCNNError, match=f"no device {name};"):
            Runtime.of(name)


def test_training_borrows_one_gpu_and_gives_it_back(gpus):
    def state():
        seeds = [generator.initial_seed() for generator in gpus.generators]
        return gpus.current, seeds, torch.are_deterministic_algorithms_enabled()

    with Runtime.of("cuda:0", 1).active(7):
        assert state() == (0, [7, 11], True)
    assert state() == (1, [10, 11], False)


def test_a_gpu_without_kernels_leads_to_the_cpu(gpus, monkeypatch, caplog):
    def fail(device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice.")

    monkeypatch.setattr(devices, "_try_kernel", fail)
    assert Runtime.of().device.type == "cpu"
    assert "no kernel image is available for execution on the device). Training on the CPU" in caplog.text
    with pytest.raises(DPCNNError, match="cannot compute on cuda:0"):
        Runtime.of("cuda:0")


@pytest.fixture(scope="module")
def with_real_gpu():
    """The environment of a process that sees the GPU, which conftest.py hides from this one."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": os.environ["GPUS_FOR_TESTS"]}
    probe = [sys.executable, "-c", "import torch; torch.ones(1, device='cuda').add(1).item()"]
    if not torch.backends.cuda.is_built() or subprocess.run(probe, env=environment, capture_output=True).returncode:
        pytest.skip("no CUDA GPU")
    return environment


@pytest.mark.parametrize("preset", PRESETS)
def test_a_real_gpu_trains_every_preset(preset, with_real_gpu, data_path, tmp_path):
    settings = {"paper": {"depth": 3, "learning_rate": 0.1}, "tutorial": {"learning_rate": 0.01}}.get(preset, {})
    train = [sys.executable, "-m", "dpcnn", "train", data_path, "-o", tmp_path / "model.dpcnn", "--device=cuda"]
    subprocess.run([*train, *flags(preset=preset, maps=16, epochs=10, **settings)], env=with_real_gpu, check=True)
    texts, labels = make_examples(150, seed=1)
    assert (load(tmp_path / "model.dpcnn").predict(texts) == labels).mean() > 0.7
