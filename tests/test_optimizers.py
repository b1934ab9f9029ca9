import numpy as np
import pytest
import torch
from networks import CLASSES, Twin, assert_close, make_network, one_thread, spell  # noqa: F401
from reference import UNSEEN, WORDS, make_documents
from torch.nn import functional

from dpcnn.config import configure
from dpcnn.data.labels import Labels
from dpcnn.tasks import SingleLabel
from dpcnn.training import optimizers, step
from dpcnn.training.corpus import Corpus
from dpcnn.training.loop import learning_rate
from dpcnn.training.optimizers import LazyMomentum, Optimizer, RowAdagrad
from dpcnn.training.runtime import Runtime

STEPS, BATCH = 20, 4


def make_batches():
    """Each step uses a few words, so rows sit idle for a long time; one is never used, and one step knows no word."""
    random, batches = np.random.default_rng(0), []
    for number in range(STEPS):
        words = [UNSEEN, *random.choice(WORDS[1:], 0 if number == 7 else 3).tolist()]
        batches.append(make_documents(random.integers(0, 40, BATCH), number, words))
    return batches


def published_optimizer(preset, weights, decay):
    if preset == "tutorial":
        return torch.optim.Adam(weights.values()), 1e-3
    groups = [
        {"params": [weight], "weight_decay": 0 if name.endswith("bias") else decay}
        for name, weight in weights.items()
        if weight.requires_grad
    ]
    return torch.optim.SGD(groups, momentum=0.9), 0.05


@pytest.mark.parametrize(
    ("preset", "in_parts", "settings"),
    [
        ("paper", False, {}),
        ("paper", True, {"weight_decay": 0.05, "depth": 5}),  # so strong that a missed decay shows at once
        ("paper", False, {"weight_decay": 0.05, "depth": 3, "region_input": "sequence", "views": True}),
        ("tutorial", False, {}),
        ("tutorial", True, {}),
    ],
)
def test_weights_match_after_twenty_steps(preset, in_parts, settings, monkeypatch):
    network, batches = make_network(preset, **settings), make_batches()
    twin, optimizer, runtime = Twin(network, preset, **settings), Optimizer(network), Runtime.of("cpu", 1)
    theirs, rate = published_optimizer(preset, twin.weights, settings.get("weight_decay", 1e-4))
    assert network.config.learning_rate == rate
    rows = np.arange(STEPS * BATCH)
    tokens = network.encoder.tokenizer(spell(network, [words for batch in batches for words in batch]))
    labels = Labels(list(range(CLASSES)), rows % CLASSES)
    weights = np.ones(len(rows), np.float32)
    corpus = Corpus(SingleLabel(labels.classes), tokens, labels, weights, rows, rows, rows[:0], rows[:0])
    if in_parts:
        monkeypatch.setattr(step, "_ACTIVATIONS", 20 * network.config.maps)
        assert len(step.parts_of(network, corpus, rows[:BATCH])) > 1
    for number, (batch, documents) in enumerate(zip(batches, rows.reshape(STEPS, BATCH), strict=True)):
        rate /= 10 if number == 16 else 1
        expected = functional.cross_entropy(twin(batch), torch.from_numpy(labels.codes[documents]))
        theirs.zero_grad()
        expected.backward()
        for group in theirs.param_groups:
            group["lr"] = rate
        theirs.step()
        assert_close(step.train_step(network, optimizer, corpus, documents, number, rate, runtime), expected, "loss")
    optimizer.settle()
    for name, weight in network.named_parameters():
        assert_close(weight, twin.weights[name], name, 1e-5)


def test_row_adagrad_matches_a_dense_one_with_a_shared_floor():
    generator = torch.Generator().manual_seed(0)
    table = torch.randn(30, 4, generator=generator)
    dense, squares, typical, ours = table.double(), torch.zeros(30, dtype=torch.float64), [], RowAdagrad(table, 30)
    for _ in range(40):
        rows, values = torch.randperm(29, generator=generator)[:3], torch.randn(3, 4, generator=generator)
        gradient = torch.zeros_like(dense).index_copy(0, rows, values.double())
        squares += gradient.square().mean(1)
        typical.append(float(values.square().mean()))
        dense -= 0.01 * 30 * gradient / (squares + 10 * np.mean(typical)).sqrt()[:, None]
        ours.step(rows, values, 0.01)
    assert_close(table, dense, "the table", 1e-5)


def test_adversarial_noise_follows_the_gradient_at_a_share_of_each_texts_norm():
    batch, generator = make_network().pack(["a b c", "d"]), torch.Generator().manual_seed(0)
    regions, gradient = torch.randn(2, len(batch.levels[0].mask), 6, generator=generator)
    noise = step._adversarial(regions, gradient, batch.levels[0], 0.1) - regions
    for text in (slice(0, 3), slice(4, 5)):
        assert_close(noise[text], (0.1 * regions[text].norm() * gradient[text] / gradient[text].norm()).double())
    assert not noise[3].any() and not noise[5:].any()


def test_rows_may_wait_longer_than_the_stored_powers(monkeypatch):
    monkeypatch.setattr(optimizers, "_LONGEST_WAIT", 8)
    generator = torch.Generator().manual_seed(0)
    table = torch.randn(30, 2, generator=generator)
    dense, lazy = table.double(), LazyMomentum(table, 0.9, 0.01)
    theirs = torch.optim.SGD([dense], 0.1, momentum=0.9, weight_decay=0.01)
    for _ in range(50):
        rows, gradient = torch.randperm(30, generator=generator)[:2], torch.randn(2, 2, generator=generator)
        lazy.prepare(rows)
        assert_close(table[rows], dense[rows], "the rows read", 1e-5)
        dense.grad = torch.zeros_like(dense).index_copy(0, rows, gradient.double())
        theirs.step()
        lazy.step(rows, gradient, 0.1)
    lazy.settle()
    assert_close(table, dense, "the table", 1e-5)


@pytest.mark.parametrize(("epochs", "before"), [(1, 1), (2, 1), (4, 3), (5, 4), (7, 5), (15, 12), (30, 24), (50, 40)])
def test_the_papers_rate_drops_tenfold_after_four_fifths_of_the_epochs(epochs, before):
    config, steps = configure({"preset": "paper", "epochs": epochs}), 3 * epochs
    rates = [learning_rate(config, (number + 0.5) / steps) for number in range(steps)]
    assert rates == pytest.approx([0.05] * 3 * before + [0.005] * 3 * (epochs - before))


def test_the_tutorials_rate_is_constant():
    assert {learning_rate(configure({"preset": "tutorial"}), progress) for progress in (0, 0.5, 0.99)} == {1e-3}
