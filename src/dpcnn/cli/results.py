"""An evaluation's figures, for a person at a terminal."""

from typing import Any

from dpcnn.cli.tables import show_facts, show_lines, show_table
from dpcnn.reporting.changes import comparison_remarks, figure_rows
from dpcnn.reporting.evaluations.classes import confused_pairs
from dpcnn.reporting.figures import band_name, headline, number, percent, percent_reached, remarks, scored_classes
from dpcnn.tasks import MultiLabel, Regression, SingleLabel

_MOST_CLASSES = 100
_MOST_PAIRS = 5
_MOST_CHANGED = 10
_LEAST_COVERAGE = 0.5


def show_metrics(metrics: dict[str, Any]) -> None:
    figures = [(figure.title, figure.spell(metrics[key], 2)) for key, figure in headline(metrics).items()]
    show_facts([("Rows", f"{metrics['rows']:,}"), *figures])
    _TABLES[metrics["task"]](metrics)


def show_comparison(metrics: dict[str, Any], against: dict[str, Any], old_name: str) -> None:
    show_table(f"Against {old_name}", ["Figure"], ["Old", "New"], figure_rows(metrics, against, 2))
    changed = [
        (entry["label"], percent(entry["old_f1"]), percent(entry["new_f1"]), f"{entry['support']:,}")
        for entry in against["classes"][:_MOST_CHANGED]
    ]
    show_table("Classes that changed most", ["Label"], ["Old F1", "New F1", "Rows"], changed)
    figure = headline(metrics)[against["figure"]]
    difference = figure.spell_difference(against["difference"], against["interval"])
    verdict = f"{figure.verdict(against['interval'])}. {figure.title} {difference}."
    show_lines([verdict, *comparison_remarks(metrics, against)])


def _single_label(metrics: dict[str, Any]) -> None:
    _show_classes(metrics)
    rows = [
        (f"{level['min_probability']:.12g}", percent(level["coverage"]), percent_reached(level["accuracy"]))
        for level in metrics["coverage"]
        if level["coverage"] >= _LEAST_COVERAGE
    ]
    show_table("Answering only when sure", ["--min-probability"], ["Coverage", "Accuracy"], rows)


def _multi_label(metrics: dict[str, Any]) -> None:
    _show_classes(metrics)
    rows = [
        (f"{level['min_probability']:.12g}", percent_reached(level["precision"]), percent(level["recall"]))
        for level in metrics["thresholds"]
    ]
    title = f"Thresholds (the model's is {metrics['threshold']:g})"
    show_table(title, ["--min-probability"], ["Precision", "Recall"], rows)


def _regression(metrics: dict[str, Any]) -> None:
    rows = [
        (band_name(band), number(band["mean_answer"]), number(band["mae"]), f"{band['rows']:,}")
        for band in metrics["bands"]
    ]
    show_table("By true score", ["Score"], ["Mean answer", "MAE", "Rows"], rows)


def _show_classes(metrics: dict[str, Any]) -> None:
    show_lines(remarks(metrics))
    title, classes = "Classes", scored_classes(metrics)
    if len(classes) > _MOST_CLASSES:
        title = f"The {_MOST_CLASSES} weakest of {len(classes):,} classes (--json has all)"
        classes = sorted(classes, key=lambda entry: entry["f1"])[:_MOST_CLASSES]
    rows = [
        (entry["label"], *(percent(entry[key]) for key in ("precision", "recall", "f1")), f"{entry['support']:,}")
        for entry in classes
    ]
    show_table(title, ["Label"], ["Precision", "Recall", "F1", "Rows"], rows)

    cells = {(true, given): count for true, given, count in metrics["confusion"] if None not in (true, given)}
    pairs = [
        (first, second, f"{forth:,}", f"{back:,}", f"{forth + back:,}")
        for first, second, forth, back in confused_pairs(cells)[:_MOST_PAIRS]
    ]
    show_table("Most often confused", ["A", "B"], ["A as B", "B as A", "Rows"], pairs)


_TABLES = {SingleLabel.name: _single_label, MultiLabel.name: _multi_label, Regression.name: _regression}
