"""Small networks with lively weights, and their comparison with the reference."""

from dataclasses import fields, replace
from itertools import product

import numpy as np
import pytest
import reference
import torch
from reference import SHAPES, WORDS, Shape, key, make_documents, rows_of

from dpcnn.config import configure
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.network import DPCNN
from dpcnn.pretrained.inputs import gather_inputs, view_inputs
from dpcnn.pretrained.views import Views
from dpcnn.text.bags import Features
from dpcnn.text.encoder import Vocabulary, make_tokenizer
from dpcnn.text.store import TokenStore

CLASSES = 3
NARROW = {"maps": 6, "vector_dim": 7, "dropout": 0.0, "precision": "float32"}
LENGTHS = [0, 1, 2, 3, 4, 5, 6, 9, 16, 0, 23]

_REGIONS = product(["sequence", "bow", "ngram", "vectors", "mean"], ["same", "narrow", "wide"], [(4,), (1, 2, 5)])
VARIANTS = [
    *({"region_input": x, "padding": padding, "region_sizes": sizes, "depth": 5} for x, padding, sizes in _REGIONS),
    {"depth": 1},
    {"depth": 3, "region_sizes": (1,)},
    {"share_weights": True},
    {"hidden": 5, "depth": 7},
    {"pooling": "trailing", "depth": 7, "first_relu": True},
    {"region_input": "vectors", "vector_dim": 2, "depth": 3, "fixed_length": 9},
    {"views": True, "depth": 5},
    {"views": True, "depth": 5, "region_input": "none"},
    {"views": True, "depth": 3, "padding": "wide"},
    {"views": True, "preset": "tutorial"},
]
each_variant = pytest.mark.parametrize("variant", VARIANTS, ids=lambda v: "-".join(f"{k}={x}" for k, x in v.items()))


@pytest.fixture(autouse=True)
def one_thread():
    """Applies to the modules that import it. On matrices this small, more threads only wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def make_views(dim=4):
    random, layers = np.random.default_rng(0), {}
    grams = [(word,) for word in WORDS[2:]]
    longer = [*product(WORDS[:6], repeat=2), *product(WORDS[:6], repeat=3)]
    for name, entries, order in [("bow9", grams, 1), ("ngram5", grams + longer, 3)]:
        keys = np.array([key(*gram) for gram in entries], np.uint64)
        rows = random.standard_normal((len(keys) + 1, dim), np.float32)
        layers[name] = (
            EmbeddingTable.of(Vocabulary(keys, Features((int(name[-1]),), order, binary=True)), rows[1:]),
            rows[0],
        )
    return Views.of("words", False, layers)


def spell(network, documents):
    return [("" if network.config.tokens == "characters" else " ").join(words) for words in documents]


def make_network(preset="paper", views=False, texts=None, **settings):
    """Weights are drawn so that every layer, and every bias, shows in the scores."""
    config = configure({"preset": preset} | NARROW | settings)
    gap = "" if config.tokens == "characters" else " "
    store = TokenStore(make_tokenizer(config))
    documents = store.add([texts or [gap.join(words) for words in make_documents([40] * 5, 1, WORDS)]])
    inputs = gather_inputs(config, store.tokens(), documents) | view_inputs([make_views()] if views else [])
    network, generator = DPCNN(config, inputs, CLASSES), torch.Generator().manual_seed(0)
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            spread = 0.5 / config.maps**0.5 if "blocks" in name else 0.3
            weight.data.normal_(0, spread, generator=generator)
    return network


class Twin:
    """The reference, starting from a copy of a network's weights. Its shape is stated, not read from the network."""

    def __init__(self, network, preset="paper", **settings):
        self.network = network
        self.shape = replace(SHAPES[preset], **{f.name: settings[f.name] for f in fields(Shape) if f.name in settings})
        self.vocabularies = {name: rows_of(table.vocabulary.keys) for name, table in network.tables.items()}
        self.weights = {
            name: weight.detach().double().requires_grad_(weight.requires_grad)
            for name, weight in network.named_parameters()
        }

    def __call__(self, documents):
        return reference.scores(self.shape, self.weights, self.vocabularies, documents)


def assert_close(actual, expected, name="scores", tolerance=1e-4):
    torch.testing.assert_close(actual.double(), expected, rtol=tolerance, atol=tolerance, msg=lambda m: f"{name}: {m}")
