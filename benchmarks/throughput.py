"""Training speed beside the same networks in padded PyTorch. It is the `training` part of speed.py."""

import resource
import time

import corpora
import numpy as np
import padded
import torch

from dpcnn.config import configure
from dpcnn.data.labels import encode_labels
from dpcnn.network import DPCNN
from dpcnn.text.hashing import find_all
from dpcnn.text.layout import lay_out
from dpcnn.training import pipeline
from dpcnn.training.corpus import InMemory
from dpcnn.training.optimizers import Optimizer
from dpcnn.training.runtime import Runtime
from dpcnn.training.step import train_step

CASES = [("paper", "imdb", 5), ("paper", "ag_news", 30), ("tutorial", "thucnews", 60)]  # and the steps to time
BASELINES = {"paper": padded.Paper, "tutorial": padded.Tutorial}


def prepare(folder, name, steps, **settings):
    """A network, its corpus, and shuffled batches of which the first few warm up."""
    texts, labels = corpora.read(folder, name, "train")
    config = configure(settings)
    _, corpus, inputs = pipeline.prepare(
        config, pipeline.Data(InMemory(texts, encode_labels(labels))), Runtime.of("cpu")
    )
    network = DPCNN(pipeline.size(config, corpus), inputs, corpus.task.outputs)
    order = np.random.default_rng(0).permutation(corpus.train)
    return network, corpus, order[: (steps + steps // 3) * config.batch_size].reshape(-1, config.batch_size)


def rate(step, batches, steps):
    for batch in batches[:-steps]:
        float(step(batch))
    began = time.perf_counter()
    losses = [step(batch) for batch in batches[-steps:]]
    float(losses[-1])  # waits for a GPU
    return batches[-steps:].size / (time.perf_counter() - began)


def packed_rate(folder, name, steps, threads, **settings):
    """Documents a second, from word numbers to updated weights."""
    runtime = Runtime.of(None, threads)
    with runtime.active(0):
        network, corpus, batches = prepare(folder, name, steps, **settings)
        optimizer = Optimizer(network.to(runtime.device))
        return rate(lambda batch: train_step(network, optimizer, corpus, batch, 0, 1e-3, runtime), batches, steps)


def padded_rate(folder, name, steps, threads, preset):
    """Its batches are padded before the clock starts. Also returns the operations in an unpadded document."""
    runtime = Runtime.of(None, threads)
    with runtime.active(0):
        ours, corpus, batches = prepare(folder, name, steps, preset=preset)
        vocabulary, device = ours.tables["words"].vocabulary, runtime.device
        network = BASELINES[preset](len(vocabulary) + 1, corpus.task.outputs).to(device)
        optimizer, ids = network.optimizer(), find_all(vocabulary.index, corpus.tokens.keys) + 1
        ready = {
            b[0]: network.pad([ids[corpus.tokens.take(b[[i]]).words].tolist() for i in range(len(b))]) for b in batches
        }

        def step(batch):
            labels = torch.tensor(corpus.labels.codes[batch], dtype=torch.long, device=device)
            loss = torch.nn.functional.cross_entropy(network(ready[batch[0]].to(device)), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss.detach()

        levels = lay_out(ours.config, corpus.tokens.lengths[batches[-steps:].ravel()])
        positions = sum(level.starts[-1] / len(level.gaps) - 1 for level in levels)
        return rate(step, batches, steps), positions * 2 * 3 * (2 * 3 * 250 * 250)  # 2 convolutions, 3 products each


def peak(kind, threads):
    """The best rate of a large matrix product, as a 1 x 1 convolution: `torch.mm` is slower on some processors."""
    runtime, best = Runtime.of(None, threads), np.inf
    with runtime.active(0):
        x = torch.randn(1, 768, 1, 8192, dtype=kind, device=runtime.device).to(memory_format=torch.channels_last)
        weight = torch.randn(768, 768, 1, 1, dtype=kind, device=runtime.device)
        for _ in range(8):
            began = time.perf_counter()
            float(torch.conv2d(x, weight)[0, 0, 0, 0])
            best = min(best, time.perf_counter() - began)
    return 2 * 768 * 768 * 8192 / best


def report(folder, threads):
    peaks = {"float32": peak(torch.float32, threads)}
    peaks["auto"] = max(peak(torch.bfloat16, threads), peaks["float32"])
    rows = []
    for preset, name, steps in CASES:
        ours = {
            precision: packed_rate(folder, name, steps, threads, preset=preset, precision=precision)
            for precision in peaks
        }
        if not rows:
            print(
                f"Peak memory of {preset} on {name}: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB."
            )
        theirs, operations = padded_rate(folder, name, steps, threads, preset)
        cells = [f"{r:,.0f} ({r / theirs:.1f}x, {r * operations / peaks[p]:.0%} of peak)" for p, r in ours.items()]
        rows.append([f"`{preset}`, {name}", f"{theirs:,.0f}", *cells])
    print("Peak GFLOP/s:", {precision: round(value / 1e9) for precision, value in peaks.items()}, "\n")
    corpora.print_table(["documents a second", "padded", "packed, float32", "packed, default precision"], rows)
