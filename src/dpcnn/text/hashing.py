"""64-bit keys for words and n-grams, and the table that finds a key's row.

Model files store these keys, so the arithmetic here is part of the file format.
"""

import numpy as np

from dpcnn.compiled import AHEAD, inlined, lean, prefetch

WORD, SUBWORD, CONTINUATION = (
    np.uint64(0x243F6A8885A308D3),
    np.uint64(0x13198A2E03707344),
    np.uint64(0xA4093822299F31D0),
)
ODD = np.uint64(0x9E3779B97F4A7C15)
HALF = np.uint64(32)
_ROW = np.uint64((1 << 28) - 1)
_ONE = np.uint64(1)


@inlined
def extend(key: np.uint64, part: np.uint64) -> np.uint64:
    """The key of a sequence one longer: a word plus a letter, or an n-gram plus a word's key."""
    mixed = (key + np.uint64(part)) * ODD
    return mixed ^ (mixed >> HALF)


@inlined
def lengthen(key: np.uint64, word: np.uint64) -> np.uint64:
    """The key of an n-gram followed by one more word. The product keeps `a b` apart from `b a`."""
    return extend(key * ODD, word)


@inlined
def locate(index: np.ndarray, key: np.uint64) -> np.uint64:
    """The slot that holds `key`, or the empty one where it belongs."""
    last = np.uint64(len(index) - 1)
    slot = key & last
    while index[slot] != 0 and (index[slot] ^ key) > _ROW:
        slot = (slot + _ONE) & last
    return slot


@inlined
def find(index: np.ndarray, key: np.uint64) -> np.int64:
    """The row of `key`, or -1."""
    return np.int64(index[locate(index, key)] & _ROW) - 1


@inlined
def insert(index: np.ndarray, key: np.uint64, row: int) -> None:
    # The key's upper bits and the row share one word, so a lookup misses the cache once.
    index[locate(index, key)] = (key & ~_ROW) | np.uint64(row + 1)


def build_index(keys: np.ndarray, capacity: int = 0) -> np.ndarray:
    """An open-addressing table from each key to its place in `keys`. It may be filled to half its length."""
    slots = max(3 * len(keys), 2 * capacity, 16)
    index = np.zeros(1 << (slots - 1).bit_length(), np.uint64)  # the next power of two
    _insert_all(index, keys)
    return index


@lean
def _insert_all(index: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        if row + AHEAD < len(keys):
            prefetch(index, keys[row + AHEAD] & np.uint64(len(index) - 1))
        insert(index, keys[row], row)


def find_all(index: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The row of each key, or -1."""
    rows = np.empty(len(keys), np.int32)
    _find_all(index, keys, rows)
    return rows


@lean
def _find_all(index: np.ndarray, keys: np.ndarray, rows: np.ndarray) -> None:
    find_into(index, keys, len(keys), rows)


@inlined
def find_into(index: np.ndarray, keys: np.ndarray, count: int, rows: np.ndarray) -> None:
    """`find_all` for the first `count` keys."""
    last = np.uint64(len(index) - 1)
    for i in range(count):
        if i + AHEAD < count:
            prefetch(index, keys[i + AHEAD] & last)
        # Nearly every search ends within two slots, and choosing between those needs no branch.
        first, second = index[keys[i] & last], index[(keys[i] + _ONE) & last]
        entry = first if (first == 0) | ((first ^ keys[i]) <= _ROW) else second
        rows[i] = np.int64(entry & _ROW) - 1
        if np.uint64(entry != 0) * (entry ^ keys[i]) > _ROW:
            rows[i] = find(index, keys[i])
