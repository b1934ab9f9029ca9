import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from networks import CLASSES, LENGTHS, Twin, assert_close, each_variant, make_network, one_thread, spell  # noqa: F401
from reference import UNSEEN, WORDS, key, make_documents, rows_of
from torch.nn import functional

from dpcnn import DPCNNError
from dpcnn.cli.settings import read_settings
from dpcnn.config import configure
from dpcnn.network import DPCNN, Convolution, convolution
from dpcnn.text.layout import lay_out

ROOT = Path(__file__).parent.parent


KNOWN = ["refund", "refunds", "refunded", "invoice", "invoices", "parcel", "a", "的"]


def assert_matches_reference(lengths, words=(*WORDS, UNSEEN), **variant):
    network, documents = make_network(**variant), make_documents(lengths, words=words)
    twin = Twin(network, **variant)
    actual, expected = network(spell(network, documents)), twin(documents)
    assert_close(actual, expected)
    direction = torch.randn(actual.shape, generator=torch.Generator().manual_seed(0))
    actual.backward(direction)
    expected.backward(direction.double())
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            assert weight.grad.any(), name
            assert_close(weight.grad, twin.weights[name].grad, name)


@pytest.mark.parametrize("preset", ["paper", "tutorial"])
def test_scores_and_gradients_match_at_every_length(preset):
    assert_matches_reference(np.random.default_rng(0).permutation(71), preset=preset)


@pytest.mark.parametrize("length", range(3, 71))
def test_tutorial_works_at_every_fixed_length(length):
    assert_matches_reference([length - 2, length + 1], preset="tutorial", fixed_length=length)


@pytest.mark.parametrize("hidden", [0, 5])
def test_the_default_network_matches_on_known_and_unknown_words(hidden):
    texts = [" ".join(words) for words in make_documents([30] * 8, 1, KNOWN)]
    words = [*KNOWN, "refunding", "prefund", "invoiceinvoice", "xyzzy"]
    assert_matches_reference(range(25), words, preset="auto", texts=texts, hidden=hidden)


@pytest.mark.parametrize("lengths", [[3], [127], [40, 0, 200, 9]])
def test_the_tiled_convolution_has_the_same_gradient(lengths, monkeypatch):
    tiled, calls = convolution._TiledConvolution.apply, []
    monkeypatch.setattr(convolution, "_CACHED", 0)
    monkeypatch.setattr(convolution._TiledConvolution, "apply", lambda *given: calls.append(1) or tiled(*given))
    assert_matches_reference(lengths, depth=5)
    assert len(calls) == 4


def test_the_encoder_works_without_the_head():
    network, texts = make_network("auto", hidden=0), ["a b c", ""]
    assert network.encoder(texts).shape == (2, network.encoder.width) == (2, 12)
    assert torch.equal(network.head(network.encoder(texts)), network(texts))


def test_printing_shows_shapes():
    printed = str(make_network("tutorial"))
    assert "BagEmbedding(\n" in printed and "13, 7, region_sizes=(3,)" in printed
    assert "Convolution(6, 6, kernel_size=3)" in printed and "in_features=6, out_features=3" in printed


def test_one_string_is_not_a_list_of_letters():
    with pytest.raises(DPCNNError, match="Pass a list"):
        make_network()("one string")
    with pytest.raises(DPCNNError, match="Pass a list"):
        DPCNN.for_texts("one string", 2)


@each_variant
def test_variants_match(variant):
    assert_matches_reference(LENGTHS, **variant)


@pytest.mark.parametrize("preset", ["paper", "tutorial"])
@pytest.mark.parametrize("length", [0, 5])
def test_a_batch_of_one_keeps_its_axis(preset, length):
    network, documents = make_network(preset), make_documents([length])
    assert_close(network(spell(network, documents)), Twin(network, preset)(documents))


def test_paper_has_the_published_size_and_starting_weights():
    network = DPCNN.for_texts([" ".join(f"w{n}" for n in range(31_000))], 4, preset="paper")
    weights = dict(network.named_parameters())
    assert sum(map(torch.numel, weights.values())) == 30_001 * 250 + 14 * 751 * 250 + 251 * 4 == 10_129_754
    for name, weight in weights.items():
        assert weight.detach().square().mean().sqrt() == pytest.approx(0 if "bias" in name else 0.01, rel=0.1), name


def test_tutorial_has_one_convolution_and_its_starting_weights():
    network = DPCNN.for_texts(["".join(map(chr, range(0x4E00, 0x4E00 + 10_500)))], 10, preset="tutorial")
    spreads = {name: float(weight.detach().std()) for name, weight in network.named_parameters() if weight.any()}
    assert network.tables["words"].weight.shape == (10_001, 300)
    assert spreads == pytest.approx(
        {
            "encoder.regions.tables.words.weight": 1,
            "encoder.regions.tables.words.projection.weight": (2 / (3 * 300 + 3 * 250)) ** 0.5,
            "encoder.pyramid.blocks.0.first.weight": (2 / (3 * 250 + 3 * 250)) ** 0.5,
            "head.output.weight": (2 / (250 + 10)) ** 0.5,
        },
        rel=0.1,
    )


def test_pools_shorten_as_published():
    def lengths(preset, tokens):
        return [(np.diff(level.starts) - 1).tolist() for level in lay_out(configure({"preset": preset}), tokens)]

    assert lengths("paper", np.array([1, 2, 3, 4, 5, 32]))[1] == [1, 2, 2, 3, 3, 17]
    assert lengths("tutorial", np.array([7])) == [[30], [15], [7], [3], [1]]


def test_dropout_falls_on_the_pooled_vector_and_only_in_training():
    network, documents = make_network(dropout=0.5), make_documents([9] * 20)
    plain, seen = network.eval()(spell(network, documents)), []
    assert_close(plain, Twin(network)(documents))
    network.head[-1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    for training in (False, True):
        network.train(training)(spell(network, documents))
    kept = seen[1] != 0
    assert 0.2 < kept.float().mean() < 0.8
    assert torch.equal(seen[1][kept], 2 * seen[0][kept])


@pytest.mark.parametrize("preset", ["auto", "paper", "tutorial"])
def test_it_trains_in_a_plain_loop(preset, examples):
    texts, names = (column[:60] for column in examples)
    labels = torch.tensor([sorted(set(names)).index(name) for name in names])
    torch.manual_seed(0)
    network = DPCNN.for_texts(texts, 3, preset=preset, maps=8, vector_dim=8, depth=3)
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(50):
        optimizer.zero_grad()
        functional.cross_entropy(network(texts), labels).backward()
        optimizer.step()
    assert (network.eval()(texts).argmax(1) == labels).float().mean() > 0.9


@pytest.mark.parametrize("preset", ["paper", "tutorial"])
def test_the_padded_baseline_is_the_same_network(preset):
    network, documents = make_network(preset), make_documents([32, 32], words=WORDS[:4])
    padded, weights = runpy.run_path(str(ROOT / "benchmarks/padded.py")), network.state_dict()
    table = functional.pad(weights["encoder.regions.tables.words.weight"], (0, 0, 1, 0))
    state = {
        "words.weight": table,
        "head.weight": weights["head.output.weight"],
        "head.bias": weights["head.output.bias"],
    }
    for number, layer in enumerate(layer for layer in network.modules() if isinstance(layer, Convolution)):
        name = f"convolutions.{number}" if preset == "paper" else "convolution"
        state |= {f"{name}.weight": layer.weight.mT, f"{name}.bias": layer.bias}
    if preset == "paper":
        baseline = padded["Paper"](len(table), CLASSES, maps=6)
        state["bias"] = weights["encoder.regions.bias"]
    else:
        baseline = padded["Tutorial"](len(table), CLASSES, maps=6, dim=7)
        state["region.weight"] = (
            weights["encoder.regions.tables.words.projection.weight"].view(3, 6, 7).permute(1, 2, 0)
        )
        state["region.bias"] = weights["encoder.regions.bias"]
    baseline.load_state_dict(state)
    rows = rows_of(network.tables["words"].vocabulary.keys)
    ids = baseline.pad([[rows[key(word)] + 1 for word in words] for words in documents])
    assert_close(baseline.eval()(ids), Twin(network, preset)(documents))


@pytest.mark.parametrize(
    ("name", "epochs", "size", "rate", "dropout", "view_dim", "view_epochs", "view_rate", "view_momentum"),
    [
        ("ag", 50, 5, 0.05, 0.5, 100, 10, 5, 0),
        ("sogou", 15, 3, 0.05, 0.5, 100, 1, 0.5, 0.9),
        ("dbpedia", 30, 3, 0.1, 0.5, 100, 2, 5, 0),
        ("yelp_polarity", 30, 3, 0.05, 0.5, 300, 2, 5, 0),
        ("yelp_full", 30, 1, 0.05, 0.5, 300, 2, 5, 0),
        ("yahoo", 15, 5, 0.025, 0, 300, 1, 5, 0),
        ("amazon_full", 15, 3, 0.025, 0, 300, 1, 5, 0),
        ("amazon_polarity", 15, 3, 0.025, 0, 300, 1, 5, 0),
    ],
)
def test_the_papers_settings(name, epochs, size, rate, dropout, view_dim, view_epochs, view_rate, view_momentum):
    assert configure(read_settings(ROOT / f"examples/paper/{name}.toml", [])) == replace(
        configure({"preset": "paper"}),
        epochs=epochs,
        region_sizes=(size,),
        learning_rate=rate,
        dropout=dropout,
        view_dim=view_dim,
        view_epochs=view_epochs,
        view_learning_rate=view_rate,
        view_momentum=view_momentum,
    )
