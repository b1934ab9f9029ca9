"""Training the paper's four tv-embeddings: from a region, predict the words beside it (Johnson and Zhang 2015, 2017).

Each view trains on a thread of its own.
"""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from dpcnn.compiled import kernel
from dpcnn.config import Config
from dpcnn.errors import DPCNNError
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.pretrained.views import Views
from dpcnn.text.bags import Bags, Features
from dpcnn.text.encoder import Vocabulary, make_tokenizer
from dpcnn.text.ngrams import count_words, frequent_ngrams, frequent_words, most_frequent
from dpcnn.text.privacy import are_private
from dpcnn.text.tokenizer import Tokens, batch_bounds, gather_ranges
from dpcnn.training.progress import show_progress
from dpcnn.training.runtime import Pace, Runtime
from dpcnn.training.views.function_words import function_words
from dpcnn.training.views.steps import Layers, learn_regions

_WORDS, _NGRAMS, _LEAST = 30_000, 200_000, 5
_NEGATIVES = 5
_SHUFFLED = 200_000  # regions mixed at a time, from documents that were themselves shuffled
_PIECE = 10_000  # regions gathered at a time, so that they stay in the cache

log = logging.getLogger("dpcnn")


def pretrain_views(config: Config, tokens: Tokens, documents: np.ndarray, runtime: Runtime) -> Views:
    counts = count_words(tokens, documents)
    if np.count_nonzero(counts) < 2 or tokens.lengths[documents].max() < 4:  # a region needs words beside it
        raise DPCNNError("There is too little text to pretrain on. Check the file, and the text column (--text).")
    words = tokens.keys[frequent_words(tokens, counts, _WORDS)]
    words = words[~are_private(tokens, documents, words, np.ones(len(words), np.int8))]
    tallies = frequent_ngrams(tokens, documents, range(1, 4), _NGRAMS, _LEAST)
    ngrams = tallies["key"][~are_private(tokens, documents, tallies["key"].copy(), tallies["order"])]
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
    layers = {name: (EmbeddingTable.of(views[name], hidden[:-1]), hidden[-1]) for name, (hidden, _) in results.items()}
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
    lengths, pace = tokens.lengths, Pace(runtime)
    seen, total, loss = 0.0, config.view_epochs * int(lengths[documents].sum()), 0.0
    for _ in range(config.view_epochs):
        order = random.permutation(documents)
        for start, end in batch_bounds(lengths[order] + 1, _SHUFFLED):
            some = tokens.take(order[start:end])
            inputs, targets = view_examples(view, some, outputs, sides)
            regions = random.permutation(np.flatnonzero((np.diff(inputs.offsets) > 0) & (np.diff(targets.offsets) > 0)))
            pieces, losses = np.array_split(regions, max(len(regions) // _PIECE, 10)), 0.0
            for piece in pieces:
                if stop.is_set() or (done[0] >= 1 and runtime.seconds_left < 0):
                    return layers.hidden, loss
                rate = config.view_learning_rate * (0.1 if done[0] >= 0.8 else 1)
                x, y = (Bags(*gather_ranges(b.rows, b.offsets[piece], b.offsets[piece + 1])) for b in (inputs, targets))
                draws = random.integers(0, 2**16, (len(y.rows), _NEGATIVES), np.uint16)
                losses += learn_regions(x, y, draws, layers, velocity, rate, config.view_momentum)
                seen += len(some.words) / len(pieces)
                done[0] = pace.progress(seen / total)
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
