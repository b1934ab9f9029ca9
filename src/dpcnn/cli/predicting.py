"""The command that labels texts."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import dpcnn
from dpcnn.cli import options
from dpcnn.cli.streaming import print_in_order
from dpcnn.data.source import Source
from dpcnn.errors import DPCNNError

if TYPE_CHECKING:
    from dpcnn.data.chunks import Chunk

_OUTPUT = "A .csv, .tsv, .jsonl, .parquet or .xlsx file, with .gz or .zst if you like; or FOLDER/ for one per input."

log = logging.getLogger("dpcnn")


@options.reads_data
def predict(
    model: options.Model,
    data: options.DataOrLines,
    top: Annotated[int | None, Option(min=1, metavar="K", help="Also list the K likeliest labels.")] = None,
    min_probability: Annotated[float | None, Option(min=0, max=1, metavar="P", help="Below this, answer null.")] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    output: Annotated[str | None, Option("-o", "--output", metavar="FILE|FOLDER/", help=_OUTPUT)] = None,
    resume: Annotated[bool, Option("--resume", help="With -o FOLDER/, skip the inputs that are done.")] = False,
    early_exit: options.EarlyExit = True,
    threads: options.Threads = None,
) -> None:
    """Label texts: JSON lines when piped, a table on a terminal, or files with the input's columns kept."""
    from dpcnn.inference.answers import answer_columns, json_lines

    to_folder = output is not None and (output.endswith(("/", os.sep)) or Path(output).is_dir())
    if resume and not to_folder:
        raise DPCNNError("--resume skips the inputs that have their output in a folder, so it needs -o FOLDER/.")
    predictor = dpcnn.load(model, threads, early_exit)
    data = replace(data, remembered=predictor.columns)
    answer = partial(answer_columns, predictor, top=top, min_probability=min_probability, probabilities=probabilities)
    read = partial(_chunks, added_columns=len(answer([])))  # which also checks the flags against the model

    def batches(source: Source) -> Iterator[tuple["Chunk", dict[str, list[Any]]]]:
        return ((chunk, answer(chunk.texts)) for chunk in read(source))

    def answer_lines(texts: list[str]) -> bytes:
        return json_lines(answer(texts))

    if output and to_folder:
        _write_folder(Path(output), data, batches, resume)
    elif output:
        from dpcnn.data.writer import write_rows

        options.refuse_overwriting(Path(output), model, data)
        write_rows(output, batches(data))
    elif sys.stdout.isatty():
        from dpcnn.cli.display import show_predictions

        show_predictions((chunk.texts, columns) for chunk, columns in batches(data) if chunk.texts)
    else:
        print_in_order((partial(answer_lines, chunk.texts) for chunk in read(data)), 1 if threads == 1 else 2)


def _chunks(source: Source, added_columns: int) -> Iterator["Chunk"]:
    """Without DATA, each line of standard input is a text, unless a flag says that there are columns."""
    from dpcnn.data.reader import read_chunks, read_lines
    from dpcnn.data.table import rows_at_once

    if source.paths or source.text or source.delimiter or source.header:
        chunks = read_chunks(replace(source, path=source.paths or "-"), even_empty=True)
    else:
        chunks = read_lines(sys.stdin.buffer, source.encoding)
    return (part for chunk in chunks for part in chunk.bounded(rows_at_once(added_columns)))


def _write_folder(folder: Path, data: Source, batches: Callable[[Source], Any], resume: bool) -> None:
    from dpcnn.data.shards import outputs_of
    from dpcnn.data.writer import write_rows

    outputs = outputs_of(data, folder)
    for file, path, _ in outputs:
        options.refuse_overwriting(path, file)
    waiting = [(file, path, kind) for file, path, kind in outputs if not (resume and path.exists())]
    if len(waiting) < len(outputs):
        log.info("Skipping %s file(s) that are done.", f"{len(outputs) - len(waiting):,}")
    for number, (file, path, kind) in enumerate(waiting, 1):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_rows(path, batches(file), kind)
        log.info("Wrote %s (%s of %s).", path, f"{number:,}", f"{len(waiting):,}")
