"""What some held-out rows should score."""

from dataclasses import dataclass

import numpy as np

from dpcnn.tasks import Task
from dpcnn.training.corpus import Corpus

_MOST_SCORES = 4_000_000  # rows times outputs on which a model is finished


@dataclass(frozen=True)
class Truth:
    task: Task
    targets: np.ndarray  # [rows, outputs]
    weights: np.ndarray

    @classmethod
    def of(cls, corpus: Corpus, rows: np.ndarray) -> "Truth":
        return cls(corpus.task, corpus.targets(rows), corpus.weights[rows])

    def __len__(self) -> int:
        return len(self.targets)

    def loss(self, logits: np.ndarray) -> float:
        """Summed over the weighted rows."""
        return self.loss_and_gradient(logits)[0]

    def loss_and_gradient(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        losses, gradient = self.task.loss(logits, self.targets)
        return float(np.sum(losses * self.weights, dtype=np.float64)), gradient * self.weights[:, None]

    def figure(self, logits: np.ndarray) -> float:
        return self.task.figure(logits, self.targets)


def affordable(corpus: Corpus, rows: np.ndarray) -> slice:
    """An even sample of `rows` whose scores are few enough to fit on."""
    return slice(None, None, len(rows) * corpus.task.outputs // _MOST_SCORES + 1)
