"""How figures are named, spelt and summed up, alike at the terminal and in the report."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcnn.shortening import some
from dpcnn.tasks import MultiLabel, Regression, SingleLabel

_SEPARATORS = re.compile(r"\s*[,;|#]\s*")


def percent(share: float, decimals: int = 1) -> str:
    return f"{share:.{decimals}%}"


def percent_reached(share: float) -> str:
    """Rounded down: whoever picks a threshold for 95% must not be given one that reaches 94.96%."""
    return percent(math.floor(share * 1000 + 1e-9) / 1000)


def number(value: float) -> str:
    """A score, in units that may be of any size: four digits, or all of its whole ones."""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return np.format_float_positional(value, 4, fractional=False, trim="-")


def _ratio(value: float) -> str:
    return f"{value:.3f}"


@dataclass(frozen=True)
class Figure:
    title: str
    note: str = ""
    spelling: Callable[[float], str] | None = None  # None for a share
    lower_is_better: bool = False

    def spell(self, value: float | None, decimals: int = 1) -> str:
        if value is None:
            return "undefined"
        return self.spelling(value) if self.spelling else percent(value, decimals)

    def spell_change(self, change: float) -> str:
        size = self.spelling(abs(change)) if self.spelling else f"{100 * abs(change):.2f}"
        return ("-" if change < 0 else "+") + size

    def spell_difference(self, difference: float, interval: list[float]) -> str:
        low, high = map(self.spell_change, interval)
        return f"{self.spell_change(difference)}{'' if self.spelling else ' points'} (95% interval {low} to {high})"

    def verdict(self, interval: list[float]) -> str:
        """What the interval of a difference, new less old, says."""
        low, high = interval
        if low <= 0 <= high:
            return "No clear difference"
        return "Better" if (high < 0) == self.lower_is_better else "Worse"


@dataclass(frozen=True)
class Part:
    """A label or a score, as part of a row's truth or of its answer."""

    name: str
    probability: float | None = None
    fault: str = ""  # "wrong" or "missed"


_CALIBRATION = Figure("Calibration error", "stated probability against accuracy")
_FIGURES = {
    SingleLabel.name: {
        "accuracy": Figure("Accuracy"),
        "top5_accuracy": Figure("Top-5 accuracy"),
        "macro_f1": Figure("Macro-F1"),
        "auroc": Figure("AUROC", "0.5 is chance", _ratio),
        "average_precision": Figure("Average precision", "of the positive class", _ratio),
        "calibration_error": _CALIBRATION,
        "answered": Figure("Answered"),
        "answered_accuracy": Figure("Accuracy when answered"),
    },
    MultiLabel.name: {
        "accuracy": Figure("Exact match"),
        "micro_f1": Figure("Micro-F1"),
        "macro_f1": Figure("Macro-F1"),
        "calibration_error": _CALIBRATION,
    },
    Regression.name: {
        "rmse": Figure("RMSE", spelling=number, lower_is_better=True),
        "mae": Figure("MAE", spelling=number, lower_is_better=True),
        "pearson": Figure("Pearson", "linear correlation", _ratio),
        "spearman": Figure("Spearman", "rank correlation", _ratio),
        "baseline_rmse": Figure("Baseline RMSE", "of always answering the mean", number),
    },
}


def headline(metrics: dict[str, Any]) -> dict[str, Figure]:
    """By key, the single figures that `metrics` has."""
    return {key: figure for key, figure in _FIGURES[metrics["task"]].items() if key in metrics}


def scored_classes(metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """The entries of the classes that both the model and the data have. No other can be called strong or weak."""
    unknown = set(metrics["unknown_labels"])
    return [entry for entry in metrics["classes"] if entry["support"] and entry["label"] not in unknown]


def remarks(metrics: dict[str, Any]) -> list[str]:
    """What a reader must know to understand a classifier's figures, a sentence or two each."""
    found = []
    if "positive_label" in metrics:
        found.append(f"The positive class is {some([metrics['positive_label']], spell=str)}.")
    if "answered" in metrics:
        found.append(
            f"The model answers only from probability {metrics['threshold']:.12g}. "
            "The other figures score its likeliest label on every row, answered or not."
        )
    if unknown := metrics["unknown_labels"]:
        rows, named = f"{metrics['unknown_rows']:,} row(s)", some(unknown, spell=str)
        found.append(f"The model lacks {len(unknown):,} label(s), on {rows}, which count as errors: {named}")
        known = {str(entry["label"]) for entry in metrics["classes"]} - set(map(str, unknown))
        if any(known.issuperset(_SEPARATORS.split(str(label))) for label in unknown):
            found.append("If a cell holds several labels, name what separates them with --label-separator.")
    if absent := metrics["classes_without_rows"]:
        found.append(f"The data has no rows of {len(absent):,} of the model's classes: {some(absent, 20, str)}")
    return found


def band_name(band: dict[str, float]) -> str:
    lowest, highest = number(band["lowest"]), number(band["highest"])
    return lowest if lowest == highest else f"{lowest} to {highest}"
