"""A network from the user's own loop, saved, served and loaded."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from conftest import make_examples
from networks import LENGTHS, each_variant, make_network, one_thread, spell  # noqa: F401
from reference import make_documents
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

import dpcnn
from dpcnn.network import DPCNN

TEXTS = [*make_examples(40)[0], "", "refunding qzx"]


def assert_round_trip(network, texts, path):
    state = torch.get_rng_state()
    network.train().save(path, classes=["z", "a", 7])
    loaded, predictor = type(network).load(path), dpcnn.load(path)
    assert network.training and torch.equal(state, torch.get_rng_state())
    expected = network.eval()(texts).detach()
    np.testing.assert_allclose(predictor.predict_proba(texts), expected.softmax(1), atol=1e-4)
    assert predictor.classes_.tolist() == loaded.classes == ["z", "a", 7]
    assert {array.dtype for array in predictor.model.pyramid.graph.weights.values()} == {np.dtype(np.float32)}
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), atol=1e-5, rtol=1e-5)
    assert [w.requires_grad for w in loaded.parameters()] == [w.requires_grad for w in network.parameters()]


@pytest.mark.parametrize("preset", ["auto", "paper", "tutorial"])
def test_presets_come_back_with_the_same_weights(preset, tmp_path):
    assert_round_trip(make_network(preset, texts=TEXTS[:40], dropout=0.5, hidden=4), TEXTS, tmp_path / "own.dpcnn")


@each_variant
def test_variants_come_back_with_the_same_weights(variant, tmp_path):
    network = make_network(**variant)
    assert_round_trip(network, spell(network, make_documents(LENGTHS)), tmp_path / "own.dpcnn")


def test_a_trained_model_becomes_a_network(model_path):
    model = dpcnn.load(model_path).model
    expected = model.pyramid.scores(model.tokenizer(TEXTS))
    assert model.pyramid.graph.quantised
    np.testing.assert_allclose(DPCNN.load(model_path)(TEXTS).detach(), expected, atol=0.05 * np.abs(expected).max())


def test_several_labels_and_scores(tmp_path):
    network, path = DPCNN.for_texts(TEXTS, 2, maps=4).eval(), tmp_path / "own.dpcnn"
    network.save(path, ["a", "b"], multilabel=True)
    np.testing.assert_allclose(dpcnn.load(path).predict_proba(TEXTS), network(TEXTS).sigmoid().detach(), atol=1e-5)
    DPCNN.load(path).save(path)
    assert dpcnn.load(path).task.name == "multi-label"
    network = DPCNN.for_texts(TEXTS, 1, maps=4).eval()
    network.save(path)
    np.testing.assert_allclose(dpcnn.load(path).predict(TEXTS), network(TEXTS).detach()[:, 0], atol=1e-5)
    for classes in (["a", "b"], ["a"], "a"):
        with pytest.raises(dpcnn.DPCNNError, match="classes"):
            network.save(path, classes)


@pytest.mark.parametrize("preset", ["auto", "paper", "tutorial"])
@pytest.mark.parametrize("other_texts", [TEXTS[39::-1], TEXTS[:3]])
def test_a_state_dict_carries_the_vocabulary(preset, other_texts):
    network, other = make_network(preset, texts=TEXTS[:40]), make_network(preset, texts=other_texts)
    state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    other.load_state_dict(safetensors.torch.load(safetensors.torch.save(state)))
    assert torch.equal(other(TEXTS), network(TEXTS))


class Gated(DPCNN):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.gate = nn.Parameter(torch.ones(self.encoder.width))
        self.temperature = nn.Parameter(torch.tensor(3.0))
        self.first, self.tied = (nn.Linear(self.encoder.width, self.encoder.width) for _ in range(2))
        self.tied.weight = self.first.weight
        self.mixer = nn.Sequential(nn.LayerNorm(self.encoder.width), nn.GELU(), nn.SiLU(), nn.Tanh())

    def forward(self, texts):
        vectors = self.tied(self.first(self.encoder(texts)))
        return self.head(2 * self.mixer(vectors) * self.gate.sigmoid() - vectors / self.temperature + 1)


def test_a_changed_network_is_served_and_loads_only_as_itself(tmp_path):
    assert_round_trip(Gated.for_texts(TEXTS, 3, maps=4), TEXTS, path := tmp_path / "own.dpcnn")
    with pytest.raises(dpcnn.DPCNNError, match="differ in first"):
        DPCNN.load(path)
    network = make_network(hidden=5)
    network.head.relu = nn.Tanh()
    network.save(path)
    with pytest.raises(dpcnn.DPCNNError, match="give other scores"):
        DPCNN.load(path)


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Sorting(nn.Module):
    def forward(self, x):
        return x.cumsum(1)


@pytest.mark.parametrize(
    "layer", [nn.Softplus(), nn.GRUCell(5, 5), Branching(), Sorting(), weight_norm(nn.Linear(5, 5))]
)
def test_a_layer_that_cannot_be_exported_is_named(layer, tmp_path):
    network = make_network(hidden=5)
    network.head.relu = layer
    with pytest.raises(dpcnn.DPCNNError, match=r"layer head\.relu .*cannot be exported"):
        network.save(tmp_path / "own.dpcnn")
    assert not list(tmp_path.iterdir())


def test_the_worked_example(tmp_path, data_path):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/own_network.py"))["main"](data_path, tmp_path / "m.dpcnn")
    texts, labels = make_examples(90, seed=1)
    assert np.mean(dpcnn.load(tmp_path / "m.dpcnn").predict(texts) == np.array(labels)) > 0.9
