"""Compiled code is reused exactly when the sources that went into it are unchanged."""

import importlib
import os
import shutil
import sys

import numba
import pytest

from dpcnn import kernel_cache

SOURCES = {
    "__init__": "",
    "constants": "STEP = 1\n",
    "steps": "from dpcnn.compiled import inlined\nfrom toy import (\n    constants,\n)\n"
    "@inlined\ndef step(x):\n    return x + constants.STEP\n",
    "outer": "from dpcnn.compiled import kernel\nfrom toy.steps import step\n"
    "@kernel\ndef twice(x):\n    return step(step(x))\n",
    "unrelated": "",
}


def forget_package():
    for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
        del sys.modules[name]
    importlib.invalidate_caches()


def start(value=0):
    """As a new process would: the kernel's answer, and whether it had to be compiled."""
    forget_package()
    importlib.import_module("toy.unrelated")
    twice = importlib.import_module("toy.outer").twice
    return twice(value), "compiled" if twice.stats.cache_misses else "cached"


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "toy").mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    yield folder
    forget_package()


def test_an_edit_recompiles_only_what_depends_on_it(package):
    assert start() == (2, "compiled")
    (package / "unrelated.py").write_text("OTHER = 1\n")
    os.utime(package / "outer.py", (0, 0))
    assert start() == (2, "cached")
    before = (package / "constants.py").stat()
    (package / "constants.py").write_text("STEP = 5\n")
    os.utime(package / "constants.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert start() == (10, "compiled")
    assert start(0.5) == (10.5, "compiled")
    assert start() == (10, "cached")


def test_a_cache_in_a_read_only_image_is_used(package, tmp_path, monkeypatch):
    def refuse(path, content):
        raise OSError(30, "Read-only file system")

    start()
    shutil.copytree(package, tmp_path / "image" / "toy", copy_function=shutil.copy)
    shutil.rmtree(package)
    monkeypatch.syspath_prepend(tmp_path / "image")
    monkeypatch.setattr(kernel_cache, "_write", refuse)
    assert start() == (2, "cached")
    assert start(0.5) == (2.5, "compiled")


def test_the_users_folder_serves_when_the_package_cannot_be_written(package, tmp_path):
    (package / "__pycache__").touch()
    assert [start(), start()] == [(2, "compiled"), (2, "cached")]
    assert list((tmp_path / "user").rglob("*.kernel"))


def test_a_damaged_file_is_compiled_again(package):
    start()
    (path,) = package.rglob("*twice*.kernel")
    path.write_bytes(path.read_bytes()[:-100])
    assert [start(), start()] == [(2, "compiled"), (2, "cached")]
