"""Scoring a model that gives each text a number."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dpcnn.data.labels import Scores
from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.figures import Part, number
from dpcnn.reporting.measures import Interval, bootstrap_interval, pearson, spearman
from dpcnn.tasks import Regression

_MOST_VALUES = 11  # a scale such as 0 to 10 gets a band for each value
_BANDS = 5


@dataclass(frozen=True)
class RegressionEvaluation:
    texts: list[str]  # empty unless they were kept
    truth: np.ndarray
    answers: np.ndarray

    @staticmethod
    def observe(predictor: Predictor, texts: list[str], first_row: int) -> np.ndarray:
        return predictor.predict(texts)

    @classmethod
    def collect(
        cls, task: Regression, parts: list[np.ndarray], scores: Scores, texts: list[str]
    ) -> "RegressionEvaluation":
        return cls(texts, scores.values.astype(np.float64), np.concatenate(parts))

    @property
    def rows(self) -> int:
        return len(self.truth)

    @cached_property
    def errors(self) -> np.ndarray:
        return np.abs(self.answers - self.truth)

    def rmse(self, weights: np.ndarray | None = None) -> float:
        return math.sqrt(np.average(self.errors**2, weights=weights))

    def mae(self, weights: np.ndarray | None = None) -> float:
        return float(np.average(self.errors, weights=weights))

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        return {
            "task": Regression.name,
            "rows": self.rows,
            "rmse": self.rmse(),
            "mae": self.mae(),
            "pearson": pearson(self.answers, self.truth),
            "spearman": spearman(self.answers, self.truth),
            "baseline_rmse": float(self.truth.std()),
            "bands": self._bands(),
        }

    def intervals(self) -> dict[str, Interval]:
        found = {"rmse": bootstrap_interval(self.rmse, self.rows), "mae": bootstrap_interval(self.mae, self.rows)}
        return {key: (max(low, 0), high) for key, (low, high) in found.items()}

    def truth_of(self, row: int) -> list[Part]:
        return [Part(number(self.truth[row]))]

    def answer_to(self, row: int) -> list[Part]:
        return [Part(number(self.answers[row]))]

    def _bands(self) -> list[dict[str, float]]:
        """The rows by true score, which shows how far the answers are drawn towards the middle."""
        edges = np.unique(self.truth)
        if len(edges) > _MOST_VALUES:
            edges = np.linspace(edges[0], edges[-1], _BANDS, endpoint=False)
        band_of = edges.searchsorted(self.truth, "right")
        return [self._band(band_of == band) for band in np.unique(band_of)]

    def _band(self, rows: np.ndarray) -> dict[str, float]:
        return {
            "lowest": float(self.truth[rows].min()),
            "highest": float(self.truth[rows].max()),
            "rows": int(rows.sum()),
            "mean_answer": float(self.answers[rows].mean()),
            "mae": float(self.errors[rows].mean()),
        }
