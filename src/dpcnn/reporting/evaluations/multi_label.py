"""Scoring a model that gives each text any number of labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from dpcnn.data.labels import Labels
from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.confidence import precision_frontier
from dpcnn.reporting.evaluations.classes import ClassEvaluation
from dpcnn.reporting.evaluations.marks import Marks
from dpcnn.reporting.figures import Part
from dpcnn.reporting.measures import Interval, bootstrap_interval, share
from dpcnn.tasks import MultiLabel

_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)


class _Observed(NamedTuple):
    best: Marks
    likely: Marks


@dataclass(frozen=True)
class MultiLabelEvaluation(ClassEvaluation):
    threshold: float
    likely: Marks  # every label that one of the thresholds would give

    @staticmethod
    def observe(predictor: Predictor, texts: list[str], first_row: int) -> _Observed:
        """What must be kept of the predictions for some consecutive rows."""
        probabilities = predictor.predict_proba(texts)
        lowest = min(predictor.task.threshold or 0, *_THRESHOLDS)
        places, codes = (probabilities >= lowest).nonzero()
        likely = Marks(first_row + places, codes, probabilities[places, codes])
        return _Observed(Marks.likeliest(probabilities, first_row), likely)

    @classmethod
    def collect(
        cls, task: MultiLabel, parts: list[_Observed], labels: Labels, texts: list[str]
    ) -> "MultiLabelEvaluation":
        labels = labels.matched(task.classes)
        best = Marks.joined([part.best for part in parts])
        likely = Marks.joined([part.likely for part in parts])
        answers = likely[likely.probabilities >= task.threshold]
        return cls(texts, labels.classes, task.outputs, Marks.true(labels), best, answers, task.threshold, likely)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Plain values, fit for JSON. Accuracy counts the rows whose whole set is right."""
        own = {"micro_f1": self.micro_f1(), "threshold": self.threshold, "thresholds": self._thresholds()}
        return {"task": MultiLabel.name, **self._shared_metrics(), **own}

    def intervals(self) -> dict[str, Interval]:
        low, high = bootstrap_interval(self.micro_f1, self.rows)
        return super().intervals() | {"micro_f1": (max(low, 0), min(high, 1))}

    def frontier(self) -> list[tuple[float, int, int]]:
        return precision_frontier(self.likely.probabilities, self.likely.among(self.truth))

    def truth_of(self, row: int) -> list[Part]:
        codes, missed = self.truth.on(row).codes, self.missed.on(row).codes
        return [Part(str(self.classes[code]), fault="missed" if code in missed else "") for code in codes]

    def _thresholds(self) -> list[dict[str, float]]:
        true, levels = self.likely.among(self.truth), []
        for least in sorted({*_THRESHOLDS, self.threshold}):
            given = true[self.likely.probabilities >= least]
            if len(given) or least == self.threshold:
                precision, recall = float(share(given.sum(), len(given))), float(share(given.sum(), len(self.truth)))
                levels.append({"min_probability": least, "precision": precision, "recall": recall})
        return levels
