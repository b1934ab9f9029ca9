"""The commands that come after a first model: audit, suggest and calibrate."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import dpcnn
from dpcnn.cli import options
from dpcnn.cli.learning import Task, check_model_output, read_examples

if TYPE_CHECKING:
    from dpcnn.data.chunks import Chunk
    from dpcnn.data.reader import Examples
    from dpcnn.review.audit import Audit
    from dpcnn.review.calibrate import Calibrated

_MOST_LISTED = 10

Table = Annotated[Path, Option("-o", "--output", help="A .csv, .tsv, .jsonl, .parquet or .xlsx file.")]

log = logging.getLogger("dpcnn")


@options.reads_data
def audit(data: options.Data, output: Table, task: Task = None, threads: options.Threads = None) -> None:
    """Rank labelled rows by how probably their labels are wrong."""
    from dpcnn.data.chunks import pick
    from dpcnn.data.writer import check_output

    check_output(output)
    options.refuse_overwriting(output, data)

    from dpcnn.review.audit import audit_examples

    kept = _Kept(read_examples(data, task))
    found = audit_examples(kept, threads)
    ranked = pick(kept.chunks, found.rows)
    _write_ranked(output, ranked, found.columns)
    _show_audit(found, dict(zip(found.rows.tolist(), ranked.texts, strict=True)), task == "regression")
    log.info("Wrote %s, with the most doubtful rows first.", output)


@options.reads_data
def suggest(
    model: options.Model,
    data: options.Data,
    count: Annotated[int, Option("-n", min=1, metavar="N", help="How many rows to choose.")],
    output: Table,
    threads: options.Threads = None,
) -> None:
    """Choose the unlabelled rows that are most worth labelling."""
    from dpcnn.data.reader import read_chunks
    from dpcnn.data.writer import check_output
    from dpcnn.review.suggest import suggest_rows

    check_output(output)
    options.refuse_overwriting(output, model, data)
    predictor = dpcnn.load(model, threads)
    found, rows = suggest_rows(predictor, read_chunks(replace(data, remembered=predictor.columns)), count)
    _write_ranked(output, rows, found.columns)
    log.info("Wrote %s row(s) to %s, the most useful first.", f"{len(found.rows):,}", output)


@options.reads_data
def calibrate(
    model: options.Model,
    data: options.Data,
    output: options.Output,
    precision: Annotated[float | None, Option(metavar="P", help="The share of answers that must be right.")] = None,
    min_probability: Annotated[float | None, Option(metavar="P", help="Or the threshold itself.")] = None,
    out_of_scope: Annotated[
        str | None, Option(metavar="DATA", help="Texts of no class, to which any answer is wrong.")
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Store the threshold below which a model gives no answer. DATA must be rows that it was not trained on."""
    from dpcnn.data.reader import Examples, read_chunks
    from dpcnn.review import calibrate as calibration

    check_model_output(output, data, out_of_scope)
    predictor = dpcnn.load(model, threads)
    calibration.check_request(predictor, precision, min_probability)
    source = replace(data, remembered=predictor.columns)
    examples = Examples(source, fractional_classes=True)
    texts = [text for chunk in examples for text in chunk]
    strangers = read_chunks(replace(source, path=out_of_scope, label=(), secondary=True)) if out_of_scope else ()
    found = calibration.calibrate(
        predictor,
        texts,
        examples.labels,
        precision=precision,
        min_probability=min_probability,
        out_of_scope=[text for chunk in strangers for text in chunk.texts],
    )
    found.predictor.save(output)
    _show_calibration(found, len(texts))
    log.info("Saved %s.", output)


class _Kept:
    """Labelled rows that are remembered as they are read, since a pipe can be read only once."""

    def __init__(self, examples: "Examples") -> None:
        self._examples = examples
        self.chunks: list[Chunk] = []

    @property
    def labels(self) -> Any:
        return self._examples.labels

    def __iter__(self) -> Iterator[list[str]]:
        for chunk in self._examples.chunks():
            self.chunks.append(chunk)
            yield chunk.texts


def _write_ranked(output: Path, rows: "Chunk", added: dict[str, list[Any]]) -> None:
    from dpcnn.data.paths import without_lists_of_one
    from dpcnn.data.writer import write_rows

    write_rows(output, [(replace(rows, columns=without_lists_of_one(rows.columns)), added)])


def _show_audit(found: "Audit", texts: dict[int, str], scores: bool) -> None:
    from dpcnn.cli.tables import show_facts, show_table

    disputed = f"{found.disputed:,} ({found.disputed / len(found.rows):.1%})"
    show_facts(
        [
            ("Rows", f"{len(found.rows):,}"),
            ("Score is far off" if scores else "Another label is likely", disputed),
            ("Texts whose copies disagree", f"{len(found.conflicts):,}"),
        ]
    )
    conflicts = [(number, texts[rows[0]][:100], len(rows)) for number, rows in enumerate(found.conflicts, 1)]
    show_table(_title("Copies that disagree", conflicts), ["Conflict", "Text"], ["Rows"], conflicts[:_MOST_LISTED])
    overlaps = [(first, second, f"{rows:,}", f"{share:.0%}") for first, second, rows, share in found.overlaps]
    show_table(
        _title("Classes that overlap", overlaps),
        ["Label", "Label"],
        ["Rows mixed up", "Share"],
        overlaps[:_MOST_LISTED],
    )


def _title(title: str, entries: list[Any]) -> str:
    return title if len(entries) <= _MOST_LISTED else f"{title} ({_MOST_LISTED} of {len(entries):,})"


def _show_calibration(found: "Calibrated", rows: int) -> None:
    from dpcnn.cli.tables import show_facts

    facts = [("Threshold", f"{found.threshold:g}"), ("Texts answered", f"{found.answered:.1%} of {rows:,}")]
    if found.interval:
        low, high = found.interval
        facts.append(("Precision", f"{found.precision:.1%} (95% interval {low:.1%} to {high:.1%})"))
    facts.append(("Recall", f"{found.recall:.1%}"))
    if found.out_of_scope_answered is not None:
        facts.append(("Out-of-scope texts answered", f"{found.out_of_scope_answered:.1%}"))
    show_facts(facts)
