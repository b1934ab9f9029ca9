"""Whether a new model is better than an old one: both on the same rows, paired row by row."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpcnn.data.columns import as_texts
from dpcnn.data.labels import Labelled, Labels, encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.inference.predictor import Predictor
from dpcnn.intervals import Z_95
from dpcnn.reporting.changes import comparison_remarks, figure_rows, quoted_rows
from dpcnn.reporting.evaluations.classes import ClassEvaluation
from dpcnn.reporting.evaluations.multi_label import MultiLabelEvaluation
from dpcnn.reporting.evaluations.regression import RegressionEvaluation
from dpcnn.reporting.evaluations.single_label import SingleLabelEvaluation
from dpcnn.reporting.figures import headline
from dpcnn.reporting.measures import Interval, bootstrap_interval
from dpcnn.reporting.metrics import Evaluation, score_models
from dpcnn.review.given import Given, all_scores, as_predictor
from dpcnn.tasks import MultiLabel, Regression, SingleLabel

_MARGIN = 0.1  # of the true scores' standard deviation: a smaller change in a row's error is neither fix nor break
_Classifier = SingleLabelEvaluation | MultiLabelEvaluation


@dataclass(frozen=True, repr=False)
class Comparison:
    """`fixed` and `broken` number the rows from 0, the clearest first. `summary` is plain values, fit for JSON."""

    new: Evaluation
    old: Evaluation
    fixed: np.ndarray
    broken: np.ndarray
    summary: dict[str, Any]

    def __repr__(self) -> str:
        summary = self.summary
        figure = headline(self.new.metrics)[summary["figure"]]
        difference = figure.spell_difference(summary["difference"], summary["interval"])
        return f"<Comparison: {figure.title} {difference}, {len(self.fixed):,} fixed, {len(self.broken):,} broken>"

    def for_report(self, old_name: str) -> dict[str, Any]:
        """The texts must have been kept."""
        return {
            "name": old_name,
            "summary": self.summary,
            "figures": figure_rows(self.new.metrics, self.summary),
            "remarks": comparison_remarks(self.new.metrics, self.summary),
            "fixed": quoted_rows(self.new, self.old, self.fixed),
            "broken": quoted_rows(self.new, self.old, self.broken),
        }


def compare(model: Any, texts: Any, labels: Any, *, against: Any) -> Comparison:
    """Score `model` and the older `against` on the same texts, with their labels or scores."""
    new, old = as_predictor(model), as_predictor(against)
    encode, _ = _TASKS[new.task.name]
    return compare_examples(new, old, Given(as_texts(texts, new.text_columns), encode(labels)))


def compare_examples(new: Predictor, old: Predictor, examples: Labelled, keep_texts: bool = False) -> Comparison:
    if new.task.name != old.task.name:
        raise DPCNNError(
            f"A {new.task.name} model cannot be compared with a {old.task.name} one. Evaluate each by itself."
        )
    _, pair = _TASKS[new.task.name]
    comparison = pair(*score_models([new, old], examples, keep_texts))
    old_figures = {key: comparison.old.metrics[key] for key in headline(comparison.old.metrics)}
    return replace(comparison, summary=comparison.summary | {"old_figures": old_figures})


def _regression(new: RegressionEvaluation, old: RegressionEvaluation) -> Comparison:
    margin = _MARGIN * float(new.truth.std())
    gains = old.errors - new.errors
    fixed, broken = _ranked(gains > margin, gains), _ranked(-gains > margin, -gains)
    interval = bootstrap_interval(lambda weights: new.rmse(weights) - old.rmse(weights), new.rows)
    summary = _difference(new.rows, len(fixed), len(broken), new.rmse(), old.rmse(), interval)
    return Comparison(new, old, fixed, broken, summary | {"figure": "rmse", "margin": margin, "classes": []})


def _single_label(new: SingleLabelEvaluation, old: SingleLabelEvaluation) -> Comparison:
    shared, _ = _shared_classes(new, old)
    rows = shared[new.truth.codes]
    on_shared = _accuracies(new.right[rows], old.right[rows]) if rows.any() else None
    return _classification(new, old, _accuracies(new.right, old.right) | {"figure": "accuracy"}, on_shared)


def _multi_label(new: MultiLabelEvaluation, old: MultiLabelEvaluation) -> Comparison:
    in_new, in_old = _shared_classes(new, old)
    on_shared = _micro_f1s(new.within(in_new), old.within(in_old)) if in_new.any() else None
    return _classification(new, old, _micro_f1s(new, old) | {"figure": "micro_f1"}, on_shared)


def _classification(
    new: _Classifier, old: _Classifier, summary: dict[str, Any], on_shared: dict[str, Any] | None
) -> Comparison:
    in_new, in_old = _shared_classes(new, old)
    only_new = [new.classes[code] for code in np.flatnonzero(~in_new[: new.known])]
    only_old = [old.classes[code] for code in np.flatnonzero(~in_old[: old.known])]
    summary = summary | {"classes": _changed_classes(new, old), "only_new": only_new, "only_old": only_old}
    summary["shared"] = on_shared if only_new or only_old else None
    # The surer both models were, the less a change is a matter of chance.
    sureness = np.minimum(new.best.probabilities, old.best.probabilities)
    fixed, broken = _ranked(new.right & ~old.right, sureness), _ranked(old.right & ~new.right, sureness)
    return Comparison(new, old, fixed, broken, summary)


def _accuracies(new: np.ndarray, old: np.ndarray) -> dict[str, Any]:
    """From whether each row is right. The interval is Agresti and Min's, which holds up when few rows change."""
    fixed, broken = int((new & ~old).sum()), int((old & ~new).sum())
    padded = len(new) + 2  # half a row is added to each of the four outcomes
    centre = (fixed - broken) / padded
    half = Z_95 * math.sqrt(fixed + broken + 1 - (fixed - broken) ** 2 / padded) / padded
    interval = (max(centre - half, -1), min(centre + half, 1))
    return _difference(len(new), fixed, broken, float(new.mean()), float(old.mean()), interval)


def _micro_f1s(new: ClassEvaluation, old: ClassEvaluation) -> dict[str, Any]:
    fixed, broken = int((new.right & ~old.right).sum()), int((old.right & ~new.right).sum())
    interval = bootstrap_interval(lambda weights: new.micro_f1(weights) - old.micro_f1(weights), new.rows)
    return _difference(new.rows, fixed, broken, new.micro_f1(), old.micro_f1(), interval)


def _difference(rows: int, fixed: int, broken: int, new: float, old: float, interval: Interval) -> dict[str, Any]:
    counts = {"rows": rows, "fixed": fixed, "broken": broken}
    return counts | {"old": old, "new": new, "difference": new - old, "interval": list(interval)}


def _changed_classes(new: ClassEvaluation, old: ClassEvaluation) -> list[dict[str, Any]]:
    """Those with rows in the data whose F1 changed, the largest change first."""
    new_f1, old_f1 = new.f1(), old.f1()
    _, _, support = new.counts()
    changed = [
        {"label": new.classes[code], "old_f1": float(old_f1[other]), "new_f1": float(new_f1[code]), "support": rows}
        for code, (other, rows) in enumerate(zip(_codes_in(old, new), support.tolist(), strict=True))
        if rows and old_f1[other] != new_f1[code]
    ]
    return sorted(changed, key=lambda entry: (-abs(entry["new_f1"] - entry["old_f1"]), -entry["support"]))


def _shared_classes(new: ClassEvaluation, old: ClassEvaluation) -> tuple[np.ndarray, np.ndarray]:
    """For each evaluation, which of its classes both models have."""
    in_new, in_old = _codes_in(old, new) < old.known, _codes_in(new, old) < new.known
    in_new[new.known :] = False
    in_old[old.known :] = False
    return in_new, in_old


def _codes_in(target: ClassEvaluation, source: ClassEvaluation) -> np.ndarray:
    """The code in `target` of each class of `source`. One that `target` lacks gets a code past its own."""
    return Labels(source.classes, np.arange(len(source.classes))).matched(target.classes).codes


def _ranked(chosen: np.ndarray, keys: np.ndarray) -> np.ndarray:
    (rows,) = chosen.nonzero()
    return rows[np.argsort(-keys[rows], kind="stable")]


_TASKS: dict[str, tuple[Callable[[Any], Any], Callable[..., Comparison]]] = {
    SingleLabel.name: (encode_labels, _single_label),
    MultiLabel.name: (encode_labels, _multi_label),
    Regression.name: (all_scores, _regression),
}
