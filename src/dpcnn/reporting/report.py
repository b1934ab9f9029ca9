"""An evaluation as one HTML page that opens offline."""

import os
from collections.abc import Callable
from typing import Any

from dpcnn.files import replacing
from dpcnn.inference.predictor import Predictor
from dpcnn.reporting import plots
from dpcnn.reporting.evaluations.marks import NO_LABEL
from dpcnn.reporting.evaluations.multi_label import MultiLabelEvaluation
from dpcnn.reporting.evaluations.regression import RegressionEvaluation
from dpcnn.reporting.evaluations.single_label import SingleLabelEvaluation
from dpcnn.reporting.figures import band_name, headline, remarks, scored_classes
from dpcnn.reporting.matrix import confusion_matrix
from dpcnn.reporting.metrics import Evaluation
from dpcnn.reporting.mistakes import largest_errors, wrong_labels
from dpcnn.reporting.pages import render
from dpcnn.tasks import MultiLabel, Regression, SingleLabel


def write_report(
    path: str | os.PathLike[str],
    predictor: Predictor,
    evaluation: Evaluation,
    model_name: str,
    data_name: str,
    against: dict[str, Any] | None = None,
) -> None:
    """`evaluation` must have kept its texts. `against` is a comparison with an older model, as it describes itself."""
    template, describe = _PAGES[predictor.task.name]
    page = render(
        "dpcnn.reporting",
        template,
        model_name=model_name,
        data_name=data_name,
        preset=predictor.model.recipe.get("preset"),
        record=predictor.model.record,
        metrics=evaluation.metrics,
        figures=headline(evaluation.metrics),
        intervals=evaluation.intervals(),
        against=against,
        curves=plots.training(predictor.model.record.get("history", []), predictor.task),
        **describe(predictor, evaluation),
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def _classes(predictor: Predictor, evaluation: SingleLabelEvaluation | MultiLabelEvaluation) -> dict[str, Any]:
    metrics = evaluation.metrics
    return {
        "remarks": remarks(metrics),
        "classes": scored_classes(metrics),
        "names": dict(enumerate(map(str, evaluation.classes))) | {NO_LABEL: "(none)"},
        "matrix": confusion_matrix(predictor, evaluation),
        "calibration": plots.calibration(metrics["calibration"]),
        "frontier": evaluation.frontier(),
        "mistakes": wrong_labels(predictor, evaluation),
    }


def _single_label(predictor: Predictor, evaluation: SingleLabelEvaluation) -> dict[str, Any]:
    return _classes(predictor, evaluation) | {"tradeoff": plots.coverage(evaluation.metrics["coverage"])}


def _multi_label(predictor: Predictor, evaluation: MultiLabelEvaluation) -> dict[str, Any]:
    tradeoff = plots.thresholds(evaluation.metrics["thresholds"])
    return _classes(predictor, evaluation) | {"tradeoff": tradeoff, "true_labels": len(evaluation.truth)}


def _regression(predictor: Predictor, evaluation: RegressionEvaluation) -> dict[str, Any]:
    return {
        "scatter": plots.scatter(evaluation.truth, evaluation.answers),
        "bands": [band | {"name": band_name(band)} for band in evaluation.metrics["bands"]],
        "mistakes": largest_errors(predictor, evaluation),
    }


_PAGES: dict[str, tuple[str, Callable[[Predictor, Any], dict[str, Any]]]] = {
    SingleLabel.name: ("single_label.html", _single_label),
    MultiLabel.name: ("multi_label.html", _multi_label),
    Regression.name: ("regression.html", _regression),
}
