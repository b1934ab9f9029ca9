"""What turns a single-label model's logits into honest probabilities. It never changes the order of the classes."""

from dataclasses import dataclass

import numpy as np

from dpcnn.compiled import lean

LEAST_FACTOR = np.float32(1e-9)  # of the penalty; below it, probabilities would round to a tie


@dataclass(frozen=True)
class Calibration:
    """A heavy-tailed softmax: a class g below the highest logit has the odds `(1 + tail * g) ** (-slope / tail)`.

    As `tail` goes to 0 that is a plain softmax, which is too sure of clear texts wherever some labels are wrong.
    Before it, logits shrink by the share of a text's tokens that the pyramid knows, to the power `unknown_penalty`.
    """

    slope: float = 1.0
    tail: float = 0.0
    unknown_penalty: int = 0

    def apply(self, logits: np.ndarray, known_shares: np.ndarray | None = None) -> np.ndarray:
        """The logits whose softmax gives the probabilities. `known_shares` is needed only with a penalty."""
        if known_shares is not None:
            logits = logits * np.maximum(known_shares**self.unknown_penalty, LEAST_FACTOR)
        if not self.tail:
            return logits
        log_odds = np.empty(logits.shape, np.float32)
        _heavy_tailed(logits, np.float32(self.slope), np.float32(self.tail), log_odds)
        return log_odds


@lean
def _heavy_tailed(logits: np.ndarray, slope: np.float32, tail: np.float32, log_odds: np.ndarray) -> None:
    for row in range(len(logits)):
        top = np.float32(-np.inf)
        for column in range(logits.shape[1]):
            top = max(top, logits[row, column])
        for column in range(logits.shape[1]):
            log_odds[row, column] = -slope / tail * np.log1p(tail * (top - logits[row, column]))
