import random
from itertools import pairwise

import numpy as np
import pytest
import torch
from networks import assert_close, make_views, one_thread  # noqa: F401
from reference import WORDS, bags, hidden_layer, key, make_documents, rows_of, view_loss

from dpcnn import DPCNNClassifier, load
from dpcnn.config import Config, configure
from dpcnn.errors import DPCNNError
from dpcnn.inference.archive import Archive
from dpcnn.pretrained.views import Views
from dpcnn.text.bags import Bags
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.store import TokenStore
from dpcnn.training.pipeline import pretrain
from dpcnn.training.runtime import Runtime
from dpcnn.training.views.function_words import function_words
from dpcnn.training.views.pretraining import view_examples
from dpcnn.training.views.steps import Layers, learn_regions


def as_bags(matrix):
    return Bags(np.append(0, matrix.sum(1).cumsum()), matrix.nonzero()[1].astype(np.int32))


def listed(bags):
    return [sorted(bags.rows[start:end].tolist()) for start, end in pairwise(bags.offsets)]


def stored(texts):
    store = TokenStore(make_tokenizer(Config()))
    documents = store.add([texts])
    return store.tokens(), documents


def pretrained(texts, threads=1, **settings):
    return pretrain(configure({"view_dim": 8} | settings), [texts], Runtime.of("cpu", threads))


def make_topics(common, topics, gap=" ", rows=600):
    """Each text mixes the common words with those of one topic, which are just as frequent."""
    generator = random.Random(0)
    rare = [chr(0x6000 + n) for n in range(60)]
    return [
        gap.join(
            generator.choices([*common, *generator.choice(topics) * len(topics), *generator.sample(rare, 1)], k=20)
        )
        for _ in range(rows)
    ]


@pytest.mark.parametrize("momentum", [0.0, 0.9])
@pytest.mark.parametrize("regions", [1, 7, 100, 201, 430])
def test_loss_and_steps_match_autograd(regions, momentum):
    generator, rate = np.random.default_rng(0), 0.5
    x, present = generator.random((regions, 11)) < 0.4, generator.random((regions, 23)) < 0.15
    present[:, 0] = True  # a word for which every draw lands on a region that has it
    x[100:300, :4] = present[100:300, 1:9] = False  # rows that sit idle, and must coast
    draws = generator.integers(0, 2**16, (present.sum(), 5), np.uint16)
    layers = Layers(*(generator.normal(0, 0.5, shape).astype(np.float32) for shape in [(12, 5), (23, 6)]))
    hidden, output = (torch.tensor(layer, dtype=torch.float64, requires_grad=True) for layer in layers)
    optimizer, expected = torch.optim.SGD([hidden, output], rate, momentum), 0
    absent = np.zeros_like(present)
    for (region, word), drawn in zip(np.argwhere(present), draws.tolist(), strict=True):
        first = region // 100 * 100
        if others := [other for other in range(first, min(first + 100, regions)) if other != region]:
            absent[[others[draw * len(others) // 2**16] for draw in drawn], word] = True
    for batch in zip(*(torch.from_numpy(matrix).split(100) for matrix in (x * 1.0, present, absent)), strict=True):
        loss = view_loss(*batch, hidden[:-1], hidden[-1], output[:, :-1], output[:, -1])
        optimizer.zero_grad()
        (loss * len(batch[0]) / 100).backward()  # a short last batch takes a short step
        optimizer.step()
        expected += loss.item() * len(batch[0])
    velocity = Layers(*map(np.zeros_like, layers))
    total = learn_regions(as_bags(x), as_bags(present), draws, layers, velocity, rate, momentum)
    assert total == pytest.approx(expected, rel=1e-5)
    assert_close(torch.from_numpy(layers.hidden), hidden, "hidden", 1e-5)
    assert_close(torch.from_numpy(layers.output), output, "output", 1e-5)


@pytest.mark.parametrize(("name", "size", "sides"), [("ngram5", 5, 2), ("bow9", 9, 1)])
def test_examples_are_regions_and_the_words_beside_them(name, size, sides):
    documents, view = make_documents([0, 1, 4, 9, 0, 45]), make_views().inputs()[name].vocabulary
    tokens, _ = stored([" ".join(words) for words in documents])
    predicted = {word: number for number, word in enumerate(WORDS[3:])}
    outputs = np.array([predicted.get(tokens.spell(word), -1) for word in range(len(tokens.keys))], np.int32)
    inputs, targets, half = [], [], size // 2
    for words in documents:
        x = bags(words, range(len(words)), size, rows_of(view.keys), view.features.order)
        inputs += [row.nonzero()[:, 0].tolist() for row in x] + [[]]
        for centre in range(len(words)):
            beside = words[: max(centre - half, 0)][-size:], words[centre + half + 1 :][:size]
            found = {predicted[w] * sides + side % sides for side in (0, 1) for w in beside[side] if w in predicted}
            targets.append(sorted(found))
        targets.append([])
    assert list(map(listed, view_examples(view, tokens, outputs, sides))) == [inputs, targets]


@pytest.mark.parametrize(
    ("gap", "empty", "negations", "topics"),
    [
        (" ", "the of and to , .", "not never", ["oil price bank", "goal team cup", "film actor plot"]),
        ("", "的 了 是 在 , 。", "不 没", ["股 价 银", "球 队 赛", "影 演 剧"]),
    ],
)
def test_function_words_are_those_that_no_topic_owns(gap, empty, negations, topics):
    tokens, documents = stored(make_topics(f"{empty} {negations}".split(), list(map(str.split, topics)), gap))
    found = list(map(tokens.spell, function_words(tokens, documents, make_tokenizer(Config()))))
    assert set(found[:2]) == set(empty.split()[-2:])
    assert len(set(found) & set(empty.split())) >= 5
    assert not set(found) & set(" ".join([negations, *topics]).split())


def test_pretraining_brings_the_words_of_a_topic_together():
    topics = [[f"{topic}{n}" for n in range(10)] for topic in "xyz"]
    views = pretrained(make_topics(["the", "of", ",", "."], topics, rows=300), view_epochs=10).inputs()
    assert {name: (view.vocabulary.features.sizes, view.rows.shape[1]) for name, view in views.items()} == {
        f"{kind}{size}": ((size,), 8) for kind in ("bow", "ngram") for size in (5, 9)
    }
    for name, view in views.items():
        rows = rows_of(view.vocabulary.keys)
        x = torch.cat([bags(words[i : i + 5], [2], 5, rows, 1) for words in topics for i in (0, 5)])
        z = hidden_layer(x.float(), torch.from_numpy(view.rows), torch.from_numpy(view.view_bias))
        assert torch.cdist(z, z).argsort(1)[:, 1].tolist() == [1, 0, 3, 2, 5, 4], name


@pytest.mark.parametrize("settings", [{}, {"view_learning_rate": 0.5, "view_momentum": 0.9}])
def test_views_depend_on_the_seed_and_not_on_the_threads(settings, examples):
    first, again, other = (
        pretrained(examples[0], threads, seed=seed, **settings).archive.content
        for threads, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert first == again != other


@pytest.mark.parametrize("texts", [["a b c d"], ["", "one two three four five six seven"], ["a b c d e f g h i"] * 30])
def test_very_little_text_still_gives_views(texts):
    """Its batches are short, and each word is beside most regions: both would make plain SGD diverge."""
    views = pretrained(texts).inputs()
    assert key(texts[-1].split()[0]) in rows_of(views["bow5"].vocabulary.keys)
    assert all(np.isfinite(view.rows).all() for view in views.values())


def test_pretraining_refuses_no_text_and_a_diverging_loss(examples):
    for texts in ([], ["", " "], ["word word"], ["a b", "c d"]):
        with pytest.raises(DPCNNError, match="too little text"):
            pretrained(texts)
    with pytest.raises(DPCNNError, match=r"diverged.*view_learning_rate"):
        pretrained(examples[0], view_learning_rate=1e6)


def test_the_file_round_trip(tmp_path):
    make_views().save(tmp_path / "views")
    loaded, made = Views.load(tmp_path / "views").inputs(), make_views().inputs()
    assert list(loaded) == list(made)
    for ours, theirs in zip(loaded.values(), made.values(), strict=True):
        assert ours.frozen
        assert ours.vocabulary.features == theirs.vocabulary.features
        assert np.array_equal(ours.vocabulary.keys, theirs.vocabulary.keys)
        assert np.array_equal(ours.rows, theirs.rows)
        assert np.array_equal(ours.view_bias, theirs.view_bias)


def rebuilt(kind="views", description=(), arrays=()):
    archive = make_views().archive
    parts = {name: archive.description[name] for name in ("splitting", "tables")} | dict(description)
    return Archive.build(kind, {k: v for k, v in parts.items() if v is not None}, archive.arrays | dict(arrays)).content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "not a dpcnn views file"),
        (lambda: b"text,label\n", "not a dpcnn views file"),
        (lambda: rebuilt()[:-9], "damaged"),
        (lambda: rebuilt()[:-4] + b"\xff" * 4, "damaged"),
        (lambda: rebuilt("model"), "is a model file, and a views file is needed"),
        (lambda: rebuilt().replace(b'format\\": 2', b'format\\": 9'), "Upgrade"),
        (lambda: rebuilt(description={"splitting": None}), "damaged"),
        (lambda: rebuilt(arrays={"bow9.keys": np.zeros(99, np.uint64)}), "damaged"),
        (lambda: rebuilt(arrays={"bow9.bias": np.zeros(99, np.float32)}), "damaged"),
    ],
)
def test_unusable_files_are_refused(content, message, tmp_path):
    with pytest.raises(DPCNNError, match="Cannot open the views file"):
        Views.load(tmp_path / "file")
    (tmp_path / "file").write_bytes(content())
    with pytest.raises(DPCNNError, match=message):
        Views.load(tmp_path / "file")


def test_a_model_learns_from_views_alone_and_holds_them(tmp_path, examples):
    texts, labels = examples
    pretrained(texts, view_dim=16, view_epochs=10).save(tmp_path / "views")
    settings = {"region_input": "none", "maps": 8, "depth": 1, "optimizer": "adam", "learning_rate": 0.02}
    model = DPCNNClassifier("paper", 20, views=tmp_path / "views", threads=1, settings=settings).fit(texts, labels)
    model.save(tmp_path / "model")
    (tmp_path / "views").unlink()
    assert (load(tmp_path / "model").predict(texts) == np.array(labels)).mean() > 0.8
