"""What a model says about itself."""

from typing import Any

from dpcnn.inference.model import Model
from dpcnn.inference.predictor import Predictor
from dpcnn.tasks import describe_task


def summarise(predictor: Predictor) -> dict[str, Any]:
    """Plain values, fit for JSON, with the same keys for every format."""
    model = predictor.model
    return {
        "kind": "model",
        "format": predictor.archive.description["format"],
        "task": describe_task(model.task),
        "classes": model.classes,
        "columns": model.columns,
        "settings": model.settings,
        "record": model.record,
    }


def validation_line(model: Model) -> str | None:
    """The model's own validation figure, with the number of rows behind it and its interval."""
    if not (figures := model.record.get("validation")):
        return None
    task, rows = model.task, figures.get("rows", model.record["validation_rows"])
    low, high = map(task.spell, figures.get("interval") or task.interval(figures["model"], rows))
    return f"{task.spell(figures['model'])} on {rows:,} rows (95% interval {low} to {high})"
