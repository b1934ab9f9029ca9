"""Predictions, explanations and models, for a person at a terminal."""

import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.filesize import decimal
from rich.text import Text

from dpcnn.cli.settings import write_settings
from dpcnn.cli.tables import plain_console, show_facts, show_table
from dpcnn.inference.explanation import Explanation
from dpcnn.inference.predictor import Predictor
from dpcnn.inference.summary import validation_line
from dpcnn.reporting.figures import number
from dpcnn.shortening import some
from dpcnn.terminal import printable

_MOST_CLASSES = 100
_MOST_PHRASES = 5
_PATHS = {"linear": "linear path alone", "pyramid": "pyramid alone"}


class _Wording(NamedTuple):
    towards: str
    against: str
    unit: str
    spelling: str


_LABEL_WORDING = _Wording("Towards the label", "Against it", "Log-odds", "+.2f")
_SCORE_WORDING = _Wording("Raised the score", "Lowered it", "By", "+.3g")


def show_predictions(batches: Iterable[tuple[list[str], dict[str, list[Any]]]]) -> None:
    """A table that grows as the batches come. Its lines are made by hand, as Rich lays out few thousand a second."""
    console = plain_console()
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
    console, phrases = plain_console(), explanation.phrases
    subject, value = explanation.answer
    wording = _LABEL_WORDING if explanation.score is None else _SCORE_WORDING
    console.print(Text.assemble((printable(subject), "bold"), f"  {value}\n"))
    console.print(explanation)
    console.print()
    for title, sign in [(wording.towards, 1), (wording.against, -1)]:
        side = [phrase for phrase in phrases if phrase.weight * sign > 0][:_MOST_PHRASES]
        rows = [(_shortened(p.text, 200), format(p.weight, wording.spelling), f"{p.start}:{p.end}") for p in side]
        show_table(title, ["Phrase"], [wording.unit, "Characters"], rows)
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
        facts.append((f"Classes ({len(task.classes):,})", some(task.classes, _MOST_CLASSES, printable)))
    columns = predictor.columns or {}
    for title, key, between in [("Text columns", "text", " + "), ("Label columns", "label", ", ")]:
        if columns.get(key):
            facts.append((title, printable(between.join(columns[key]))))
    if columns.get("label_separator"):
        facts.append(("Label separator", printable(columns["label_separator"])))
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
    show_facts(facts)
    rows = [
        (layer["name"] + " (frozen)" * layer["frozen"], " x ".join(map(str, layer["shape"])), f"{layer['size']:,}")
        for layer in layers
    ]
    show_table("Layers", ["Name"], ["Shape", "Weights"], rows)
    plain_console().print("Settings", style="bold")
    print(textwrap.indent(printable(write_settings(model.settings), keep="\n"), "  "), end="")


def _answer_cells(columns: dict[str, list[Any]]) -> dict[str, list[str]]:
    """By heading, the cells of whichever columns the answers have."""
    cells = {}
    if "label" in columns:
        names = {label: "(unsure)" if label is None else printable(label) for label in set(columns["label"])}
        cells["Label"] = [names[label] for label in columns["label"]]
        cells["Probability"] = [f"{probability:11.1%}" for probability in columns["probability"]]
    if "labels" in columns:
        cells["Labels"] = list(map(_ranked, map(zip, columns["labels"], columns["probabilities"])))
    if "score" in columns:
        cells["Score"] = list(map(number, columns["score"]))
    for name in columns:
        if name.startswith("probability_"):
            cells[printable(name.removeprefix("probability_"))] = [f"{value:6.1%}" for value in columns[name]]
    if "top" in columns:
        cells["Top"] = [_ranked((entry["label"], entry["probability"]) for entry in top) for top in columns["top"]]
    return cells


def _ranked(answers: Iterable[tuple[Any, float]]) -> str:
    return ", ".join(f"{printable(label)} {probability:.1%}" for label, probability in answers) or "(none)"


def _shortened(text: str, width: int) -> str:
    shown = printable(text[: width + 1])
    return shown if len(text) <= width and cell_len(shown) <= width else set_cell_size(shown, width - 1) + "…"
