"""The one rule that sends a text down the linear path alone, or down both paths."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpcnn.tasks import Task


@dataclass(frozen=True)
class Mix:
    """A text whose early logits have a margin of at least `exit_margin` exits with them. Others get joined logits.

    early   = exit_scale * linear scores + exit_bias
    joined  = linear * linear scores + pyramid * pyramid scores + bias
    """

    linear: float = 0.0
    pyramid: float = 1.0
    bias: list[float] | float = 0.0
    exit_scale: float = 1.0
    exit_bias: list[float] | float = 0.0
    exit_margin: float | None = None  # None turns the exit off

    def early(self, linear: np.ndarray) -> np.ndarray:
        logits = linear * self._exit_scale
        logits += self._biases[0]
        return logits

    def joined(self, linear: np.ndarray | None, pyramid: np.ndarray) -> np.ndarray:
        own = self.pyramid * pyramid
        return (own if linear is None else self.linear * linear + own) + self._biases[1]

    def route(
        self, task: Task, linear: np.ndarray | None, pyramid: Callable[[np.ndarray | None], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each text's logits, and which rows reached the pyramid. `pyramid` scores some rows or, given None, all."""
        if linear is None or self.exit_margin is None:
            logits = self.joined(linear, pyramid(None))
            return logits, np.arange(len(logits))
        logits = self.early(linear)
        (unsure,) = (task.margins(logits) < self.exit_margin).nonzero()
        if 0 < len(unsure) == len(logits):  # spares a lone text the selection
            return self.joined(linear, pyramid(None)), unsure
        if len(unsure):
            logits[unsure] = self.joined(linear[unsure], pyramid(unsure))
        return logits, unsure

    @cached_property
    def _exit_scale(self) -> np.ndarray:
        return np.array(self.exit_scale, np.float32)  # NumPy is quicker with an array than with a number

    @cached_property
    def _biases(self) -> tuple[np.ndarray, np.ndarray]:
        """As rows, so that a lone text needs no broadcasting."""
        return np.array(self.exit_bias, np.float32, ndmin=2), np.array(self.bias, np.float32, ndmin=2)
