"""The command that scores a model."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

import dpcnn
from dpcnn.cli import options
from dpcnn.data.source import Source
from dpcnn.errors import DPCNNError
from dpcnn.files import check_writable

_ROUNDING = 0.01  # of the scores' spread: what saving them again with two decimals may cost

log = logging.getLogger("dpcnn")


@options.reads_data
def evaluate(
    model: options.Model,
    data: options.Data,
    against: Annotated[Path | None, Option(metavar="MODEL", help="An older model to compare it with.")] = None,
    as_json: options.Json = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page that opens offline.")] = None,
    early_exit: options.EarlyExit = True,
    threads: options.Threads = None,
) -> None:
    """Score a model on labelled texts."""
    import json
    from dataclasses import replace

    from dpcnn.cli.results import show_comparison, show_metrics
    from dpcnn.data.reader import Examples
    from dpcnn.reporting.metrics import score_examples
    from dpcnn.review.compare import compare_examples

    if report:
        from dpcnn.reporting.report import write_report

        check_writable(report)
        options.refuse_overwriting(report, model, against, data)
    predictor = dpcnn.load(model, threads, early_exit)
    source = replace(data, remembered=predictor.columns)
    examples = Examples(source, scores=not predictor.task.classes, fractional_classes=True)
    comparison, keep_texts = None, report is not None
    if against:
        old = dpcnn.load(against, threads, early_exit)
        comparison = compare_examples(predictor, old, examples, keep_texts)
        if old.columns and predictor.columns and old.columns["text"] != predictor.columns["text"]:
            log.info(
                "%s was trained on other columns, %s. Both models get the same texts.", against, old.columns["text"]
            )
    evaluation = comparison.new if comparison else score_examples(predictor, examples, keep_texts)
    if examples.scores and not data.label and examples.columns["label"] == ["score"]:
        _refuse_own_scores(evaluation.metrics["rmse"], examples.labels.values.std(), data)

    if report:
        changes = comparison.for_report(Path(str(against)).name) if comparison else None
        write_report(report, predictor, evaluation, model.name, Path(str(data)).name, changes)
    if as_json:
        print(json.dumps(evaluation.metrics | ({"against": comparison.summary} if comparison else {})))
        return
    show_metrics(evaluation.metrics)
    if comparison:
        show_comparison(evaluation.metrics, comparison.summary, str(against))


def _refuse_own_scores(rmse: float, spread: float, data: Source) -> None:
    """Nothing in a file tells the `score` that predict wrote from a true one, except that the model never misses it."""
    if rmse <= _ROUNDING * spread:
        raise DPCNNError(
            f"Column 'score' of {data} holds what dpcnn predict wrote, which is not the truth. "
            "Name the column of true scores with --label; to compare with that one anyway, pass --label score."
        )
