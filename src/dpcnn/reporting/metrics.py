"""A model's answers against the true labels, in memory that grows with the rows and never with rows times classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dpcnn.data.labels import Labelled
from dpcnn.errors import DPCNNError
from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.confidence import calibration_bins, calibration_error, coverage

__all__ = ["Evaluation", "calibration_error", "score_examples"]

NO_LABEL = -1
_MOST_SCORES = 2_000_000  # rows times classes held at once
_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_RESAMPLES = 200
_Z = 1.96  # standard errors in half of a 95% interval


@dataclass(frozen=True)
class Marks:
    """Labels put on rows, in the order of the rows: `rows[i]` has the class `codes[i]`."""

    rows: np.ndarray
    codes: np.ndarray
    probabilities: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray) -> "Marks":
        return Marks(self.rows[which], self.codes[which], self.probabilities[which])

    @classmethod
    def joined(cls, parts: list["Marks"]) -> "Marks":
        return cls(*map(np.concatenate, zip(*((p.rows, p.codes, p.probabilities) for p in parts), strict=True)))

    def among(self, others: "Marks") -> np.ndarray:
        return np.isin(self.rows << 16 | self.codes, others.rows << 16 | others.codes, assume_unique=True)


@dataclass(frozen=True)
class Evaluation:
    classes: list[Any]  # the model's, then those that only the data has
    known: int  # how many of them are the model's
    truth: Marks
    best: Marks  # each row's likeliest label
    likely: Marks  # of a multi-label model: every label that one of the thresholds would give
    threshold: float | None  # None for a single-label model
    texts: list[str]

    @cached_property
    def answers(self) -> Marks:
        return self.best if self.threshold is None else self.likely[self.likely.probabilities >= self.threshold]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Plain values, fit for JSON. With several labels a row, accuracy counts the rows whose whole set is right."""
        multilabel, confidence = self.threshold is not None, self.best.probabilities
        correct, (hits, given, support) = self.best.among(self.truth), self._counts()
        scores = {"precision": _share(hits, given), "recall": _share(hits, support)}
        scores |= {"f1": _share(2 * hits, given + support), "support": support}
        return {
            "rows": len(self.best),
            "accuracy": 1 - len(np.union1d(self._missed.rows, self.wrong.rows)) / len(self.best),
            **self._f1(),
            "calibration_error": calibration_error(confidence, correct),
            "unknown_labels": self.classes[self.known :],
            "classes": [
                {"label": self.classes[code]} | {name: values[code].item() for name, values in scores.items()}
                for code in np.flatnonzero(given + support)
            ],
            "confusion": self._confusion(),
            "calibration": calibration_bins(confidence, correct),
            **({"threshold": self.threshold} if multilabel else {}),
            **({"thresholds": self._thresholds()} if multilabel else {"coverage": coverage(confidence, correct)}),
        }

    @cached_property
    def outcomes(self) -> tuple[np.ndarray, Marks]:
        """True codes, and the answers that they met: the hits, then each missed label with each wrong one of its row.

        A missed or wrong label that has no such partner meets NO_LABEL.
        """
        missed, wrong = self._missed, self.wrong
        missed, wrong = _with_blanks(missed, wrong.rows), _with_blanks(wrong, missed.rows)
        first, last = wrong.rows.searchsorted(missed.rows), wrong.rows.searchsorted(missed.rows, "right")
        counts = last - first
        partners = np.arange(counts.sum()) + np.repeat(last - counts.cumsum(), counts)
        return np.append(self._hits.codes, missed.codes.repeat(counts)), Marks.joined([self._hits, wrong[partners]])

    def intervals(self) -> dict[str, tuple[float, float]]:
        """95% intervals: Wilson's for the accuracy, and from the bootstrap's standard error for the F1 scores."""
        rows, accuracy, generator = len(self.best), self.metrics["accuracy"], np.random.default_rng(0)
        centre = (accuracy * rows + _Z**2 / 2) / (rows + _Z**2)
        ranges = {"accuracy": (centre, _Z * (accuracy * (1 - accuracy) * rows + _Z**2 / 4) ** 0.5 / (rows + _Z**2))}
        draws = [self._f1(np.bincount(generator.integers(rows, size=rows), minlength=rows)) for _ in range(_RESAMPLES)]
        ranges |= {name: (self.metrics[name], _Z * float(np.std([draw[name] for draw in draws]))) for name in draws[0]}
        return {name: (max(middle - half, 0), min(middle + half, 1)) for name, (middle, half) in ranges.items()}

    @cached_property
    def _hits(self) -> Marks:
        return self.answers[self.answers.among(self.truth)]

    @cached_property
    def wrong(self) -> Marks:
        return self.answers[~self.answers.among(self.truth)]

    @cached_property
    def _missed(self) -> Marks:
        return self.truth[~self.truth.among(self.answers)]

    def _counts(self, weights: np.ndarray | None = None) -> list[np.ndarray]:
        """For each class: how often it was rightly given, given, and true."""
        return [
            np.bincount(marks.codes, None if weights is None else weights[marks.rows], len(self.classes))
            for marks in (self._hits, self.answers, self.truth)
        ]

    def _f1(self, weights: np.ndarray | None = None) -> dict[str, float]:
        hits, given, support = self._counts(weights)
        both = given + support
        scores = {"macro_f1": float(_share(_share(2 * hits, both).sum(), np.count_nonzero(both)))}
        return scores if self.threshold is None else scores | {"micro_f1": float(_share(2 * hits.sum(), both.sum()))}

    def _confusion(self) -> list[list[Any]]:
        """The matrix's cells that are not zero, as [true label, answer, rows], the fullest first."""
        (truth, answers), names = self.outcomes, [None, *self.classes]
        cells, counts = np.unique((truth + 1) * len(names) + answers.codes + 1, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        ranked = zip(cells[order].tolist(), counts[order].tolist(), strict=True)
        return [[names[cell // len(names)], names[cell % len(names)], count] for cell, count in ranked]

    def _thresholds(self) -> list[dict[str, float]]:
        true, levels = self.likely.among(self.truth), []
        for least in sorted({*_THRESHOLDS, self.threshold or 0.5}):
            given = true[self.likely.probabilities >= least]
            precision, recall = _share(given.sum(), [len(given), len(self.truth)]).tolist()
            levels.append({"min_probability": least, "precision": precision, "recall": recall})
        return levels


def score_examples(predictor: Predictor, examples: Labelled, keep_texts: bool = False) -> Evaluation:
    """Predict every example. Only a report needs `keep_texts`."""
    threshold, step = (
        predictor.task.threshold if predictor.task.name == "multi-label" else None,
        _MOST_SCORES // len(predictor.classes_),
    )
    best, likely, texts, rows = [], [], [], 0
    for chunk in examples:
        texts += chunk if keep_texts else []
        for start in range(0, len(chunk), step):
            scores = predictor.predict_proba(chunk[start : start + step])
            best.append(Marks(rows + np.arange(len(scores)), scores.argmax(1), scores.max(1)))
            if threshold is not None:
                places, codes = (scores >= min(threshold, *_THRESHOLDS)).nonzero()
                likely.append(Marks(rows + places, codes, scores[places, codes]))
            rows += len(scores)
    labels = examples.labels.matched(predictor.classes_)
    counts = np.ones(rows, int) if labels.offsets is None else np.diff(labels.offsets)
    if threshold is None and (odd := np.count_nonzero(counts != 1)):
        raise DPCNNError(
            f"The model gives each text one label, but {odd:,} row(s) of the data have several or none. "
            "Score it on rows with one label, or train a model on lists of labels."
        )
    truth = Marks(np.arange(rows).repeat(counts), labels.codes.astype(np.int64), np.ones(len(labels.codes)))
    top = Marks.joined(best)
    known = len(predictor.classes_)
    return Evaluation(labels.classes, known, truth, top, Marks.joined(likely) if likely else top, threshold, texts)


def _with_blanks(marks: Marks, rows: np.ndarray) -> Marks:
    """`marks`, and NO_LABEL on each of `rows` that has none."""
    bare = np.setdiff1d(rows, marks.rows)
    padded = Marks.joined([marks, Marks(bare, np.full(len(bare), NO_LABEL), np.zeros(len(bare)))])
    return padded[np.argsort(padded.rows, kind="stable")]


def _share(part: Any, whole: Any) -> np.ndarray:
    """A ratio of counts, and 0 of nothing."""
    return part / np.maximum(whole, 1)
