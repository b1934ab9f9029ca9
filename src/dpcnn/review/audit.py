"""Which labels are probably wrong, which copies of a text disagree, and which classes overlap."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from dpcnn.config import configure
from dpcnn.data.columns import as_texts
from dpcnn.data.labels import Labelled, encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.inference.answers import Columns
from dpcnn.review.given import Given, all_scores
from dpcnn.review.judges import held_out_logits
from dpcnn.review.likeliest import likeliest_columns, rounded
from dpcnn.tasks import MultiLabel, Regression, SingleLabel, Task
from dpcnn.text.copies import group_copies
from dpcnn.text.encoder import make_tokenizer
from dpcnn.text.ngrams import document_keys
from dpcnn.text.store import TokenStore
from dpcnn.training.corpus import Corpus
from dpcnn.training.runtime import Runtime
from dpcnn.training.targets import Targets, choose_task, class_totals

_FEWEST_TEXTS = 10
_FAR_OFF = 3  # root-mean-square errors, from which a score is disputed
_OVERLAP_SHARE, _OVERLAP_ROWS = 0.1, 5  # both must be reached for two classes to be listed


class Overlap(NamedTuple):
    first: Any
    second: Any
    rows: int  # that have one of the labels, and look like the other
    share: float  # of all rows with either


@dataclass(frozen=True, repr=False)
class Audit:
    """`rows` number all rows from 0, the most doubtful first. Each list in `columns` has a value for each of them."""

    rows: np.ndarray
    columns: Columns
    disputed: int  # how many rows lack a likely label, or have a score that is far off
    conflicts: list[list[int]]  # the rows of each text that occurs with different labels
    overlaps: list[Overlap]

    def __repr__(self) -> str:
        counts = f"{self.disputed:,} disputed, {len(self.conflicts):,} conflicts, {len(self.overlaps):,} overlaps"
        return f"<Audit of {len(self.rows):,} rows: {counts}>"


def audit(
    texts: Any,
    labels: Any,
    *,
    task: Literal["classification", "regression"] = "classification",
    threads: int | None = None,
) -> Audit:
    """Rank labelled texts by how doubtful their labels are. With `task="regression"` the labels are scores."""
    if task not in ("classification", "regression"):
        raise DPCNNError(f'task must be "classification" or "regression", not {task!r}.')
    encode = all_scores if task == "regression" else encode_labels
    return audit_examples(Given(as_texts(texts), encode(labels)), threads)


def audit_examples(examples: Labelled, threads: int | None = None) -> Audit:
    runtime, corpus = Runtime.of("cpu", threads), _read(examples)
    task, seen, doubts = corpus.task, [], []
    columns: Columns = {}
    mix_ups: Counter[tuple[int, int]] = Counter()
    disputed = 0
    for rows, logits in held_out_logits(corpus, runtime):
        targets, predictions = corpus.truth(rows), task.predictions(logits.astype(np.float32))
        doubt, found = _DOUBTS[type(task)](corpus, logits, targets)
        seen.append(rows)
        doubts.append(doubt)
        for name, values in (likeliest_columns(task, predictions) | found).items():
            columns.setdefault(name, []).extend(values)
        if not isinstance(task, Regression):
            given, likely = targets > 0, task.chosen(predictions)
            disputed += int((likely & ~given).any(1).sum())
            mix_ups.update(_mix_ups(given, likely))

    doubt = np.concatenate(doubts)
    if isinstance(task, Regression):
        disputed = int((doubt > _FAR_OFF * np.sqrt(np.square(doubt).mean())).sum())
    order = np.argsort(-doubt, kind="stable")
    ranked, conflicts = np.concatenate(seen)[order], _conflicts(corpus)
    columns = {name: [values[place] for place in order] for name, values in columns.items()}
    conflict_of = {row: number for number, rows in enumerate(conflicts, 1) for row in rows}
    columns["conflict"] = [conflict_of.get(row) for row in ranked.tolist()]
    return Audit(ranked, columns, disputed, conflicts, _overlaps(corpus, mix_ups))


def _read(examples: Labelled) -> Corpus:
    store = TokenStore(make_tokenizer(configure({})))
    rows, tokens = store.add(examples), store.tokens()
    labels: Targets = examples.labels
    groups = group_copies(tokens, rows)
    if len(np.unique(groups)) < _FEWEST_TEXTS:
        raise DPCNNError(f"An audit needs at least {_FEWEST_TEXTS} texts that are not near copies of each other.")
    weights, none = np.ones(len(rows), np.float32), rows[:0]
    return Corpus(choose_task(labels, rows), tokens, labels, weights, groups, train=rows, valid=none, unlabeled=none)


def _doubt_label(corpus: Corpus, logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, Columns]:
    losses = corpus.task.loss(logits, targets)[0]
    return losses, {"given_probability": rounded(np.exp(-losses))}


def _doubt_labels(corpus: Corpus, logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, Columns]:
    """A row is as doubtful as its most doubtful label, given or missing.

    A rare label is improbable on any text, so its loss counts only beyond that of its base rate.
    """
    rates = (class_totals(corpus.labels, corpus.train) + 0.5) / (len(corpus.train) + 1)
    losses = np.logaddexp(0, logits) - targets * logits
    doubts = losses + np.log(np.where(targets, rates, 1 - rates))
    worst = np.arange(len(doubts)), doubts.argmax(1)
    return doubts[worst], {
        "doubtful_label": corpus.task.labels[worst[1]].tolist(),
        "doubt": np.where(targets[worst], "wrongly given", "missing").tolist(),
        "given_probability": rounded(np.exp(-losses[worst])),
    }


def _doubt_score(corpus: Corpus, logits: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, Columns]:
    differences = (corpus.task.predictions(targets) - corpus.task.predictions(logits))[:, 0]
    return np.abs(differences), {"difference": rounded(differences)}


_DOUBTS: dict[type[Task], Any] = {SingleLabel: _doubt_label, MultiLabel: _doubt_labels, Regression: _doubt_score}


def _mix_ups(given: np.ndarray, likely: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of classes, of which a row has one in place of the other."""
    spare, missing = given & ~likely, likely & ~given
    return [
        (min(one, other), max(one, other))
        for row, one in zip(*spare.nonzero(), strict=True)
        for other in missing[row].nonzero()[0]
    ]


def _overlaps(corpus: Corpus, mix_ups: Counter[tuple[int, int]]) -> list[Overlap]:
    sizes, classes = class_totals(corpus.labels, corpus.train), corpus.task.classes
    pairs = [Overlap(classes[a], classes[b], n, float(n / (sizes[a] + sizes[b]))) for (a, b), n in mix_ups.items()]
    large = [pair for pair in pairs if pair.rows >= _OVERLAP_ROWS and pair.share >= _OVERLAP_SHARE]
    return sorted(large, key=lambda pair: -pair.share)


def _conflicts(corpus: Corpus) -> list[list[int]]:
    """Copies have the same tokens, so they may differ in case and spacing."""
    _, text_of_row, counts = np.unique(document_keys(corpus.tokens), return_inverse=True, return_counts=True)
    copies: dict[int, list[int]] = {}
    for row in np.flatnonzero((counts[text_of_row] > 1) & (corpus.tokens.lengths > 0)).tolist():
        copies.setdefault(text_of_row[row], []).append(row)
    return [rows for rows in copies.values() if np.ptp(corpus.truth(np.array(rows)), axis=0).any()]
