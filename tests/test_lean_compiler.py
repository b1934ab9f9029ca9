"""Lean kernels give what the same loops give in Python, and compiling leaves the process as it was."""

import gc

import numba
import numpy as np
import pytest

from dpcnn.compiled import inlined, kernel, lean

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@inlined
def mixed(left, right):
    return np.maximum(3 * left - right, 0) >> 1


def shuffle(source, order, flags, target):
    for row in range(len(order)):
        whole_row = source[order[row]]
        for column in range(source.shape[1] - 1, 0, -2):
            target[row, column] += mixed(source[order[row], column], whole_row[:2][1])
        flags[row] = flags[row] != (target[row, 1] > 20)


def plus(left, right):
    return left + right


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def every_other(array):
    return array.repeat(2, 1)[:, ::2]


@pytest.mark.parametrize(
    ("arrange", "index_type"),
    [(np.copy, np.int32), (np.asfortranarray, np.uint64), (every_other, np.uint8), (unaligned, np.int64)],
)
def test_elements_are_reached_in_every_kind_of_array(arrange, index_type):
    generator = np.random.default_rng(0)
    source = arrange(generator.integers(-50, 50, (200, 6), np.int16))
    order, flags = generator.permutation(200).astype(index_type), generator.random(200) < 0.5
    ours, plain = ((flags.copy(), np.ones((200, 6), np.float32)) for _ in range(2))
    lean(shuffle)(source, order, *ours)
    shuffle(source, order, *plain)
    assert all(map(np.array_equal, ours, plain))


def test_a_step_serves_any_kernel_and_python():
    assert kernel(lambda: np.full(2, mixed(5, 1)))().tolist() == [7, 7] == [mixed(5, 1)] * 2


@pytest.mark.parametrize("collecting", [True, False])
def test_the_garbage_collector_is_left_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        assert lean(plus)(1, 1) == 2
        with pytest.raises(numba.TypingError):
            lean(plus)(1, None)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
