"""What a model answers: one label, several labels or a score. Each task knows its targets, decision and figures.

Three kinds of array, all `[texts, outputs]`, pass through a task:

    logits       what the two paths give
    predictions  what users see: probabilities, or a score in its own units
    targets      what training aims at: 0 and 1, a teacher's probabilities, or a standardised score
"""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from dpcnn.compiled import lean
from dpcnn.intervals import Z_95, wilson_interval


@dataclass(frozen=True)
class _Classification:
    classes: list[Any]

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @cached_property
    def labels(self) -> np.ndarray:
        """The classes as an array: of numbers if all have one numeric type, and otherwise of objects."""
        numeric = len(set(map(type, self.classes))) == 1 and not isinstance(self.classes[0], str)
        return np.array(self.classes, None if numeric else object)

    def targets(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.astype(np.float32)

    def error_as_figure(self, error: float) -> float:
        """The figure for an error that the training loop measured."""
        return 1 - error

    def interval(self, figure: float, rows: float) -> tuple[float, float]:
        return wilson_interval(figure, rows)

    def spell(self, figure: float) -> str:
        return f"{figure:.1%}"


@dataclass(frozen=True)
class SingleLabel(_Classification):
    threshold: float | None = None  # below this probability there is no answer

    name: ClassVar = "single-label"
    figure_name: ClassVar = "accuracy"

    @property
    def logits_decide(self) -> bool:
        """Whether `decide` may be given logits, which spares working out the probabilities."""
        return self.threshold is None

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        probabilities = np.empty(logits.shape)
        _softmax(logits, probabilities)
        return probabilities

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The place of each text's answer in `classes`, or -1 for no answer."""
        places = probabilities.argmax(1)
        if self.threshold is not None:
            places[probabilities.max(1) < self.threshold] = -1
        return places

    def answers(self, decisions: np.ndarray) -> np.ndarray:
        """An array of labels, with None for no answer."""
        labels = self.labels if self.threshold is None else np.array([*self.classes, None], object)
        return labels[decisions]

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """The answers as booleans."""
        return self.decide(probabilities)[:, None] == np.arange(self.outputs)

    def margins(self, logits: np.ndarray) -> np.ndarray:
        """How far each text's logits are from giving another label."""
        leads = np.empty(len(logits), np.float32)
        _lead(logits, leads)
        return leads

    def changed(self, logits: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Which texts get another answer from `others`."""
        return logits.argmax(1) != others.argmax(1)

    def evidence(self, logits: np.ndarray, output: int) -> np.ndarray:
        """What an explanation shares out among the words: a label's log-odds."""
        return logits[:, output] - np.logaddexp.reduce(np.delete(logits, output, 1), axis=1)

    def loss(self, logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each text's loss, and its gradient."""
        shifted = logits - logits.max(1, keepdims=True)
        odds = np.exp(shifted)
        totals = odds.sum(1, keepdims=True)
        return ((np.log(totals) - shifted) * targets).sum(1), odds / totals - targets

    def figure(self, logits: np.ndarray, targets: np.ndarray) -> float:
        return float(targets[np.arange(len(logits)), logits.argmax(1)].mean(dtype=np.float64))


@dataclass(frozen=True)
class MultiLabel(_Classification):
    threshold: float = 0.5  # from this probability a label applies

    name: ClassVar = "multi-label"
    figure_name: ClassVar = "micro-F1"
    logits_decide: ClassVar = False

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        probabilities = np.empty(logits.shape)
        _sigmoid(logits, probabilities)
        return probabilities

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Booleans: which labels apply."""
        return probabilities >= self.threshold

    def answers(self, decisions: np.ndarray) -> list[list[Any]]:
        """Each text's list of labels."""
        (places,) = decisions.ravel().nonzero()  # several times quicker than in two dimensions
        labels = self.labels[places % self.outputs].tolist()
        bounds = places.searchsorted(np.arange(0, decisions.size + 1, self.outputs)).tolist()
        return [labels[start:end] for start, end in pairwise(bounds)]

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        return self.decide(probabilities)

    def margins(self, logits: np.ndarray) -> np.ndarray:
        return np.abs(logits - self.threshold_logit).min(1)

    def changed(self, logits: np.ndarray, others: np.ndarray) -> np.ndarray:
        return ((logits >= self.threshold_logit) != (others >= self.threshold_logit)).any(1)

    def evidence(self, logits: np.ndarray, output: int) -> np.ndarray:
        return logits[:, output]

    def loss(self, logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (np.logaddexp(0, logits) - targets * logits).sum(1), self.predictions(logits) - targets

    def figure(self, logits: np.ndarray, targets: np.ndarray) -> float:
        chosen, true = logits >= self.threshold_logit, targets > 0.5
        return float(2 * (chosen & true).sum() / max(chosen.sum() + true.sum(), 1))

    @cached_property
    def threshold_logit(self) -> np.float32:
        with np.errstate(divide="ignore"):  # a threshold of 0 or 1
            return np.float32(np.log(self.threshold) - np.log1p(-self.threshold))


@dataclass(frozen=True)
class Regression:
    """The logit is the standardised score. Answers stay within the range of the training scores, if that is known."""

    mean: float = 0.0
    deviation: float = 1.0
    lowest: float | None = None
    highest: float | None = None

    name: ClassVar = "regression"
    figure_name: ClassVar = "RMSE"
    logits_decide: ClassVar = False
    outputs: ClassVar = 1
    threshold: ClassVar = None
    classes: ClassVar[list[Any]] = []
    labels: ClassVar = np.array([], object)

    def targets(self, predictions: np.ndarray) -> np.ndarray:
        return ((predictions - self.mean) / self.deviation).astype(np.float32)

    def predictions(self, logits: np.ndarray) -> np.ndarray:
        scores = self.mean + self.deviation * logits.astype(np.float64)
        return scores if self.lowest is None else scores.clip(self.lowest, self.highest)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0]

    def answers(self, decisions: np.ndarray) -> np.ndarray:
        return decisions

    def margins(self, logits: np.ndarray) -> np.ndarray:
        """Any change in the logit is another score."""
        return np.zeros(len(logits), np.float32)

    def changed(self, logits: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Which scores move by more than a tenth of the standard deviation."""
        return np.abs(logits - others)[:, 0] > 0.1

    def evidence(self, logits: np.ndarray, output: int) -> np.ndarray:
        return self.deviation * logits[:, output]

    def loss(self, logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.square(logits - targets).sum(1) / 2, logits - targets

    def figure(self, logits: np.ndarray, targets: np.ndarray) -> float:
        errors = self.targets(self.predictions(logits)) - targets
        return self.deviation * math.sqrt(np.square(errors).mean(dtype=np.float64))

    def error_as_figure(self, error: float) -> float:
        """The training loop measures the mean squared error."""
        return math.sqrt(error)

    def interval(self, figure: float, rows: float) -> tuple[float, float]:
        """For errors that are about normal, the logarithm of their RMSE has a variance of 1 / (2 rows)."""
        factor = math.exp(Z_95 / math.sqrt(2 * rows))
        return figure / factor, figure * factor

    def spell(self, figure: float) -> str:
        return f"{figure:.3g}"


Task = SingleLabel | MultiLabel | Regression
_BY_NAME: dict[str, Any] = {kind.name: kind for kind in (SingleLabel, MultiLabel, Regression)}


def describe_task(task: Task) -> dict[str, Any]:
    return {"name": task.name, **asdict(task)}


def read_task(description: dict[str, Any]) -> Task:
    values = dict(description)
    return _BY_NAME[values.pop("name")](**values)


# Plain loops round a row alike wherever it stands in a batch.


@lean
def _softmax(logits: np.ndarray, probabilities: np.ndarray) -> None:
    for row in range(len(logits)):
        top, total = np.float32(-np.inf), 0.0
        for column in range(logits.shape[1]):
            top = max(top, logits[row, column])
        for column in range(logits.shape[1]):
            gap = top - logits[row, column]  # float32's exp would round a tiny one away, and make a tie
            probabilities[row, column] = np.exp(-gap) if gap > 1e-6 else 1.0 - gap
            total += probabilities[row, column]
        for column in range(logits.shape[1]):
            probabilities[row, column] /= total


@lean
def _sigmoid(logits: np.ndarray, probabilities: np.ndarray) -> None:
    for row in range(len(logits)):
        for column in range(logits.shape[1]):
            probabilities[row, column] = 1 / (1 + np.exp(-np.float64(logits[row, column])))


@lean
def _lead(logits: np.ndarray, leads: np.ndarray) -> None:
    """The highest logit of each row less the second highest."""
    for row in range(len(logits)):
        best = second = np.float32(-np.inf)
        for column in range(logits.shape[1]):
            logit = logits[row, column]
            lower = logit if logit < best else best
            second = lower if lower > second else second
            best = logit if logit > best else best
        leads[row] = best - second
