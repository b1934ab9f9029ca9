"""The report's line plots, as values and axes. The template draws them."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]
    percent: bool

    @classmethod
    def around(cls, title: str, values: list[float], percent: bool = True) -> "Axis":
        """Round ticks, about five, that take in all of `values`."""
        low, high = min(values), max(values)
        low = min(low, max(high - 0.04, 0))  # a flat line still needs a range
        rough = max(high - low, 0.04) / 5
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
        return cls(title, [tick * step for tick in range(first, max(last, first + 1) + 1)], percent)

    def place(self, value: float) -> float:
        """From 0 at the first tick to 1 at the last."""
        return round((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 4)

    def spell(self, value: float) -> str:
        return f"{100 * value:.3g}%" if self.percent else f"{value:.3g}"


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    lines: dict[str, list[tuple[float, float]]]


def plots(metrics: dict[str, Any], history: list[dict[str, Any]]) -> dict[str, Plot]:
    """By name, those plots for which there are figures."""
    multilabel, whole = "threshold" in metrics, [0.0, 1.0]
    bins = _line(metrics["calibration"], "probability", "accuracy")
    found = {
        "calibration": Plot(Axis.around("Stated probability", whole), Axis.around("Right", whole), {"Model": bins})
    }
    if multilabel:
        lines = {
            key.capitalize(): _line(metrics["thresholds"], "min_probability", key) for key in ("precision", "recall")
        }
        found["thresholds"] = _fitted("--min-probability", "Score", lines)
    else:
        lines = {"Model": _line(metrics["coverage"], "coverage", "accuracy")}
        found["coverage"] = _fitted("Texts answered", "Accuracy", lines, x_percent=True)
    if history:
        lines = {"Training": _line(history, "epoch", "loss"), "Validation": _line(history, "epoch", "valid_loss")}
        found["loss"] = _fitted("Epoch", "Loss", lines, y_percent=False)
    if scores := [(epoch, 1 - error) for epoch, error in _line(history, "epoch", "valid_error")]:
        found["validation"] = _fitted("Epoch", "Micro-F1" if multilabel else "Accuracy", {"Validation": scores})
    return found


def _line(entries: list[dict[str, Any]], x: str, y: str) -> list[tuple[float, float]]:
    return [(entry[x], entry[y]) for entry in entries if y in entry]


def _fitted(
    x: str, y: str, lines: dict[str, list[tuple[float, float]]], x_percent: bool = False, y_percent: bool = True
) -> Plot:
    xs, ys = zip(*(point for line in lines.values() for point in line), strict=True)
    drawn = {name: line for name, line in lines.items() if line}
    return Plot(Axis.around(x, [0, *xs], x_percent), Axis.around(y, list(ys), y_percent), drawn)
