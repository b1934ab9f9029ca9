"""The commands that learn from data: train, pretrain and tune."""

import logging
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from dpcnn.cli import options
from dpcnn.cli.advice import advice
from dpcnn.cli.settings import read_settings, write_settings
from dpcnn.config import configure
from dpcnn.data.source import Source
from dpcnn.errors import DPCNNError
from dpcnn.files import check_writable

if TYPE_CHECKING:
    from dpcnn.data.reader import Examples
    from dpcnn.inference.model import Model

_STARTED = time.monotonic()  # a time budget covers the imports too
_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".xlsx", ".toml")

Task = Annotated[
    Literal["classification", "regression"] | None, Option(help="Predict labels (the default), or a score.")
]

log = logging.getLogger("dpcnn")


@options.reads_data
def train(
    data: options.Data,
    output: options.Output,
    task: Task = None,
    start_from: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Continue this model; its old data is not needed.")
    ] = None,
    preset: options.Preset = None,
    epochs: Annotated[
        int | None, Option(metavar="N", help="Passes over the rows; by default, sized from them.")
    ] = None,
    seed: options.Seed = None,
    valid: options.Valid = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    time_budget: Annotated[
        float | None, Option(metavar="SECONDS", help="End in time, with the best model so far.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Finish an interrupted run of the same command.")] = False,
    device: options.Device = None,
    pretrained: options.Pretrained = None,
    views: Annotated[list[Path] | None, Option(metavar="FILE", help="tv-embeddings from `dpcnn pretrain`.")] = None,
    unlabeled: Annotated[str | None, Option(metavar="DATA", help="More text to learn from, without labels.")] = None,
    teacher: Annotated[
        str | None, Option(metavar="NAME", help="A Hugging Face encoder or a folder, to distil.")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Train a model on texts with labels or scores."""
    flags = {"preset": preset, "epochs": epochs, "seed": seed, "pretrained": pretrained, "teacher": teacher}
    given = _settings(config, assignments, flags)
    vectors = None if start_from else configure(given).vectors
    check_model_output(output, data, valid, unlabeled, config, pretrained, vectors, start_from, *(views or ()))
    start = _open(start_from) if start_from else None
    if start:
        task = task or (None if start.classes else "regression")
        data = replace(data, remembered=start.columns)

    from dpcnn.pretrained.views import Views
    from dpcnn.training import pipeline
    from dpcnn.training.checkpoint import Checkpoint, claiming
    from dpcnn.training.continuing.run import continue_training
    from dpcnn.training.runtime import Runtime, process_group, rank

    with process_group(), claiming(output) if rank() == 0 else nullcontext():
        rows = pipeline.Data(
            *_examples(data, valid, task),
            _texts(replace(data, path=unlabeled, label=(), secondary=True)) if unlabeled is not None else None,
            views=[Views.load(path) for path in views or ()],
        )
        runtime = Runtime.of(device, threads, time_budget, time.monotonic() - _STARTED)
        checkpoint = Checkpoint(Path(f"{output}.checkpoint"), resume, writes=rank() == 0)
        runtime = replace(runtime, checkpoint=checkpoint)
        try:
            if start:
                model = continue_training(start, given, rows, runtime)
            else:
                model = pipeline.train(configure(given), rows, runtime)
        except KeyboardInterrupt:
            log.info("Interrupted. Repeat the command with --resume to finish.")
            raise
        if rank() == 0:
            _save(model, output)
            checkpoint.clear()
            count = model.record["training_rows"] + (0 if valid else model.record["validation_rows"])
            fresh = model.recipe["preset"] == "auto" and not start
            if fresh and (line := advice(count, bool(model.recipe["teacher"]), unlabeled is not None)):
                log.info(line)


@options.reads_data
def pretrain(
    data: options.Data,
    output: options.Output,
    dim: Annotated[int | None, Option(metavar="N", help="The width of each view; by default 100.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the text; by default 2.")] = None,
    preset: options.Preset = None,
    seed: options.Seed = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    threads: options.Threads = None,
) -> None:
    """Train the paper's four tv-embeddings on any text, for `train --views`."""
    flags = {"preset": preset, "view_dim": dim, "view_epochs": epochs, "seed": seed}
    settings = configure(_settings(config, assignments, flags))
    check_model_output(output, data, config)

    from dpcnn.training import pipeline
    from dpcnn.training.runtime import Runtime

    texts = _texts(data)
    pipeline.pretrain(settings, texts, Runtime.of("cpu", threads)).save(output)
    log.info("Saved %s (%.1f MB).", output, output.stat().st_size / 1e6)


@options.reads_data
def tune(
    data: options.Data,
    output: options.Output,
    time_budget: Annotated[float, Option(metavar="SECONDS", help="How long to search.")] = 600,
    task: Task = None,
    preset: options.Preset = None,
    seed: options.Seed = None,
    valid: options.Valid = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    device: options.Device = None,
    pretrained: options.Pretrained = None,
    threads: options.Threads = None,
) -> None:
    """Search for better settings, save the best model, and print its settings for --config."""
    fixed = _settings(config, assignments, {"preset": preset, "seed": seed, "pretrained": pretrained})
    check_model_output(output, data, valid, config, pretrained, configure(fixed).vectors)

    import optuna

    from dpcnn.training import tuning
    from dpcnn.training.checkpoint import Checkpoint, claiming
    from dpcnn.training.pipeline import Data
    from dpcnn.training.runtime import Runtime

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with claiming(output):
        rows = Data(*_examples(data, valid, task))
        runtime = Runtime.of(device, threads, time_budget, time.monotonic() - _STARTED)
        study = Checkpoint(Path(f"{output}.study"), resume=True)
        model, winning = tuning.tune(fixed, rows, runtime, study)
        _save(model, output)
        study.clear()
    print(write_settings(winning), end="")


def _settings(file: Path | None, assignments: list[str] | None, flags: dict[str, Any]) -> dict[str, Any]:
    return read_settings(file, assignments or []) | {name: value for name, value in flags.items() if value is not None}


def check_model_output(output: Path, *inputs: Source | str | Path | None) -> None:
    check_writable(output)
    options.refuse_overwriting(output, *inputs)
    if str(output) == "-" or output.suffix.lower() in _DATA_SUFFIXES:  # most likely a slip that would destroy data
        raise DPCNNError(f"{output} is no name for a model or views file. Choose one such as tickets.dpcnn.")


def _open(path: Path) -> "Model":
    from dpcnn.inference.predictor import load

    return load(path).model


def _texts(source: Source) -> Iterator[list[str]]:
    from dpcnn.data.reader import read_chunks

    return (chunk.texts for chunk in read_chunks(source))


def _save(model: "Model", output: Path) -> None:
    from dpcnn.inference.model_file import write_model
    from dpcnn.inference.summary import validation_line

    write_model(model).save(output)
    if line := validation_line(model):
        log.info("Validation %s: %s.", model.task.figure_name, line)
        if (teacher := model.record["validation"].get("teacher")) is not None:
            log.info("The teacher scores %s on those rows.", model.task.spell(teacher))
    log.info("Saved %s (%.1f MB).", output, output.stat().st_size / 1e6)


def _examples(data: Source, valid: str | None, task: str | None) -> tuple["Examples", "Examples | None"]:
    """The training rows, and any validation rows."""
    held = None if valid is None else read_examples(replace(data, path=valid, secondary=True), task)
    return read_examples(data, task), held


def read_examples(data: Source, task: str | None) -> "Examples":
    """The labelled rows, read as --task says."""
    from dpcnn.data.reader import Examples

    return Examples(data, scores=task == "regression", fractional_classes=task == "classification")
