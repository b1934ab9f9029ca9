"""The commands that use a model: predict, evaluate, explain, serve and info."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dpcnn
from dpcnn.cli import options
from dpcnn.cli.streaming import print_in_order
from dpcnn.files import check_writable

Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def predict(
    model: options.Model,
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help="Without it, one text a line from standard input.")
    ] = None,
    top: Annotated[int | None, Option(min=1, metavar="K", help="Also list the K likeliest labels.")] = None,
    min_probability: Annotated[float | None, Option(min=0, max=1, metavar="P", help="Below this, answer null.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="A .csv, .tsv, .jsonl, .parquet or .xlsx file.")
    ] = None,
    early_exit: options.EarlyExit = True,
    text: options.Text = None,
    label: options.Label = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
) -> None:
    """Label texts: JSON lines when piped, a table on a terminal, or a file with the input's columns kept."""
    from dpcnn.data.reader import read_chunks, read_lines
    from dpcnn.inference.answers import answer_columns, json_lines

    predictor = dpcnn.load(model, threads, early_exit)
    chunks = (
        read_chunks(options.source(data, text, label, encoding))
        if data is not None
        else read_lines(sys.stdin.buffer, encoding)
    )
    batches = ((chunk, answer_columns(predictor, chunk.texts, top, min_probability)) for chunk in chunks)

    def answer_lines(texts: list[str]) -> bytes:
        return json_lines(answer_columns(predictor, texts, top, min_probability))

    if output:
        from dpcnn.data.writer import write_predictions

        options.refuse_overwriting(output, model, data)
        write_predictions(output, batches)
    elif sys.stdout.isatty():
        from dpcnn.cli.display import show_predictions

        show_predictions((chunk.texts, columns) for chunk, columns in batches)
    else:
        print_in_order((partial(answer_lines, chunk.texts) for chunk in chunks), 1 if threads == 1 else 2)


def evaluate(
    model: options.Model,
    data: options.Data,
    as_json: Json = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page that opens offline.")] = None,
    early_exit: options.EarlyExit = True,
    text: options.Text = None,
    label: options.Label = None,
    label_separator: options.Separator = None,
    encoding: options.Encoding = None,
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
    examples = Examples(options.source(data, text, label, encoding, label_separator))
    evaluation = score_examples(predictor, examples, keep_texts=report is not None)
    if report:
        write_report(report, predictor, evaluation, model.name, Path(data).name)
    if as_json:
        print(json.dumps(evaluation.metrics))
    else:
        show_metrics(evaluation.metrics)


def explain(
    model: options.Model,
    text: Annotated[str, Argument(metavar="TEXT", help="The text to explain.")],
    label: Annotated[str | None, Option(help="Explain this label, and not the likeliest.")] = None,
    as_json: Json = False,
    early_exit: options.EarlyExit = True,
) -> None:
    """Show which words pushed towards a text's label, and which against it."""
    import json

    from dpcnn.cli.display import show_explanation

    explanation = dpcnn.load(model, 1, early_exit).explain(text, label)
    if as_json:
        print(json.dumps(explanation.to_dict()))
    else:
        show_explanation(explanation)


def serve(
    model: options.Model,
    host: Annotated[str, Option(metavar="ADDRESS", help="0.0.0.0 opens it to other machines.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N")] = 8000,
    early_exit: options.EarlyExit = True,
    threads: options.Threads = None,
) -> None:
    """Answer over HTTP, with a playground on the front page."""
    from dpcnn.server.app import run

    run(dpcnn.load(model, threads, early_exit), model.name, host, port)


def info(model: options.Model, as_json: Json = False) -> None:
    """Show a model's classes, layers and settings."""
    import json

    from dpcnn.cli.display import show_model

    archive = dpcnn.load(model, 1).archive
    if as_json:
        print(json.dumps(archive.description))
    else:
        show_model(archive.description, len(archive.content))
