"""Scoring a model that gives each text one label."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dpcnn.data.labels import Labels
from dpcnn.errors import DPCNNError
from dpcnn.inference.predictor import Predictor
from dpcnn.intervals import wilson_interval
from dpcnn.reporting.confidence import coverage, precision_frontier
from dpcnn.reporting.evaluations.classes import ClassEvaluation
from dpcnn.reporting.evaluations.marks import Marks
from dpcnn.reporting.measures import Interval, auroc, average_precision
from dpcnn.tasks import SingleLabel

_TOP = 5
_MANY_CLASSES = 20  # from here on, top-5 accuracy tells something


class _Observed(NamedTuple):
    best: Marks
    top: np.ndarray
    positive: np.ndarray


@dataclass(frozen=True)
class SingleLabelEvaluation(ClassEvaluation):
    """The answers are the likeliest labels, however unsure. What a stored threshold does to them is scored apart."""

    threshold: float | None
    top: np.ndarray  # [rows, 5] codes; with few classes, [rows, 0]
    positive: np.ndarray  # the probability of the last class, which of two is the positive one, as in scikit-learn

    @staticmethod
    def observe(predictor: Predictor, texts: list[str], first_row: int) -> _Observed:
        """What must be kept of the predictions for some consecutive rows."""
        probabilities = predictor.predict_proba(texts)
        many = probabilities.shape[1] >= _MANY_CLASSES
        top = probabilities.argpartition(-_TOP, axis=1)[:, -_TOP:] if many else np.empty((len(texts), 0))
        return _Observed(Marks.likeliest(probabilities, first_row), top.astype(np.int16), probabilities[:, -1].copy())

    @classmethod
    def collect(
        cls, task: SingleLabel, parts: list[_Observed], labels: Labels, texts: list[str]
    ) -> "SingleLabelEvaluation":
        labels = labels.matched(task.classes)
        if labels.offsets is not None and (odd := np.count_nonzero(np.diff(labels.offsets) != 1)):
            raise DPCNNError(
                f"The model gives each text one label, but {odd:,} row(s) of the data have several or none. "
                "Score it on rows with one label, or train a model on lists of labels."
            )
        best = Marks.joined([part.best for part in parts])
        top = np.concatenate([part.top for part in parts])
        positive = np.concatenate([part.positive for part in parts])
        return cls(texts, labels.classes, task.outputs, Marks.true(labels), best, best, task.threshold, top, positive)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        metrics = {"task": SingleLabel.name, **self._shared_metrics()}
        if self.known >= _MANY_CLASSES:
            metrics["top5_accuracy"] = float((self.top == self.truth.codes[:, None]).any(1).mean())
        if self.known == 2:
            metrics |= self._ranking()
        if self.threshold is not None:
            answered = self._answered()
            metrics["threshold"] = self.threshold
            metrics["answered"] = float(answered.mean())
            metrics["answered_accuracy"] = float(self.right[answered].mean()) if answered.any() else None
        return metrics | {"coverage": coverage(self.best.probabilities, self.right)}

    def intervals(self) -> dict[str, Interval]:
        rows = {"top5_accuracy": self.rows, "answered": self.rows, "answered_accuracy": int(self._answered().sum())}
        shares = {key: self.metrics[key] for key in rows if self.metrics.get(key) is not None}
        return super().intervals() | {key: wilson_interval(share, rows[key]) for key, share in shares.items()}

    def frontier(self) -> list[tuple[float, int, int]]:
        return precision_frontier(self.best.probabilities, self.right)

    def _answered(self) -> np.ndarray:
        return self.best.probabilities >= (self.threshold or 0)

    def _ranking(self) -> dict[str, Any]:
        known = self.truth.codes < self.known
        scores, positive = self.positive[known], self.truth.codes[known] == 1
        return {
            "positive_label": self.classes[1],
            "auroc": auroc(scores, positive),
            "average_precision": average_precision(scores, positive),
        }
