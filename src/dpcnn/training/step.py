"""One step of training, and the loss."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dpcnn.network import DPCNN
from dpcnn.network.batch import Batch, to_device
from dpcnn.network.operations import DocumentSum
from dpcnn.text.store import BLANK
from dpcnn.text.tokenizer import Tokens, batch_bounds
from dpcnn.training.corpus import Corpus
from dpcnn.training.optimizers import Optimizer
from dpcnn.training.parallel import sum_gradients
from dpcnn.training.runtime import Runtime, rank, world_size

LONGEST_TEXT = 50_000  # tokens. Training reads a window of a longer text, since it must hold all that it reads
_ACTIVATIONS = 8_000_000  # positions times maps held at once; a larger batch adds up its gradient in parts


def row_losses(scores: Tensor, targets: Tensor, multilabel: bool, smoothing: float = 0.0) -> Tensor:
    if multilabel:
        smoothed = targets * (1 - smoothing) + smoothing * targets.mean(1, keepdim=True)
        return functional.binary_cross_entropy_with_logits(scores, smoothed, reduction="none").sum(1)
    return functional.cross_entropy(scores, targets, reduction="none", label_smoothing=smoothing)


def parts_of(
    network: DPCNN, corpus: Corpus, documents: np.ndarray, place: float = 0.0
) -> list[tuple[np.ndarray, Tokens]]:
    """The documents in runs that fit in memory, with their tokens. `place`, from 0 to 1, moves the windows."""
    config, offsets = network.config, corpus.tokens.offsets
    starts, lengths = offsets[documents], offsets[documents + 1] - offsets[documents]
    read = np.minimum(lengths, config.fixed_length or LONGEST_TEXT)
    if not config.fixed_length:
        starts = starts + ((lengths - read) * place).astype(np.int64)
    runs = batch_bounds(np.maximum(read, config.fixed_length or 0) + 1, _ACTIVATIONS // (config.maps or 1))
    return [(documents[a:b], corpus.tokens.cut(starts[a:b], (starts + read)[a:b])) for a, b in runs or [(0, 0)]]


def train_step(
    network: DPCNN,
    optimizer: Optimizer,
    corpus: Corpus,
    documents: np.ndarray,
    step: int,
    rate: float,
    runtime: Runtime,
) -> Tensor:
    """Learn from one batch, and return this process's share of its mean loss, without waiting for the device."""
    config, total = network.config, torch.zeros((), device=runtime.device)
    random = np.random.default_rng([config.seed, step, rank()])  # a function of the step, so resuming needs no state
    generator = (
        torch.cuda.default_generators[runtime.device.index]
        if runtime.device.type == "cuda"
        else torch.default_generator
    )
    generator.manual_seed(int(random.integers(2**62)))
    mine = documents
    if world_size() > 1:  # deal them out by length, so that no process waits long for another
        lengths = corpus.tokens.offsets[documents + 1] - corpus.tokens.offsets[documents]
        mine = documents[np.argsort(lengths, kind="stable")][rank() :: world_size()]
    parts = parts_of(network, corpus, mine, random.random())
    for part, tokens in parts:
        if config.word_dropout:
            tokens.words[random.random(len(tokens.words)) < config.word_dropout] = BLANK
        batch = network.pack(tokens)
        optimizer.prepare(batch)
        targets = to_device(corpus.targets(part), runtime.device)
        weights = to_device(corpus.weights[part] / np.float32(len(documents)), runtime.device)
        total += _add_gradient(network, batch, targets, weights, corpus.labels.multilabel, runtime)
    if world_size() > 1:
        sum_gradients(optimizer)
    optimizer.step(rate, distinct=len(parts) == world_size() == 1)
    return total


def _add_gradient(
    network: DPCNN, batch: Batch, targets: Tensor, weights: Tensor, multilabel: bool, runtime: Runtime
) -> Tensor:
    config = network.config
    with runtime.autocast(config):
        regions = network.regions(network.regions.look_up(batch.lookups))
        kind = torch.bfloat16 if torch.is_autocast_enabled(runtime.device.type) else torch.float32
    layout = {name: value.to(kind) if name.startswith("mask") else value for name, value in batch.layout.items()}

    def descend(start: Tensor) -> tuple[Tensor, Tensor]:
        start = start.detach().to(kind).requires_grad_()
        with runtime.autocast(config):
            scores = network.classify(start, layout)
        loss = row_losses(scores.float(), targets, multilabel, config.label_smoothing) @ weights
        loss.backward()
        assert start.grad is not None
        return loss.detach(), start.grad.float()

    loss, gradient = descend(regions)
    if config.adversarial:  # Miyato et al. 2017: learn also from each text moved the way that raises its loss fastest
        clean, documents = regions.detach(), (layout["bounds0"], layout["owners0"])
        squares = torch.stack([torch.linalg.vector_norm(x, dim=1) for x in (clean, gradient)], 1).square()
        size, steepness = DocumentSum.apply(squares, *documents).T
        reach = functional.pad(config.adversarial * (size / (steepness + 1e-30)).clamp(max=1e30).sqrt(), (0, 1))
        gradient += descend(torch.addcmul(clean, gradient, reach[layout["owners0"], None]))[1]
    regions.backward(gradient)
    return loss
