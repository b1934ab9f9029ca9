"""One step of training."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dpcnn.config import Config
from dpcnn.network import DPCNN
from dpcnn.network.batch import Batch, to_device
from dpcnn.network.operations import DocumentSum
from dpcnn.text.layout import Level
from dpcnn.text.store import BLANK
from dpcnn.text.tokenizer import Tokens, batch_bounds
from dpcnn.training.corpus import Corpus
from dpcnn.training.hints import hint_losses
from dpcnn.training.losses import row_losses
from dpcnn.training.optimizers import Optimizer
from dpcnn.training.parallel import sum_gradients
from dpcnn.training.runtime import Runtime, rank, world_size

LONGEST_TEXT = 50_000  # tokens. Training reads a window of a longer text, since it must hold all that it reads
_ACTIVATIONS = 8_000_000  # positions times maps held at once; a larger batch adds up its gradient in parts

Objective = Callable[[Tensor], Tensor]  # from the network's outputs to a loss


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
        total += _add_gradient(network, batch, _objective(config, corpus, part, len(documents), runtime), runtime)
    if world_size() > 1:
        sum_gradients(optimizer)
    optimizer.step(rate, distinct=len(parts) == world_size() == 1)
    return total


def _objective(config: Config, corpus: Corpus, part: np.ndarray, batch_size: int, runtime: Runtime) -> Objective:
    """These documents' share of their batch's mean loss."""
    task, outputs = corpus.task, corpus.task.outputs
    targets = to_device(corpus.targets(part), runtime.device)
    weights = to_device(corpus.weights[part] / np.float32(batch_size), runtime.device)
    hints = None if corpus.hints is None else to_device(corpus.hints[part], runtime.device)

    def objective(logits: Tensor) -> Tensor:
        losses = row_losses(task, logits[:, :outputs], targets, config.label_smoothing or 0)
        if hints is not None:
            losses = losses + hint_losses(logits[:, outputs:], hints, outputs)
        return losses @ weights

    return objective


def _add_gradient(network: DPCNN, batch: Batch, objective: Objective, runtime: Runtime) -> Tensor:
    config, encoder = network.config, network.encoder
    with runtime.autocast(config):
        regions = encoder.regions(batch.lookups)
        dtype = torch.bfloat16 if torch.is_autocast_enabled(runtime.device.type) else torch.float32
    levels = [level._replace(mask=level.mask.to(dtype)) for level in batch.levels]

    def backpropagate(start: Tensor) -> tuple[Tensor, Tensor]:
        """The loss from these regions, and its gradient with respect to them."""
        start = start.detach().to(dtype).requires_grad_()
        with runtime.autocast(config):
            logits = network.head(encoder.encode_regions(start, levels))
        loss = objective(logits.float())
        loss.backward()
        assert start.grad is not None
        return loss.detach(), start.grad.float()

    loss, gradient = backpropagate(regions)
    if config.adversarial:
        gradient += backpropagate(_adversarial(regions.detach(), gradient, levels[0], config.adversarial))[1]
    regions.backward(gradient)
    return loss


def _adversarial(regions: Tensor, gradient: Tensor, level: Level[Tensor], size: float) -> Tensor:
    """Each text moved the way that raises its loss fastest, by `size` times its own norm (Miyato et al. 2017)."""
    squared_norms = torch.stack([torch.linalg.vector_norm(x, dim=1) for x in (regions, gradient)], 1).square()
    of_regions, of_gradient = DocumentSum.apply(squared_norms, level).T
    step_sizes = size * (of_regions / (of_gradient + 1e-30)).clamp(max=1e30).sqrt()
    with_gaps = functional.pad(step_sizes, (0, 1))
    return torch.addcmul(regions, gradient, with_gaps[level.owners])
