"""A shallow CNN that reads only tv-embeddings (Johnson and Zhang 2015), to answer unlabelled texts for a student.

What the views know thus reaches a model that lacks their size and their cost. The network is one layer over the views'
outputs, a maximum over each text, and a linear head. Those outputs are all positive and much alike, so they are centred
and partly whitened: on IMDB that takes a seventh off the error.
"""

import logging
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dpcnn.config import Config
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.network.operations import squash
from dpcnn.pretrained.views import Views
from dpcnn.text.bags import Bags
from dpcnn.text.tokenizer import Tokens, batch_bounds, gather_ranges
from dpcnn.training.corpus import Corpus
from dpcnn.training.loop import triangle
from dpcnn.training.losses import row_losses
from dpcnn.training.progress import show_progress
from dpcnn.training.runtime import Pace, Runtime

_MAPS = 256
_KEPT = 0.4  # of a text's regions, in a step. They overlap, so this is as accurate as all; one run of them is not
_WHITENING = 0.25  # the power of the covariance that is undone: 0 does worse, and so does the whole 0.5
_LEAST_VARIANCE = 0.01  # of a direction, as a share of the mean
_RATE, _DECAY, _DROPOUT, _SMOOTHING, _FIRST_SPREAD = 2e-2, 0.05, 0.1, 0.1, 0.03
_LONGEST = 5_000  # tokens read of a text
_SAMPLE, _AT_ONCE = 50_000, 5_000  # tokens: for the covariance, and in one batch of answers
_LARGEST_STEP = 200_000  # tokens, whatever `batch_size` is

log = logging.getLogger("dpcnn")


class Labeller(nn.Module):
    def __init__(self, views: Views, sample: Tokens, outputs: int) -> None:
        super().__init__()
        self.views = [
            (EmbeddingTable.of(view.vocabulary, np.asarray(view.rows)), torch.tensor(view.view_bias))
            for view in views.inputs().values()
        ]
        regions = self._regions(sample, np.arange(len(sample.words)))
        self.mean, self.whitening = regions.mean(0), _whitening(regions)
        self.weight = nn.Parameter(_FIRST_SPREAD * torch.randn(regions.shape[1], _MAPS))
        self.bias = nn.Parameter(torch.zeros(_MAPS))
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(_DROPOUT), nn.Linear(_MAPS, outputs))

    def forward(self, tokens: Tokens) -> Tensor:
        places = torch.arange(len(tokens.words))
        if self.training:
            places = places[torch.rand(len(places)) < _KEPT]
        regions = self._regions(tokens, places.numpy()) - self.mean
        maps = regions @ (self.whitening @ self.weight)
        starts = torch.searchsorted(places, torch.tensor(tokens.offsets[:-1]))
        strongest = functional.embedding_bag(torch.arange(len(places)), maps, starts, mode="max")
        return self.head(strongest + self.bias)

    def _regions(self, tokens: Tokens, places: np.ndarray) -> Tensor:
        """`[places, views * view_dim]`: every view's output for the regions round those tokens."""
        texts = np.arange(len(tokens.offsets))
        numbers = places + texts[:-1].repeat(tokens.lengths)[places]  # an empty bag follows each text's
        outputs = []
        for table, bias in self.views:
            bags = table.vocabulary.features.of_regions(tokens, table.vocabulary.index, tokens.offsets + texts)
            chosen = Bags(*gather_ranges(bags.rows, bags.offsets[numbers], bags.offsets[numbers + 1]))
            outputs.append(squash(torch.relu(torch.from_numpy(table.sum(chosen)) + bias)))
        return torch.cat(outputs, 1)


def label_by_views(views: Views, corpus: Corpus, config: Config, runtime: Runtime) -> Tensor:
    """Every document's logits, with zeros for the training rows. If time runs out there are none at all."""
    documents = np.append(corpus.valid, corpus.unlabeled)
    sample = _in_batches(corpus, np.random.default_rng(0).permutation(corpus.train), _SAMPLE)[0]
    labeller = Labeller(views, _read(corpus, sample), corpus.task.outputs)
    _train(labeller, corpus, config, runtime.part(0.5))

    logits = torch.zeros(len(corpus.tokens.lengths), corpus.task.outputs)
    batches = _in_batches(corpus, documents, _AT_ONCE)
    labeller.eval()
    with torch.no_grad(), show_progress("Answers") as bar:
        for done, batch in enumerate(batches, 1):
            if runtime.seconds_left < 0:
                log.info("The time budget is too small for views to help with the unlabelled texts.")
                return logits[:0]
            logits[batch] = labeller(_read(corpus, batch))
            bar.reach(done / len(batches))
    return logits


def _train(labeller: Labeller, corpus: Corpus, config: Config, runtime: Runtime) -> None:
    assert config.epochs and config.batch_size
    random = np.random.default_rng(config.seed)
    rows = np.concatenate([random.permutation(corpus.train) for _ in range(config.epochs)])
    batches = np.array_split(rows, math.ceil(len(rows) / config.batch_size))
    batches = [part for batch in batches for part in _in_batches(corpus, batch, _LARGEST_STEP)]
    optimizer, pace = torch.optim.AdamW(labeller.parameters(), weight_decay=_DECAY, fused=True), Pace(runtime)
    with show_progress("Labeller") as bar:
        for step, batch in enumerate(batches):
            if (progress := pace.progress((step + 0.5) / len(batches))) >= 1:
                break
            targets, weights = torch.from_numpy(corpus.targets(batch)), torch.from_numpy(corpus.weights[batch])
            losses = row_losses(corpus.task, labeller(_read(corpus, batch)), targets, _SMOOTHING)
            optimizer.zero_grad()
            (losses * weights).mean().backward()
            optimizer.param_groups[0]["lr"] = _RATE * triangle(progress)
            optimizer.step()
            bar.reach(progress)
        bar.reach(1)


def _whitening(regions: Tensor) -> Tensor:
    """A symmetric matrix that evens out the variances of all directions, and leaves an average one as it is."""
    variances, directions = torch.linalg.eigh(torch.cov(regions.double().T, correction=0))
    shares = variances / variances.mean().clamp(min=1e-12)
    return (directions * (shares + _LEAST_VARIANCE) ** -_WHITENING @ directions.T).float()


def _in_batches(corpus: Corpus, documents: np.ndarray, tokens: int) -> list[np.ndarray]:
    offsets = corpus.tokens.offsets  # `lengths` would go through the whole corpus, for every batch
    lengths = np.minimum(offsets[documents + 1] - offsets[documents], _LONGEST)
    return [documents[start:end] for start, end in batch_bounds(lengths + 1, tokens)]


def _read(corpus: Corpus, documents: np.ndarray) -> Tokens:
    starts, ends = corpus.tokens.offsets[documents], corpus.tokens.offsets[documents + 1]
    return corpus.tokens.cut(starts, np.minimum(ends, starts + _LONGEST))
