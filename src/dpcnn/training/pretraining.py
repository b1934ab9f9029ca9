"""Training the paper's four tv-embeddings: from a region, predict the words beside it (Johnson and Zhang 2015, 2017).

A step touches a few thousand scattered rows, so it is a compiled loop, and each view trains on a thread of its own.
"""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from dpcnn.compiled import kernel, vectorised
from dpcnn.config import Config
from dpcnn.errors import DPCNNError
from dpcnn.inference.tables import Table
from dpcnn.network.views import Views
from dpcnn.text.bags import Bags, Features
from dpcnn.text.encoder import Vocabulary, make_tokenizer
from dpcnn.text.ngrams import count_words, frequent_ngrams, most_frequent
from dpcnn.text.tokenizer import Tokens, batch_bounds, gather_ranges
from dpcnn.training.function_words import function_words
from dpcnn.training.progress import show_progress
from dpcnn.training.runtime import Runtime

_WORDS, _NGRAMS, _LEAST = 30_000, 200_000, 5
_BATCH, _NEGATIVES, _ABSENT_WEIGHT, _PUBLISHED_RATE = 100, 5, 0.2, 5
_SHUFFLED = 200_000  # regions mixed at a time, from documents that were themselves shuffled
_PIECE = 10_000  # regions gathered at a time, so that they stay in the cache

log = logging.getLogger("dpcnn")


class Layers(NamedTuple):
    """Each matrix's last row is its layer's bias; the output's bias is a last column instead."""

    hidden: np.ndarray  # [inputs + 1, dim]
    output: np.ndarray  # [outputs, dim + 1]


def pretrain_views(config: Config, tokens: Tokens, documents: np.ndarray, runtime: Runtime) -> Views:
    counts = count_words(tokens, documents)
    if np.count_nonzero(counts) < 2:
        raise DPCNNError("There is too little text to pretrain on. Check the file, and the text column (--text).")
    words = tokens.keys[most_frequent(counts, _WORDS)]
    ngrams = frequent_ngrams(tokens, documents, range(1, 4), _NGRAMS, _LEAST)["key"].copy()
    counts[function_words(tokens, documents, make_tokenizer(config))] = 0
    predicted, outputs = most_frequent(counts, _WORDS), np.full(len(counts), -1, np.int32)
    outputs[predicted] = np.arange(len(predicted))
    inputs = [("ngram", ngrams, 3), ("bow", words, 1)]
    views = {  # the slowest first, so that the threads end together
        f"{kind}{size}": Vocabulary(keys, Features((size,), order, binary=True))
        for size in (9, 5)
        for kind, keys, order in inputs
    }
    done, stop = np.zeros(len(views)), threading.Event()
    with ThreadPoolExecutor(runtime.threads) as pool, show_progress("Views") as bar:
        turns = -(-len(views) // runtime.threads)
        jobs = {
            name: pool.submit(
                _train_view,
                config,
                view,
                tokens,
                documents,
                outputs,
                runtime.part((n // runtime.threads + 1) / turns),
                done[n:],
                stop,
            )
            for n, (name, view) in enumerate(views.items())
        }
        try:
            while wait(jobs.values(), 0.2).not_done:
                bar.reach(done.mean())
        finally:
            stop.set()
        results = {name: job.result() for name, job in jobs.items()}
        bar.reach(1)
        bar.note("loss " + ", ".join(f"{loss:.2f} ({name})" for name, (_, loss) in results.items()))
    layers = {name: (Table.of(views[name], hidden[:-1]), hidden[-1]) for name, (hidden, _) in results.items()}
    return Views.of(config.tokens, config.keep_case, layers)


def _train_view(
    config: Config,
    view: Vocabulary,
    tokens: Tokens,
    documents: np.ndarray,
    outputs: np.ndarray,
    runtime: Runtime,
    done: np.ndarray,
    stop: threading.Event,
) -> tuple[np.ndarray, float]:
    """The hidden layer, and the loss at the end. `done[0]` follows the progress."""
    (size,), dim = view.features.sizes, config.view_dim
    random, sides = np.random.default_rng([config.seed, size, view.features.order]), 2 if size == 5 else 1
    shapes = (len(view) + 1, dim), ((outputs.max() + 1) * sides, dim + 1)
    layers = Layers(*(random.standard_normal(shape, np.float32) * np.float32(0.01) for shape in shapes))
    layers.hidden[-1] = layers.output[:, -1] = 0
    velocity = Layers(*(np.zeros((len(w) * bool(config.view_momentum), w.shape[1]), np.float32) for w in layers))
    lengths, allowed = tokens.lengths, runtime.seconds_left
    seen, total, loss = 0.0, config.view_epochs * int(lengths[documents].sum()), 0.0
    for _ in range(config.view_epochs):
        order = random.permutation(documents)
        for start, end in batch_bounds(lengths[order] + 1, _SHUFFLED):
            if stop.is_set() or done[0] >= 1:
                return layers.hidden, loss
            some = tokens.take(order[start:end])
            inputs, targets = view_examples(view, some, outputs, sides)
            regions = random.permutation(np.flatnonzero((np.diff(inputs.offsets) > 0) & (np.diff(targets.offsets) > 0)))
            pieces, losses = np.array_split(regions, max(len(regions) // _PIECE, 10)), 0.0
            for piece in pieces:
                rate = config.view_learning_rate * (0.1 if done[0] >= 0.8 else 1)
                x, y = (Bags(*gather_ranges(b.rows, b.offsets[piece], b.offsets[piece + 1])) for b in (inputs, targets))
                draws = random.integers(0, 2**16, (len(y.rows), _NEGATIVES), np.uint16)
                losses += learn_regions(x, y, draws, layers, velocity, rate, config.view_momentum)
                seen += len(some.words) / len(pieces)
                done[0] = max(seen / total, 1 - runtime.seconds_left / allowed if np.isfinite(allowed) else 0)
            loss = losses / len(regions) if len(regions) else loss
            if not loss < 1e6:
                raise DPCNNError(
                    "The views' loss diverged. Lower their rate, for example with --set view_learning_rate=0.5."
                )
    return layers.hidden, loss


def view_examples(view: Vocabulary, tokens: Tokens, outputs: np.ndarray, sides: int) -> tuple[Bags, Bags]:
    """The input and the target of the region round each token. `outputs` gives each word's output, or -1."""
    starts = tokens.offsets + np.arange(len(tokens.offsets))
    targets = _neighbours(tokens.offsets, outputs[tokens.words], view.features.sizes[0], sides)
    return view.features.of_regions(tokens, view.index, starts), Bags(*targets)


@kernel
def _neighbours(offsets: np.ndarray, outputs: np.ndarray, size: int, sides: int) -> tuple[np.ndarray, np.ndarray]:
    bags, rows = np.zeros(len(outputs) + len(offsets), np.int64), np.empty(2 * size * len(outputs) + 1, np.int32)
    count = 0
    for document in range(len(offsets) - 1):
        for centre in range(offsets[document], offsets[document + 1]):
            for side, first in enumerate((centre - size // 2 - size, centre + size // 2 + 1)):
                for token in range(max(first, offsets[document]), min(first + size, offsets[document + 1])):
                    rows[count], new = outputs[token] * sides + side % sides, outputs[token] >= 0
                    for earlier in range(bags[centre + document], count):
                        new &= rows[earlier] != rows[count]
                    count += new
            bags[centre + document + 1] = count
        bags[offsets[document + 1] + document + 1] = count
    return bags, rows[:count]


@vectorised
def learn_regions(
    inputs: Bags, targets: Bags, draws: np.ndarray, layers: Layers, velocity: Layers, rate: float, momentum: float
) -> float:
    """SGD on batches of consecutive regions; returns the summed loss.

    `draws[t] / 2**16` picks, among the batch's other regions, those in which target t's word is marked absent.
    """
    hidden, output = layers
    dim, total = hidden.shape[1], 0.0
    z, slopes, norms = (
        np.ones((_BATCH, dim + 1), np.float32),
        np.empty((_BATCH, dim), np.float32),
        np.empty(_BATCH, np.float32),
    )
    weight, change = np.empty(dim + 1, np.float32), np.empty(dim + 1, np.float32)
    latest = np.full(len(output), -1, np.int64)  # with `earlier`, a list for each word of its targets in the batch
    earlier, owners = np.empty(len(targets.rows), np.int64), np.empty(len(targets.rows), np.int64)
    marked, members = np.full(_BATCH, -1, np.int64), np.empty(_BATCH + 1, np.int64)
    # With momentum, gradients go to the velocities, and a row makes the moves that it has missed when it is next read.
    into_hidden, into_output = velocity if momentum else layers
    hidden_moved, output_moved = np.zeros(len(velocity.hidden), np.int64), np.zeros(len(velocity.output), np.int64)
    for first in range(0, len(inputs.offsets) - 1, _BATCH):
        regions = min(_BATCH, len(inputs.offsets) - 1 - first)
        # A short last batch takes a short step: at this rate, the mean of a few regions would throw the weights far.
        step, opened = np.float32(rate / _BATCH), targets.offsets[first]
        if momentum:
            read = np.append(inputs.rows[inputs.offsets[first] : inputs.offsets[first + regions]], len(hidden) - 1)
            _coast(hidden, velocity.hidden, momentum, hidden_moved, read, first // _BATCH)
            read = targets.rows[opened : targets.offsets[first + regions]].astype(np.int64)
            _coast(output, velocity.output, momentum, output_moved, read, first // _BATCH)
        for r in range(regions):
            for d in range(dim):
                z[r, d], slopes[r, d] = hidden[-1, d], 0
            for i in range(inputs.offsets[first + r], inputs.offsets[first + r + 1]):
                row = np.uint32(inputs.rows[i])
                for d in range(dim):
                    z[r, d] += hidden[row, d]
            squares = np.float32(1)
            for d in range(dim):
                z[r, d] = max(z[r, d], np.float32(0))
                squares += z[r, d] * z[r, d]
            norms[r] = np.float32(1) / np.sqrt(squares)
            for d in range(dim):
                z[r, d] *= norms[r]
            for t in range(targets.offsets[first + r], targets.offsets[first + r + 1]):
                earlier[t], owners[t], latest[targets.rows[t]] = latest[targets.rows[t]], r, t
        for t in range(opened, targets.offsets[first + regions]):
            word = np.uint32(targets.rows[t])
            if latest[word] != t:
                continue
            count, other = 0, t
            while other >= opened:
                marked[owners[other]], members[count] = t, owners[other]
                count, other = count + 1, earlier[other]
            present, other = count, t
            while other >= opened and regions > 1:
                for draw in range(draws.shape[1]):
                    r = int(np.int64(draws[other, draw])) * (regions - 1) >> 16
                    r += r >= owners[other]
                    members[count] = r
                    count += marked[r] != t
                    marked[r] = t
                other = earlier[other]
            for d in range(dim + 1):
                weight[d], change[d] = output[word, d], 0
            for member in range(count):
                region, guess = np.uint32(members[member]), np.float32(0)
                for d in range(dim + 1):
                    guess += weight[d] * z[region, d]
                miss = guess - np.float32(1) if member < present else guess
                error = miss if member < present else np.float32(_ABSENT_WEIGHT) * miss
                total += float(error * miss) / 2
                for d in range(dim):
                    slopes[region, d] += error * weight[d]
                    change[d] += error * z[region, d]
                change[dim] += error
            # For a word beside more than a tenth of the regions, the published rate would overshoot further each time.
            curvature = present + _ABSENT_WEIGHT * (count - present)
            stable = min(step, np.float32(max(rate / _PUBLISHED_RATE, 1) / curvature))
            for d in range(dim + 1):
                into_output[word, d] -= stable * change[d]
        for r in range(regions):
            along = np.float32(0)
            for d in range(dim):
                along += slopes[r, d] * z[r, d]
            for d in range(dim):
                change[d] = step * norms[r] * (slopes[r, d] - along * z[r, d]) * np.float32(z[r, d] > 0)
                into_hidden[-1, d] -= change[d]
            for i in range(inputs.offsets[first + r], inputs.offsets[first + r + 1]):
                row = np.uint32(inputs.rows[i])
                for d in range(dim):
                    into_hidden[row, d] -= change[d]
    batches = -(-(len(inputs.offsets) - 1) // _BATCH)
    _coast(hidden, velocity.hidden, momentum, hidden_moved, np.arange(len(hidden_moved)), batches)
    _coast(output, velocity.output, momentum, output_moved, np.arange(len(output_moved)), batches)
    return total


@vectorised
def _coast(
    weights: np.ndarray, velocity: np.ndarray, momentum: float, moved: np.ndarray, rows: np.ndarray, now: int
) -> None:
    """Bring `rows` to where they are after `now` steps. `moved` counts the steps that each row has made."""
    for row in rows:
        left = momentum ** (now - moved[row])
        reach, moved[row] = np.float32((1 - left) / (1 - momentum)), now
        for d in range(weights.shape[1] if reach else 0):
            weights[row, d] += reach * velocity[row, d]
            velocity[row, d] *= np.float32(left) * np.float32(
                abs(velocity[row, d]) * left > 1e-20
            )  # denormals are slow
