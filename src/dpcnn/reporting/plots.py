"""The report's plots, as values and axes. The template draws them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcnn.reporting.figures import number
from dpcnn.tasks import Task

_NARROWEST = 0.04  # of an axis's largest value, as a flat line still needs a range
_MOST_POINTS = 1_500
Line = list[tuple[float, float]]
Entries = list[dict[str, Any]]


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]
    percent: bool

    @classmethod
    def around(cls, title: str, values: list[float], percent: bool = True) -> "Axis":
        """Round ticks, about five, that take in all of `values`."""
        low, high = min(values), max(values)
        if high == low == 0:
            high = 1
        low = min(low, high - _NARROWEST * abs(high))
        rough = (high - low) / 5
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
        return cls(title, [tick * step for tick in range(first, last + 1)], percent)

    def place(self, value: float) -> float:
        """From 0 at the first tick to 1 at the last."""
        return round((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 4)

    def spell(self, value: float) -> str:
        return f"{100 * value:.3g}%" if self.percent else number(value)


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    lines: dict[str, Line]


def calibration(bins: Entries) -> Plot:
    line = _line(bins, "probability", "accuracy")
    return Plot(Axis.around("Stated probability", [0, 1]), Axis.around("Right", [0, 1]), {"Model": line})


def coverage(levels: Entries) -> Plot:
    return _fitted("Texts answered", "Accuracy", {"Model": _line(levels, "coverage", "accuracy")}, x_percent=True)


def thresholds(levels: Entries) -> Plot:
    lines = {key.capitalize(): _line(levels, "min_probability", key) for key in ("precision", "recall")}
    return _fitted("--min-probability", "Score", lines)


def scatter(truth: np.ndarray, answers: np.ndarray) -> Plot:
    """Answers by true score, on equal axes. Of many rows it shows a random sample."""
    rows = np.random.default_rng(0).permutation(len(truth))[:_MOST_POINTS]
    points = list(zip(truth[rows].tolist(), answers[rows].tolist(), strict=True))
    values = [value for point in points for value in point]
    return Plot(Axis.around("True score", values, False), Axis.around("Answer", values, False), {"Rows": points})


def training(history: Entries, task: Task) -> dict[str, Plot]:
    """By name, those curves for which the model has kept values."""
    curves = {}
    if history:
        lines = {"Training": _line(history, "epoch", "loss"), "Validation": _line(history, "epoch", "valid_loss")}
        curves["loss"] = _fitted("Epoch", "Loss", lines, y_percent=False)
    if scores := [(epoch, task.error_as_figure(error)) for epoch, error in _line(history, "epoch", "valid_error")]:
        title = f"Validation {task.figure_name}"
        curves["validation"] = _fitted("Epoch", title, {"Validation": scores}, y_percent=bool(task.classes))
    return curves


def _line(entries: Entries, x: str, y: str) -> Line:
    return [(entry[x], entry[y]) for entry in entries if y in entry]


def _fitted(x: str, y: str, lines: dict[str, Line], x_percent: bool = False, y_percent: bool = True) -> Plot:
    xs, ys = zip(*(point for line in lines.values() for point in line), strict=True)
    drawn = {name: line for name, line in lines.items() if line}
    return Plot(Axis.around(x, [0, *xs], x_percent), Axis.around(y, list(ys), y_percent), drawn)
