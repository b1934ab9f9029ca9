"""Dual coordinate descent (Hsieh et al. 2008) for one-against-rest SVMs and for ridge regression.

For each output it minimises `sum(weight**2 / variance) / 2 + sum(cost * loss)`, where the loss is the squared hinge or
the squared error. It needs no learning rate, and reads a block of documents at a time.
"""

from collections.abc import Callable

import numpy as np

from dpcnn.compiled import vectorised
from dpcnn.inference.linear import LinearPath
from dpcnn.training.linear.clock import Clock
from dpcnn.training.linear.vectors import Block, Vectors

BIAS_VARIANCE = 0.1
_WEIGHT, _VARIANCE = 0, 1

Targets = Callable[[np.ndarray], np.ndarray]  # document numbers to float32 [documents, outputs]


class Solver:
    """`costs` has one for each document of the corpus, and a document of cost 0 is left out.

    With `hinge`, targets are from 0 to 1, and one between them asks for a smaller margin. Without, they are scores.
    The weights' prior is centred on `start`, if there is one, and `weights` and `bias` are then the change to it.
    """

    def __init__(
        self,
        vectors: Vectors,
        targets: Targets,
        costs: np.ndarray,
        variances: np.ndarray,
        hinge: bool,
        start: LinearPath | None = None,
    ) -> None:
        self._vectors, self._targets, self._costs, self._hinge = vectors, targets, costs, hinge
        self._start = start
        # A weight lies beside its variance, so that both come with one miss of the cache.
        self._state = np.zeros((len(variances), 2, variances.shape[1]), np.float32)
        self._state[:, _VARIANCE] = variances
        self._duals: dict[int, np.ndarray] = {}
        self.weights = self._state[:, _WEIGHT]
        self.bias = np.zeros(variances.shape[1], np.float32)

    def run(self, epochs: int, seed: int, clock: Clock, share: float) -> None:
        """This is a `share` of the clock's work. All but the first epoch are cut short when time runs out."""
        random, blocks = np.random.default_rng(seed), len(self._vectors)
        for epoch in range(epochs):
            for number in random.permutation(blocks).tolist():
                if epoch and clock.late:
                    return
                self.descend(number, random)
                clock.advance(share / (epochs * blocks))

    def descend(self, number: int, random: np.random.Generator) -> None:
        """One step for each document of that block, in random order."""
        block = self._vectors[number]
        costs, targets = self._costs[block.documents], self._targets(block.documents)
        wanted = 2 * targets - 1 if self._hinge else targets
        duals = self._duals.setdefault(number, np.zeros_like(wanted))
        order = random.permutation(np.flatnonzero(costs))
        baseline = (
            self._start.scores(self._vectors.tokens.take(block.documents)) if self._start else np.zeros_like(wanted)
        )
        _descend(block, order, wanted, baseline, costs, self._hinge, duals, self._state, self.bias)


@vectorised
def _descend(
    block: Block,
    order: np.ndarray,
    wanted: np.ndarray,
    baseline: np.ndarray,
    costs: np.ndarray,
    hinge: bool,
    duals: np.ndarray,
    state: np.ndarray,
    bias: np.ndarray,
) -> None:
    """Set each document's duals to their best values, given all others. A dual has the sign of the side it pulls to."""
    _, offsets, features, values = block
    outputs = len(bias)
    scores, curvatures, steps = np.empty_like(bias), np.empty_like(bias), np.empty_like(bias)
    for document in order:
        start, end = np.uint64(offsets[document]), np.uint64(offsets[document + 1])  # unsigned indices need no checks
        slack = np.float32(0.5) / costs[document]
        for output in range(outputs):
            scores[output] = baseline[document, output] + bias[output]
            curvatures[output] = BIAS_VARIANCE + slack
        for place in range(start, end):
            feature, value = np.uint32(features[place]), values[place]
            for output in range(outputs):
                scores[output] += value * state[feature, _WEIGHT, output]
                curvatures[output] += value * value * state[feature, _VARIANCE, output]

        moved = False
        for output in range(outputs):
            before = duals[document, output]
            dual = before + (wanted[document, output] - scores[output] - slack * before) / curvatures[output]
            if hinge and (dual > 0) != (wanted[document, output] > 0):  # the document lies beyond its margin
                dual = np.float32(0)
            duals[document, output] = dual
            steps[output] = dual - before
            bias[output] += BIAS_VARIANCE * steps[output]
            moved |= dual != before
        if not moved:
            continue

        for place in range(start, end):
            feature, value = np.uint32(features[place]), values[place]
            for output in range(outputs):
                state[feature, _WEIGHT, output] += value * steps[output] * state[feature, _VARIANCE, output]
