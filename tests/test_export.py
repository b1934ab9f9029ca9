from dataclasses import replace

import numpy as np
import pytest
import torch
from networks import LENGTHS, each_variant, make_network, one_thread, spell  # noqa: F401
from reference import UNSEEN, make_documents

from dpcnn.export.conversion import int8_graph, to_light
from dpcnn.inference import pyramid
from dpcnn.network import Convolution

ODD_TEXTS = ["", "?", "invoices refunded", "qqq xyzzy", "快递 未知", "crash " * 40, "courier" * 20]


def assert_exports(network, texts):

    with torch.no_grad():
        expected = network.eval()(texts).numpy()
    scores = to_light(network).scores(network.encoder.tokenizer(texts))
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-4)


def in_8_bits(network, texts):
    return replace(to_light(network), graph=int8_graph(network, [network.encoder.tokenizer(texts)]))


@pytest.mark.parametrize("preset", ["paper", "tutorial"])
def test_presets_match_at_every_length(preset):
    network = make_network(preset, dropout=0.5)
    assert_exports(network, spell(network, make_documents(range(71))))


@each_variant
def test_variants_match(variant):
    network = make_network(**variant)
    assert_exports(network, spell(network, make_documents(LENGTHS)))


@pytest.mark.parametrize("settings", [{}, {"region_sizes": (1, 3), "padding": "wide"}, {"min_count": 10_000}])
def test_auto_matches_on_known_and_unknown_words(settings, examples):
    texts = [*examples[0][:100], "invoiced refunds couriers " * 2]
    assert_exports(make_network("auto", texts=texts, **settings), ODD_TEXTS + examples[0][95:110])


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "auto"},
        {"preset": "auto", "maps": 64},
        {"preset": "paper", "maps": 50, "hidden": 33, "views": True},
        {"preset": "paper", "maps": 250, "depth": 3},
        {"preset": "tutorial", "maps": 17},
    ],
)
@pytest.mark.parametrize("int8", [False, True])
def test_scores_are_bit_identical_whatever_the_batch(int8, settings, examples):
    texts = ODD_TEXTS + examples[0][:30]
    network = make_network(texts=texts, **settings)
    path = in_8_bits(network, texts) if int8 else to_light(network)
    together = path.scores(network.encoder.tokenizer(texts * 4))
    for size in (1, 2, 5):
        batches = [network.encoder.tokenizer(texts[start : start + size]) for start in range(0, len(texts), size)]
        np.testing.assert_array_equal(np.tile(np.concatenate(list(map(path.scores, batches))), (4, 1)), together)


@pytest.mark.parametrize("depth", [1, 3, 15])
@pytest.mark.parametrize("pooling", ["centred", "trailing"])
@pytest.mark.parametrize("padding", ["same", "narrow", "wide"])
def test_long_documents_score_the_same_in_windows(padding, pooling, depth):
    """Known words stand only at a seam or at the end, so that the maxima are found there."""
    network = make_network(padding=padding, pooling=pooling, depth=depth, region_sizes=(2, 5), sum_shortcut=True)
    window, documents = pyramid._WINDOW, []
    for length in (window, window + 1, window + 3, window + 300, 2 * window - 1, 2 * window, 2 * window + 1):
        (words,) = make_documents([40], length)
        documents.append(([UNSEEN] * (window - 20) + words + [UNSEEN] * (window - 25) + words)[:length])
    assert_exports(network, spell(network, [["a"], *documents, []]))


@pytest.mark.parametrize("depth", [1, 5, 11])
@pytest.mark.parametrize("padding", ["same", "narrow", "wide"])
def test_windows_overlap_by_all_that_the_widest_region_sees(padding, depth, monkeypatch):
    monkeypatch.setattr(pyramid, "_WINDOW", 32)
    settings = {"region_input": "sequence", "region_sizes": (25,), "views": True, "sum_shortcut": True}
    network = make_network(padding=padding, depth=depth, **settings)
    assert_exports(network, spell(network, make_documents([33, 64, 65, 100, 255, 450])))


@pytest.mark.parametrize("settings", [{}, {"region_input": "vectors", "vector_dim": 4}, {"views": True}])
def test_int8_tables_stay_close(settings):
    network = make_network(depth=3, **settings)
    tokens, path = network.encoder.tokenizer(spell(network, make_documents(LENGTHS))), to_light(network)
    small = replace(path, tables={name: table.quantised() for name, table in path.tables.items()})
    assert {table.rows.dtype for table in small.tables.values()} == {np.dtype(np.int8)}
    np.testing.assert_allclose(small.scores(tokens), path.scores(tokens), atol=0.03)


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "auto"},
        {"preset": "tutorial"},
        {},
        {"depth": 1},
        {"depth": 3, "views": True},
        {"pooling": "trailing"},
    ],
)
def test_the_int8_graph_stays_close_and_cannot_saturate(settings):
    network = make_network(maps=16, **settings)
    texts = spell(network, make_documents(range(60)))
    tokens, path = network.encoder.tokenizer(texts), in_8_bits(network, texts)
    exact = to_light(network).scores(tokens)
    assert np.abs(path.scores(tokens) - exact).max() < 0.08 * np.abs(exact).max()
    rounded = [weight for weight in path.graph.weights.values() if weight.dtype == np.int8]
    assert len(rounded) == sum(isinstance(layer, Convolution) for layer in network.modules())
    assert all(2 * 255 * int(np.abs(weight).max()) < 2**15 for weight in rounded)


def test_int8_windows_and_many_small_runs_give_the_whole_batchs_scores(monkeypatch):
    network = make_network("auto")
    texts = spell(network, make_documents([33, 100, 450, *range(40), 0, 7]))
    tokens, path = network.encoder.tokenizer(texts), in_8_bits(network, texts)
    whole = path.scores(tokens)
    monkeypatch.setattr(pyramid, "_WINDOW", 32)
    np.testing.assert_array_equal(path.scores(tokens), whole)
