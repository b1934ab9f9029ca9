"""Near copies, and the validation split that keeps them together."""

import random

import numpy as np
import pytest
from conftest import flags, write_jsonl

from dpcnn.config import Config
from dpcnn.text.copies import group_copies
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.store import TokenStore
from dpcnn.training.splitting import effective_rows, split

WORDS = ["".join(random.Random(n).choices("abcdefgh", k=7)) for n in range(3000)]


def groups_of(texts, **settings):
    store = TokenStore(make_tokenizer(Config(**settings)))
    documents = store.add([texts])
    return group_copies(store.tokens(), documents).tolist()


def sentences(count, length, seed=0):
    generator = random.Random(seed)
    return [" ".join(generator.choices(WORDS, k=length)) for _ in range(count)]


def test_texts_that_differ_in_their_numbers_are_copies():
    texts = [
        "ticket 12",
        "Ticket #12",
        "TICKET ab99x",
        "ticket ٣٤",
        "order 12",
        "工单1234已关闭",
        "工单77已关闭",
        "",
        "",
    ]
    assert groups_of(texts) == [0, 1, 0, 0, 4, 5, 5, 7, 7]
    assert groups_of(["order 1234", "order 9"], tokens="characters") == [0, 0]


@pytest.mark.parametrize("length", [15, 60, 3000])
def test_a_changed_name_or_an_added_greeting_still_makes_a_copy(length):
    texts, generator = sentences(100, length), random.Random(0)
    renamed = [text.replace(generator.choice(text.split()), "somebody", 1) for text in texts]
    groups = np.reshape(groups_of([*texts, *renamed, *(f"hello {text}" for text in texts)]), (3, -1))
    assert groups[0].tolist() == list(range(100)) and np.mean(groups[1:] == groups[0]) > 0.98


def test_a_shared_signature_does_not_make_copies():
    (signature,) = sentences(1, 80, seed=1)
    assert len(set(groups_of([f"{text} {signature}" for text in sentences(300, 5)]))) == 300


def test_the_split_is_stratified_and_keeps_groups_together():
    groups, strata = np.arange(401) // 2, np.repeat([0, 1, 2], [300, 100, 1])
    train, valid = split(np.arange(401), groups, strata, 0.1, 0)
    assert np.bincount(strata[valid], minlength=3).tolist() == [30, 10, 0]
    assert not set(groups[train]) & set(groups[valid]) and len(train) + len(valid) == 401


def test_a_very_large_group_is_never_held_out():
    groups = np.append(np.zeros(100, int), np.arange(1, 101))
    for seed in range(30):
        assert groups[split(np.arange(200), groups, np.zeros(200, int), 0.1, seed)[1]].min() > 0


def test_copies_count_as_one_row():
    assert effective_rows(np.arange(30)) == 30 and effective_rows(np.arange(30) // 10) == 3


def test_near_copies_with_random_labels_validate_at_chance(command, tmp_path):
    generator = random.Random(0)
    rows = [(text, generator.choice("abcd")) for text in sentences(400, 6)] * 4
    texts = [f"Ticket {generator.randrange(10**6)}: {text}" for text, _ in rows]
    data = write_jsonl(tmp_path / "copies.jsonl", texts, [label for _, label in rows])
    printed = command("train", data, "-o", tmp_path / "model.dpcnn", *flags(epochs=1, batch_size=64)).err
    line = printed.partition("Validation accuracy: ")[2]
    assert float(line.partition("%")[0]) < 50 and " on 160 rows (95% interval " in line


def test_frequent_codes_are_not_wildcards():
    generator = random.Random(0)
    texts = [" ".join(f"e{generator.randrange(40)}" for _ in range(8)) for _ in range(400)]
    assert len(set(groups_of(texts))) == 400
