"""The command that scores a model."""

from pathlib import Path
from typing import Annotated

from typer import Option

import dpcnn
from dpcnn.cli import options
from dpcnn.files import check_writable


@options.reads_data
def evaluate(
    model: options.Model,
    data: options.Data,
    as_json: options.Json = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page that opens offline.")] = None,
    early_exit: options.EarlyExit = True,
    threads: options.Threads = None,
) -> None:
    """Score a model on labelled texts."""
    import json

    from dpcnn.cli.display import show_metrics
    from dpcnn.data.reader import Examples
    from dpcnn.reporting.metrics import score_examples

    if report:
        from dpcnn.reporting.report import write_report

        check_writable(report)
        options.refuse_overwriting(report, model, data)
    predictor = dpcnn.load(model, threads, early_exit)
    examples = Examples(data, fractional_classes=True)
    evaluation = score_examples(predictor, examples, keep_texts=report is not None)
    if report:
        write_report(report, predictor, evaluation, model.name, Path(str(data)).name)
    if as_json:
        print(json.dumps(evaluation.metrics))
    else:
        show_metrics(evaluation.metrics)
