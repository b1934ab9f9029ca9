from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from reference import key, make_documents, rows_of

from dpcnn.config import Config, configure
from dpcnn.text.bags import Features
from dpcnn.text.encoder import make_tokenizer, region_vocabulary
from dpcnn.text.hashing import CONTINUATION, SUBWORD, build_index
from dpcnn.text.store import TokenStore

KNOWN = ["a", "ab", "banana", "band", "中", "x" * 40]
DOCUMENTS = make_documents([0, 1, 2, 3, 0, 0, 7, 30, 1], words=[*KNOWN, "bandana", "q", "x" * 200])


def subwords(word, shortest):
    marked = f" {word[:30]} " if shortest and len(word) > 1 else ""
    parts = [marked[i : i + n] for n in range(shortest, 6) for i in range(len(marked) - n + 1)]
    return [key(part, start=int(SUBWORD)) for part in parts if part]


def make_keys():
    grams = [words[i : i + n] for words in DOCUMENTS for n in (2, 3) for i in range(0, len(words) - n + 1, 2)]
    parts = [part for word in KNOWN for part in subwords(word, 1)]
    return np.array(list(dict.fromkeys([*map(key, KNOWN), *(key(*gram) for gram in grams), *parts])), np.uint64)


KEYS = make_keys()
ROWS = rows_of(KEYS)


def tokenize(documents):
    return make_tokenizer(Config())([" ".join(words) for words in documents])


def listed(bags):
    return [sorted(bags.rows[start:end].tolist()) for start, end in pairwise(bags.offsets)]


def grams_at(features, words, at, end):
    rows = [ROWS.get(key(*words[at:stop])) for stop in range(at + 1, min(at + features.order, end, len(words)) + 1)]
    rows[0] = features.unknown if rows[0] is None and features.unknown >= 0 else rows[0]
    return [row for row in rows if row is not None]


def parts_of(features, word):
    parts = [] if features.folded and word in KNOWN else subwords(word, features.subwords)
    return [ROWS[part] for part in parts if part in ROWS]


def plain_region(features, words, centre):
    bag, slot = [], 0
    for size in features.sizes:
        left, rows = centre - (size - 1) // 2, []
        end = len(words) if size == 1 and not features.binary else left + size
        for at in range(max(left, 0), min(left + size, len(words))):
            entries = grams_at(features, words, at, end) + parts_of(features, words[at])
            rows += [entry * features.slots + slot + (at - left) * features.ordered for entry in entries]
        bag += set(rows) if features.binary else rows
        slot += size if features.ordered else 1
    return sorted(bag)


@pytest.mark.parametrize(("shift", "extra"), [(0, 0), (2, -4), (-2, 4), (1, 20)])
@pytest.mark.parametrize("sizes", [(1,), (4,), (1, 2, 5)])
@pytest.mark.parametrize(
    "settings",
    [
        {"binary": True},
        {"order": 3, "binary": True},
        {"unknown": len(KEYS)},
        {"ordered": True, "unknown": len(KEYS)},
        {"order": 2, "ordered": True, "subwords": 3},
        {"order": 2, "ordered": True, "subwords": 1, "folded": True},
    ],
)
def test_regions(settings, sizes, shift, extra):
    features, expected, starts = Features(sizes, **settings), [], [0]
    for words in DOCUMENTS:
        expected += [plain_region(features, words, shift + i) for i in range(max(len(words) + extra, 1))] + [[]]
        starts.append(len(expected))
    assert listed(features.of_regions(tokenize(DOCUMENTS), build_index(KEYS, 0), np.array(starts), shift)) == expected


@pytest.mark.parametrize(
    "features",
    [Features(), Features(order=3), Features(order=2, subwords=1), Features(order=2, subwords=3, folded=True)],
)
def test_documents(features):
    expected = []
    for words in DOCUMENTS:
        grams = {row for at in range(len(words)) for row in grams_at(features, words, at, len(words))}
        counted = [word for at, word in enumerate(words) if word not in KNOWN or word not in words[:at]]
        expected.append(sorted([*grams, *(row for word in counted for row in parts_of(features, word))]))
    assert listed(features.of_documents(tokenize(DOCUMENTS), build_index(KEYS, 0))) == expected


def test_an_empty_vocabulary_gives_empty_bags():
    bags = Features(order=3, subwords=1).of_documents(tokenize(DOCUMENTS), build_index(KEYS[:0], 0))
    assert listed(bags) == [[]] * len(DOCUMENTS)


def test_unknown_words_are_spelt_with_the_longest_pieces():
    keys = [key("un"), key("u"), key("n"), *(key(piece, start=int(CONTINUATION)) for piece in ("n", "do", "d", "o"))]
    tokens = tokenize([["un"], ["undo"], ["nod"], ["uqqn"], ["qq"], ["úndó"], ["n" * 500]])
    bags = Features(pieces=True).of_documents(tokens, build_index(np.array(keys, np.uint64), 0))
    assert listed(bags) == [[0], [0, 4], [2, 5, 6], [1, 3], [], [0, 4], [2] + [3] * 159]


def learn(documents, chosen, **settings):
    config = configure({"preset": "paper"} | settings)
    store = TokenStore(make_tokenizer(config))
    store.add([[" ".join(words) for words in documents]])
    return region_vocabulary(config, store.tokens(), np.array(chosen)).keys.tolist()


def test_the_vocabulary_is_the_most_frequent_words_of_the_chosen_documents():
    documents = [list("abbccc"), list("zzzzzzzz"), list("dddd")]
    assert learn(documents, [0, 2], vocabulary_size=3) == list(map(key, "dcb"))
    assert learn(documents, [0, 2], min_count=3) == list(map(key, "dc"))


def test_ngrams_are_counted_within_documents():
    documents = make_documents([9, 0, 1, 2, 20, 14], words="abc")
    counts = Counter(key(*d[i : i + n]) for d in documents for n in (1, 2, 3) for i in range(len(d) - n + 1))
    found = learn(documents, range(6), region_input="ngram", min_count=2)
    assert set(found) == {gram for gram, count in counts.items() if count >= 2}
    assert [counts[gram] for gram in found] == sorted((counts[gram] for gram in found), reverse=True)
