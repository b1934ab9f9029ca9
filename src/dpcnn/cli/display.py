"""Results for a person at a terminal. Every string is printed literally: no markup, emoji codes or escapes."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from dpcnn.cli.settings import write_settings
from dpcnn.inference.explanation import Explanation
from dpcnn.inference.predictor import Predictor
from dpcnn.inference.summary import validation_line
from dpcnn.terminal import printable

_MOST_CLASSES = 100
_MOST_PAIRS = 5
_MOST_PHRASES = 5
_SCORES = {"accuracy": "Accuracy", "micro_f1": "Micro-F1", "macro_f1": "Macro-F1"}
_PATHS = {"linear": "linear path alone", "pyramid": "pyramid alone"}


def show_metrics(metrics: dict[str, Any]) -> None:
    multilabel, classes = "threshold" in metrics, metrics["classes"]
    names = _SCORES | ({"accuracy": "Exact match"} if multilabel else {}) | {"calibration_error": "Calibration error"}
    scores = [(name, f"{metrics[key]:.2%}") for key, name in names.items() if key in metrics]
    _show_facts([("Rows", f"{metrics['rows']:,}"), *scores])
    if unknown := metrics["unknown_labels"]:
        _console().print(f"The model lacks these labels, so they count as errors: {_listed(unknown)}")
        _console().print("If a cell holds several labels, name what separates them with --label-separator.\n")
    title = "Classes"
    if len(classes) > _MOST_CLASSES:
        title = f"The {_MOST_CLASSES} weakest of {len(classes):,} classes (--json has all)"
        classes = sorted(classes, key=lambda entry: entry["f1"])[:_MOST_CLASSES]
    rows = [[c["label"], *_percents(c, "precision", "recall", "f1"), f"{c['support']:,}"] for c in classes]
    _show_table(title, ["Label"], ["Precision", "Recall", "F1", "Rows"], rows)
    pairs = [(_name(true), _name(given), f"{count:,}") for true, given, count in metrics["confusion"] if true != given]
    _show_table("Most often confused", ["True label", "Answer"], ["Rows"], pairs[:_MOST_PAIRS])
    if multilabel:
        title, levels = f"Thresholds (the model's is {metrics['threshold']:g})", metrics["thresholds"]
        keys = ["precision", "recall"]
    else:
        title, levels = "Answering only when sure", [level for level in metrics["coverage"] if level["coverage"] >= 0.5]
        keys = ["coverage", "accuracy"]
    rows = [[f"{level['min_probability']:.12g}", *_percents(level, *keys)] for level in levels]
    _show_table(title, ["--min-probability"], [key.capitalize() for key in keys], rows)


def show_predictions(batches: Iterable[tuple[list[str], dict[str, list[Any]]]]) -> None:
    """A table that grows as the batches come. Its lines are made by hand, as Rich lays out few thousand a second."""
    console = _console()
    widths: list[int] = []
    for texts, columns in batches:
        cells = _answer_cells(columns)
        needed = [max(map(cell_len, {name, *column})) for name, column in cells.items()]
        first, widths = not widths, list(map(max, needed, widths or needed))
        if first:
            console.print("  ".join([*map(set_cell_size, cells, widths), "Text"]), style="bold", soft_wrap=True)
        room = max(console.width - sum(widths) - 2 * len(widths), 20)
        padded = [[set_cell_size(cell, width) for cell in c] for c, width in zip(cells.values(), widths, strict=True)]
        rows = zip(*padded, (_shortened(text, room) for text in texts), strict=True)
        print("".join("  ".join(row) + "\n" for row in rows), end="", flush=True)


def show_explanation(explanation: Explanation) -> None:
    console, phrases = _console(), explanation.phrases
    console.print(Text.assemble((printable(explanation.label), "bold"), f"  {explanation.probability:.1%}\n"))
    console.print(explanation)
    console.print()
    for title, sign in [("Towards the label", 1), ("Against it", -1)]:
        side = [phrase for phrase in phrases if phrase.weight * sign > 0][:_MOST_PHRASES]
        rows = [(_shortened(p.text, 200), f"{p.weight:+.2f}", f"{p.start}:{p.end}") for p in side]
        _show_table(title, ["Phrase"], ["Log-odds", "Characters"], rows)
    if not phrases:
        console.print("No part of the text moved the answer.")


def show_model(predictor: Predictor) -> None:
    model, task, record = predictor.model, predictor.task, predictor.model.record
    layers, figures = record.get("layers", []), record.get("validation", {})
    facts = [
        ("Task", task.name),
        ("Preset", str(model.recipe.get("preset"))),
        ("File", f"{decimal(len(predictor.archive.content))}, format {predictor.archive.description['format']}"),
        ("Weights", f"{sum(layer['size'] for layer in layers):,}"),
    ]
    if task.classes:
        facts.append((f"Classes ({len(task.classes):,})", _listed(task.classes)))
    if task.threshold is not None:
        facts.append(("Threshold", f"a label is given from probability {task.threshold:g}"))
    if "training_rows" in record:
        facts.append(("Rows", f"{record['training_rows']:,} for training, {record['validation_rows']:,} held out"))
    if line := validation_line(model):
        facts.append((f"Validation {task.figure_name}", line))
    if scores := [f"{task.spell(figures[key])} {name}" for key, name in _PATHS.items() if key in figures]:
        facts.append(("On the same rows", ", ".join(scores)))
    if "reaching_pyramid" in figures:
        facts.append(("Reach the pyramid", f"{figures['reaching_pyramid']:.1%} of the validation texts"))
    _show_facts(facts)
    rows = [
        (layer["name"] + " (frozen)" * layer["frozen"], " x ".join(map(str, layer["shape"])), f"{layer['size']:,}")
        for layer in layers
    ]
    _show_table("Layers", ["Name"], ["Shape", "Weights"], rows)
    _console().print("Settings", style="bold")
    print(textwrap.indent(printable(write_settings(model.settings), keep="\n"), "  "), end="")


def _answer_cells(columns: dict[str, list[Any]]) -> dict[str, list[str]]:
    if "label" in columns:
        names = {label: "(unsure)" if label is None else printable(label) for label in set(columns["label"])}
        cells = {"Label": [names[label] for label in columns["label"]]}
        cells["Probability"] = [f"{probability:11.1%}" for probability in columns["probability"]]
    else:
        cells = {"Labels": list(map(_ranked, map(zip, columns["labels"], columns["probabilities"])))}
    if "top" in columns:
        cells["Top"] = [_ranked((entry["label"], entry["probability"]) for entry in top) for top in columns["top"]]
    return cells


def _ranked(answers: Iterable[tuple[Any, float]]) -> str:
    return ", ".join(f"{printable(label)} {probability:.1%}" for label, probability in answers) or _name(None)


def _name(label: Any) -> str:
    return "(none)" if label is None else printable(label)


def _listed(labels: list[Any]) -> str:
    more = len(labels) - _MOST_CLASSES
    return ", ".join(map(printable, labels[:_MOST_CLASSES])) + (f" and {more:,} more" if more > 0 else "")


def _shortened(text: str, width: int) -> str:
    shown = printable(text[: width + 1])
    return shown if len(text) <= width and cell_len(shown) <= width else set_cell_size(shown, width - 1) + "…"


def _percents(entry: dict[str, Any], *keys: str) -> list[str]:
    return [f"{entry[key]:.1%}" for key in keys]


def _show_facts(facts: list[tuple[str, str]]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for name, value in facts:
        grid.add_row(name, Text(value))
    _console().print(grid, "")


def _show_table(title: str, words: list[str], numbers: list[str], rows: Sequence[Sequence[Any]]) -> None:
    """`words` head the columns that are set left, and `numbers` those after them. Without rows there is no table."""
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim")
    for name in words + numbers:
        table.add_column(name, justify="left" if name in words else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    _console().print(Text(title, "bold"), table, "")


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)
