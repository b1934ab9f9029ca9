"""Unlabelled text with no teacher."""

import random
from dataclasses import replace

import numpy as np
import pytest
from conftest import TINY, flags, make_examples, make_order_examples, write_jsonl

import dpcnn
from dpcnn.config import Config
from dpcnn.data.labels import encode_labels
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.store import TokenStore
from dpcnn.training import pipeline
from dpcnn.training.corpus import InMemory, read_corpus
from dpcnn.training.linear import trainer
from dpcnn.training.pseudo_labels import sharpened, with_answers
from dpcnn.training.runtime import Runtime
from dpcnn.training.self_training import answer_pool


def make_topics(rows, seed, shares=(1, 1, 1), topics=(0, 1, 2)):
    """Each topic has so many words that a few rows show only some of them."""
    generator, texts = random.Random(seed), []
    labels = generator.choices(topics, shares, k=rows)
    for label in labels:
        numbers = [1_000 * label + generator.randrange(150) for _ in range(5)]
        numbers += [-generator.randrange(1, 50) for _ in range(3)]
        texts.append(
            " ".join("".join(random.Random(str(n)).choices("abcdefghijklmnopqrstuvwxyz", k=5)) for n in numbers)
        )
    return texts, labels


def fit(pool):
    return dpcnn.DPCNNClassifier(threads=1, settings=TINY).fit(*make_topics(45, 0), unlabeled=pool)


@pytest.fixture(scope="module")
def alone():
    return fit(None).score(*make_topics(400, 1))


def test_a_pool_teaches_words_that_no_labelled_row_has(alone):
    student = fit(make_topics(900, 2)[0])
    model = student.predictor_.model
    assert alone < 0.85 and student.score(*make_topics(400, 1)) > 0.97
    assert list(model.pyramid.tables) == ["words"]
    assert (model.record["training_rows"], model.record["validation_rows"]) == (41, 4)
    assert model.record["validation"]["rows"] == 4  # proxies are not counted


@pytest.mark.parametrize(
    "pool",
    [make_topics(900, 2, (10, 1, 1))[0], make_topics(450, 2)[0] + make_topics(450, 3, topics=(7, 8, 9))[0], [""] * 20],
    ids=["lopsided", "half off the subject", "empty texts"],
)
def test_a_poor_pool_does_no_harm(pool, alone):
    assert fit(pool).score(*make_topics(400, 1)) > alone - 0.03


def test_a_lopsided_pool_keeps_its_own_shares():
    config, (texts, labels) = Config(), make_examples(30)
    pool = [row for n, row in enumerate(zip(*make_examples(900, 1), strict=True)) if n % 3 == 0 or n % 20 == 0]
    rows, store = InMemory(texts, encode_labels(labels)), TokenStore(make_tokenizer(config))
    corpus = read_corpus(config, store, rows, unlabeled=[[text for text, _ in pool]])
    answers = np.array(corpus.task.classes)[answer_pool(corpus, config, Runtime.of("cpu", 1)).final.argmax(1)]
    assert np.mean(answers == [label for _, label in pool]) > 0.97


@pytest.mark.parametrize("rows", [3, 6])
def test_a_pool_helps_a_row_or_two_a_class(rows):
    classifier, test = dpcnn.DPCNNClassifier(threads=1, settings=TINY), make_examples(300, 11)
    alone = classifier.fit(*make_examples(rows)).score(*test)
    assert classifier.fit(*make_examples(rows), unlabeled=make_examples(400, 12)[0]).score(*test) > alone + 0.15


def test_sharpening_squares_the_odds_of_all_but_held_out_rows():
    config, (texts, labels) = Config(), make_examples(30)
    corpus = read_corpus(config, TokenStore(make_tokenizer(config)), InMemory(texts, encode_labels(labels)))
    corpus = sharpened(replace(corpus, soft=np.tile(np.float16([0.5, 0.25, 0.25]), (30, 1))))
    np.testing.assert_allclose(corpus.targets(corpus.train)[0], [4 / 6, 1 / 6, 1 / 6], atol=0.001)
    np.testing.assert_array_equal(corpus.targets(corpus.valid)[0], [0.5, 0.25, 0.25])


def test_with_many_rows_a_pyramid_helps_to_answer(monkeypatch):
    monkeypatch.setattr(trainer, "_FEW_ROWS", 0)
    answers = []
    monkeypatch.setattr(pipeline, "with_answers", lambda *given: answers.append(given[1]) or with_answers(*given))
    texts, labels = make_order_examples(1_000)
    student = dpcnn.DPCNNClassifier(threads=1, settings={"maps": 16, "epochs": 6, "word_dropout": 0.0})
    student.fit(texts[:800], labels[:800], unlabeled=texts[800:])
    assert np.mean(student.classes_[answers[0].held.argmax(1)] == labels[800:]) > 0.9


def test_validation_labels_teach_only_the_refit():
    config, runtime, (texts, labels) = Config(), Runtime.of("cpu", 1), make_topics(60, 0)
    rows, pool = InMemory(texts, encode_labels(labels)), [make_topics(200, 2)[0]]
    corpus = read_corpus(config, TokenStore(make_tokenizer(config)), rows, unlabeled=pool)
    codes = corpus.labels.codes.copy()
    codes[corpus.valid] = (codes[corpus.valid] + 1) % 3
    both = [corpus, replace(corpus, labels=replace(corpus.labels, codes=codes))]
    one, other = (with_answers(c, answer_pool(c, config, runtime)) for c in both)
    np.testing.assert_array_equal(one.targets(one.train), other.targets(one.train))
    assert not np.allclose(one.for_refit.targets(one.train), other.for_refit.targets(one.train), atol=0.01)


def test_a_run_with_few_rows_ends_with_what_would_help(command, tmp_path):
    data = write_jsonl(tmp_path / "few.jsonl", *make_topics(45, 0))
    arguments = ["train", data, "-o", tmp_path / "model.dpcnn", *flags(epochs=1)]
    assert command(*arguments).err.splitlines()[-1].startswith("With only 45 rows, a teacher and unlabelled text")
    assert "rows, a teacher would help most" in command(*arguments, "--unlabeled", data).err.splitlines()[-1]
