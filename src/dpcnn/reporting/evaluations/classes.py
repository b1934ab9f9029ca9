"""What scoring one label a row and scoring several have in common."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dpcnn.intervals import wilson_interval
from dpcnn.reporting.confidence import calibration_bins, calibration_error
from dpcnn.reporting.evaluations.marks import Marks
from dpcnn.reporting.figures import Part
from dpcnn.reporting.measures import Interval, bootstrap_interval, share


@dataclass(frozen=True)
class ClassEvaluation:
    texts: list[str]  # empty unless they were kept
    classes: list[Any]  # the model's, then those that only the data has
    known: int  # how many of them are the model's
    truth: Marks
    best: Marks  # each row's likeliest label
    answers: Marks

    @property
    def rows(self) -> int:
        return len(self.best)

    @cached_property
    def hits(self) -> Marks:
        return self.answers[self.answers.among(self.truth)]

    @cached_property
    def wrong(self) -> Marks:
        return self.answers[~self.answers.among(self.truth)]

    @cached_property
    def missed(self) -> Marks:
        return self.truth[~self.truth.among(self.answers)]

    @cached_property
    def right(self) -> np.ndarray:
        """Whether each row got all of its labels and no other."""
        right = np.ones(self.rows, bool)
        right[self.missed.rows] = False
        right[self.wrong.rows] = False
        return right

    @cached_property
    def outcomes(self) -> tuple[np.ndarray, Marks]:
        """True codes, and the answers that they met: the hits, then each missed label with each wrong one of its row.

        A missed or wrong label that has no such partner meets NO_LABEL.
        """
        missed, wrong = self.missed.padded(self.wrong.rows), self.wrong.padded(self.missed.rows)
        first, last = wrong.rows.searchsorted(missed.rows), wrong.rows.searchsorted(missed.rows, "right")
        counts = last - first
        partners = np.arange(counts.sum()) + np.repeat(last - counts.cumsum(), counts)
        return np.append(self.hits.codes, missed.codes.repeat(counts)), Marks.joined([self.hits, wrong[partners]])

    def within(self, chosen: np.ndarray) -> "ClassEvaluation":
        """As if only the `chosen` classes were ever true or given."""
        return replace(
            self, truth=self.truth[chosen[self.truth.codes]], answers=self.answers[chosen[self.answers.codes]]
        )

    def counts(self, weights: np.ndarray | None = None) -> list[np.ndarray]:
        """For each class: how often it was rightly given, given, and true. `weights` say how much each row counts."""
        return [
            np.bincount(marks.codes, None if weights is None else weights[marks.rows], len(self.classes))
            for marks in (self.hits, self.answers, self.truth)
        ]

    def f1(self) -> np.ndarray:
        hits, given, support = self.counts()
        return share(2 * hits, given + support)

    def macro_f1(self, weights: np.ndarray | None = None) -> float:
        hits, given, support = self.counts(weights)
        return float(share(share(2 * hits, given + support).sum(), int(np.count_nonzero(given + support))))

    def micro_f1(self, weights: np.ndarray | None = None) -> float:
        hits, given, support = self.counts(weights)
        return float(share(2 * hits.sum(), given.sum() + support.sum()))

    def intervals(self) -> dict[str, Interval]:
        low, high = bootstrap_interval(self.macro_f1, self.rows)
        return {"accuracy": wilson_interval(self.right.mean(), self.rows), "macro_f1": (max(low, 0), min(high, 1))}

    def truth_of(self, row: int) -> list[Part]:
        return [Part(str(self.classes[code])) for code in self.truth.on(row).codes]

    def answer_to(self, row: int) -> list[Part]:
        """A row's whole answer, the likeliest label first."""
        answers, wrong = self.answers.on(row), self.wrong.on(row).codes
        ranked = answers[np.argsort(-answers.probabilities, kind="stable")]
        return [
            Part(str(self.classes[code]), probability, "wrong" if code in wrong else "")
            for code, probability in zip(ranked.codes, ranked.probabilities, strict=True)
        ]

    def _shared_metrics(self) -> dict[str, Any]:
        hits, given, support = self.counts()
        scores = {"precision": share(hits, given), "recall": share(hits, support), "f1": self.f1(), "support": support}
        confidence, correct = self.best.probabilities, self.best.among(self.truth)
        return {
            "rows": self.rows,
            "accuracy": float(self.right.mean()),
            "macro_f1": self.macro_f1(),
            "calibration_error": calibration_error(confidence, correct),
            "unknown_labels": self.classes[self.known :],
            "unknown_rows": len(np.unique(self.truth.rows[self.truth.codes >= self.known])),
            "classes_without_rows": [self.classes[code] for code in np.flatnonzero(support[: self.known] == 0)],
            "classes": [
                {"label": self.classes[code]} | {name: values[code].item() for name, values in scores.items()}
                for code in np.flatnonzero(given + support)
            ],
            "confusion": self._confusion(),
            "calibration": calibration_bins(confidence, correct),
        }

    def _confusion(self) -> list[list[Any]]:
        """The matrix's cells that are not zero, as [true label, answer, rows], the fullest first."""
        truth, answers = self.outcomes
        names = [None, *self.classes]  # NO_LABEL comes just before the first code
        cells, counts = np.unique((truth + 1) * len(names) + answers.codes + 1, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        ranked = zip(cells[order].tolist(), counts[order].tolist(), strict=True)
        return [[names[cell // len(names)], names[cell % len(names)], count] for cell, count in ranked]


def confused_pairs(cells: dict[tuple[Any, Any], int]) -> list[tuple[Any, Any, int, int]]:
    """Pairs of classes, the most often confused first, with how often each was taken for the other.

    `cells` counts rows by true class and answer.
    """
    pairs, seen = [], set()
    for (true, given), rows in Counter(cells).most_common():
        if true != given and (given, true) not in seen:
            seen.add((true, given))
            pairs.append((true, given, rows, cells.get((given, true), 0)))
    return sorted(pairs, key=lambda pair: -(pair[2] + pair[3]))
