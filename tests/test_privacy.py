"""A file stores no phrase, and no number, that only one text has."""

import pickle
import random

import numpy as np
import pytest
from conftest import make_examples
from reference import key, subwords

import dpcnn
from dpcnn.config import Config
from dpcnn.network import DPCNN
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.privacy import are_private
from dpcnn.training.teaching.perturbation import Perturber

SECRET = "account de8937 of quintus vole owes ٣٤٥٦"
SHARED = "error e404 again"


def secrets():
    words = SECRET.split()
    phrases = [key(*words[i : i + n]) for n in (2, 3) for i in range(len(words) - n + 1)]
    parts = [key(part, start=0x13198A2E03707344) for part in ("89", "893", "e893", "937 ", "٤٥٦")]
    return {*phrases, *parts, key("de8937"), key("٣٤٥٦")}


def stored_keys(archive):
    return {value for name, array in archive.arrays.items() if name.endswith(".keys") for value in array.tolist()}


@pytest.fixture(scope="module")
def rows():
    """The secret is said many times in one text, beside a like number, and that text is in the data many times."""
    texts, labels = make_examples(120)
    private = f"{SECRET} de8937x " * 6
    return [*texts, *[private, private.upper()] * 10, f"{SHARED} a", f"{SHARED} b"] * 3, (labels + ["bug"] * 22) * 3


@pytest.mark.parametrize("region_input", ["subword", "ngram", "vectors"])
def test_the_default_preset_stores_nothing_of_one_text(region_input, rows, train):
    stored = stored_keys(train(*rows, epochs=1, region_input=region_input, region_sizes=3).predictor_.archive)
    assert not stored & secrets() and {key("e404"), key("e404", "again"), key("quintus")} <= stored


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_views_store_nothing_of_one_text(preset, rows):
    stored = stored_keys(dpcnn.pretrain(rows[0], dim=2, epochs=1, threads=1, preset=preset).archive)
    assert not stored & secrets() and {key("e404"), key("e404", "again")} <= stored


def test_the_published_networks_keep_their_vocabularies(rows, train):
    assert key("de8937") in stored_keys(train(*rows, preset="paper", depth=1, epochs=1).predictor_.archive)


@pytest.mark.parametrize("seed", range(5))
def test_private_features_match_a_plain_count(seed):
    generator = random.Random(seed)
    words = ["".join(generator.choices("ab12", k=generator.randint(1, 5))) for _ in range(40)]
    documents = [generator.choices(words, k=generator.randint(0, 6)) for _ in range(20)] * 2
    holders, features = {}, {}
    for document in map(tuple, documents):
        found = {(key(*document[i : i + n]), n, n > 1) for n in (2, 3) for i in range(len(document) - n + 1)}
        for word in document:
            marked = f" {word} " * (len(word) > 1)
            parts = [marked[i : i + n] for n in (3, 4, 5) for i in range(len(marked) - n + 1)]
            found |= {(k, 0, not set(part).isdisjoint("12")) for k, part in zip(subwords(word), parts, strict=True)}
            found.add((key(word), 1, not word.isalpha()))
        for feature, order, sensitive in found:
            holders.setdefault(feature, set()).add(document)
            features[feature] = order, sensitive
    tokens, orders = make_tokenizer(Config())(list(map(" ".join, documents))), [order for order, _ in features.values()]
    found = are_private(tokens, np.arange(40), np.array(list(features), np.uint64), np.array(orders), subwords=3)
    assert found.tolist() == [sensitive and len(holders[feature]) == 1 for feature, (_, sensitive) in features.items()]


def test_the_order_of_the_keys_does_not_follow_the_text(train):
    words, (texts, labels) = ["marguerite", "okonkwo", "larkspur", "crescent", "tested", "positive"], make_examples(60)
    orders = []
    for told in (words, words[::-1]):
        rows = [*texts, " ".join(told)], [*labels, "bug"]
        model = train(*rows, epochs=1, min_count=1, validation_share=0.0).predictor_.archive.arrays
        views = dpcnn.pretrain(rows[0], dim=2, epochs=1, threads=1).archive.arrays
        tables = model["linear.keys"], model["words.keys"], views["bow5.keys"]
        orders.append([[found for found in keys.tolist() if found in set(map(key, words))] for keys in tables])
    assert orders[0] == orders[1] and all(len(found) == len(words) for found in orders[0])


def test_a_sentence_with_no_spaces_is_a_phrase_however_it_is_split(train):
    texts, labels = make_examples(60)
    fitted = train([*texts, "我的病历很私密 me@example.org plainword"], [*labels, "bug"], epochs=1, tokens="spaces")
    stored = stored_keys(fitted.predictor_.archive)
    assert key("plainword") in stored and not stored & {key("我的病历很私密"), key("me@example.org")}


def test_a_network_does_not_hold_the_other_words_of_its_texts(rows):
    network = DPCNN.for_texts(rows[0], 3, maps=2)
    assert "de8937".encode("utf-32-le") not in pickle.dumps(network)


def test_a_teachers_copies_never_glue_two_words():
    tokenizer = make_tokenizer(Config())
    copies = tokenizer(Perturber(["marguerite.okonkwo/larkspur 快递"], tokenizer, {}).copies(300, seed=0))
    assert set(map(copies.spell, copies.words)) == {"marguerite", "okonkwo", "larkspur", ".", "/", "快", "递"}
