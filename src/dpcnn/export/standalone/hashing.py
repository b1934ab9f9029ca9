"""The keys of `text/hashing.py`."""

import numpy as np

from dpcnn.export.standalone.values import Value
from dpcnn.text.hashing import HALF, ODD, WORD

_FIRST_ROUND = 4  # letters after a word's first; each later round takes twice as many


def extend(keys: Value, parts: Value | np.uint64) -> Value:
    """The two sides may change places, since they are only added."""
    mixed = (keys + parts) * ODD
    return mixed ^ (mixed >> int(HALF))


def lengthen(keys: Value, words: Value) -> Value:
    return extend(keys * ODD, words)


def word_keys(letters: Value, starts: Value, sizes: Value) -> Value:
    """All words advance a letter at a time, in rounds. After each, the finished ones leave: so cost follows length."""
    graph = letters.graph

    def step(keys: Value, next_letters: Value) -> list[Value]:
        return [extend(keys, next_letters)] * 2

    def advance(keys: Value, words: Value, done: Value, width: Value) -> list[Value]:
        places = (starts[words] + done + graph.arange(width).column()).minimum(letters.size - 1)
        _, history = graph.scan(step, keys[words], letters[places.reshape(-1)].reshape(width, words.size))
        left = sizes[words] - done
        last_steps = (left.minimum(width) - 1) * words.size + graph.arange(words.size)
        return [keys.put(words, history.reshape(-1)[last_steps]), words[left > width], done + width, width * 2]

    state = [extend(letters[starts], WORD), (sizes > 1).nonzero(), sizes.like(1), sizes.like(_FIRST_ROUND)]
    return graph.repeat(lambda _, words, *__: words.size > 0, advance, state)[0]
