"""The tv-embeddings' loss and its SGD steps. A step touches a few thousand scattered rows, so it is a compiled loop."""

from typing import NamedTuple

import numpy as np

from dpcnn.compiled import vectorised
from dpcnn.text.bags import Bags

_BATCH, _ABSENT_WEIGHT, _PUBLISHED_RATE = 100, 0.2, 5


class Layers(NamedTuple):
    """Each matrix's last row is its layer's bias; the output's bias is a last column instead."""

    hidden: np.ndarray  # [inputs + 1, dim]
    output: np.ndarray  # [outputs, dim + 1]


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
