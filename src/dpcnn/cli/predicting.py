"""The command that labels texts."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

import dpcnn
from dpcnn.cli import options
from dpcnn.cli.streaming import print_in_order


@options.reads_data
def predict(
    model: options.Model,
    data: options.DataOrLines,
    top: Annotated[int | None, Option(min=1, metavar="K", help="Also list the K likeliest labels.")] = None,
    min_probability: Annotated[float | None, Option(min=0, max=1, metavar="P", help="Below this, answer null.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="A .csv, .tsv, .jsonl, .parquet or .xlsx file.")
    ] = None,
    early_exit: options.EarlyExit = True,
    threads: options.Threads = None,
) -> None:
    """Label texts: JSON lines when piped, a table on a terminal, or a file with the input's columns kept."""
    from dpcnn.data.reader import read_chunks, read_lines
    from dpcnn.inference.answers import answer_columns, json_lines

    predictor = dpcnn.load(model, threads, early_exit)
    chunks = read_chunks(data) if data.paths else read_lines(sys.stdin.buffer, data.encoding)
    batches = ((chunk, answer_columns(predictor, chunk.texts, top, min_probability)) for chunk in chunks)

    def answer_lines(texts: list[str]) -> bytes:
        return json_lines(answer_columns(predictor, texts, top, min_probability))

    if output:
        from dpcnn.data.writer import write_rows

        options.refuse_overwriting(output, model, data)
        write_rows(output, batches)
    elif sys.stdout.isatty():
        from dpcnn.cli.display import show_predictions

        show_predictions((chunk.texts, columns) for chunk, columns in batches)
    else:
        print_in_order((partial(answer_lines, chunk.texts) for chunk in chunks), 1 if threads == 1 else 2)
