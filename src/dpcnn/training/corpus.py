"""The tokenised rows of one training run: which train, which validate, and how much each counts."""

import logging
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpcnn.config import Config
from dpcnn.data.labels import Labelled
from dpcnn.errors import DPCNNError
from dpcnn.tasks import Task
from dpcnn.text.copies import group_copies
from dpcnn.text.store import TokenStore
from dpcnn.text.tokenizer import Tokens
from dpcnn.training.splitting import split
from dpcnn.training.targets import (
    Targets,
    append_validation,
    choose_task,
    class_totals,
    class_weights,
    strata,
    typical_weights,
)

_SHINGLE = {"words": 2, "spaces": 2, "characters": 8}  # tokens that span about two words
_ENOUGH_HELD_OUT = 1_000

log = logging.getLogger("dpcnn")


@dataclass
class InMemory:
    texts: list[str]
    labels: Any  # Labels, or Scores
    columns: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[list[str]]:
        yield self.texts


@dataclass(frozen=True)
class Corpus:
    """`train`, `valid` and `unlabeled` hold document numbers, which also index `labels`, `weights` and the rest."""

    task: Task
    tokens: Tokens
    labels: Targets
    weights: np.ndarray
    groups: np.ndarray  # near copies among the labelled rows share a number
    train: np.ndarray
    valid: np.ndarray
    unlabeled: np.ndarray
    refit: bool = False  # the finished model may learn from the validation rows
    checksum: int = 0
    columns: dict[str, Any] | None = None  # those that the texts and labels came from
    soft: np.ndarray | None = None  # a teacher's targets, which then stand in for the labels in training
    refit_soft: np.ndarray | None = None  # the same, from a teacher that learnt the validation rows too
    calibrated: bool = False  # those targets are honest probabilities
    hints: np.ndarray | None = None  # a teacher's sentence vectors: see hints.py
    # When a model is continued:
    earlier_rows: int = 0  # those that it has learnt from already
    stand_ins: int = 0  # made-up rows, which are the last of `labels`

    @property
    def for_refit(self) -> "Corpus":
        return self if self.refit_soft is None else replace(self, soft=self.refit_soft)

    @property
    def true_train(self) -> np.ndarray:
        """The training rows whose labels are the user's."""
        return np.intersect1d(self.train, self.labelled)

    @property
    def true_valid(self) -> np.ndarray:
        """The validation rows whose labels are the user's. The others are proxies: see pseudo_labels.py."""
        return self.valid[self.valid < len(self.labels)]

    @property
    def everything(self) -> np.ndarray:
        """All the rows that the finished model may learn from."""
        return np.sort(np.concatenate([self.train, self.valid])) if self.refit else self.train

    @property
    def labelled(self) -> np.ndarray:
        """The rows of `everything` whose labels are the user's."""
        return self.everything[self.everything < len(self.labels) - self.stand_ins]

    @property
    def sources(self) -> np.ndarray:
        """The user's own texts that the model may learn from, without any that a teacher made of them."""
        return np.append(self.labelled, self.unlabeled)

    def log_frequencies(self, rows: np.ndarray) -> np.ndarray:
        """Of the weighted classes among those labelled rows, and centred: all zero where they are balanced."""
        logs = np.log(class_totals(self.labels, rows, self.weights[rows]) + 0.5)
        return logs - logs.mean() if len(logs) else logs

    def truth(self, documents: np.ndarray) -> np.ndarray:
        """The user's labels, as the task's targets."""
        return self.task.targets(self.labels.matrix(documents))

    def targets(self, documents: np.ndarray) -> np.ndarray:
        return self.truth(documents) if self.soft is None else self.soft[documents].astype(np.float32)


def read_corpus(
    config: Config,
    store: TokenStore,
    data: Labelled,
    valid: Labelled | None = None,
    unlabeled: Iterable[list[str]] = (),
    sample_weight: np.ndarray | None = None,
    task_of: Callable[[Targets, np.ndarray], Task] = choose_task,
) -> Corpus:
    rows = store.add(data)
    labels: Targets = data.labels
    weights = class_weights(labels, config.class_weight) * (1 if sample_weight is None else sample_weight)
    if not weights.any():
        raise DPCNNError("Every row has a weight of zero. Give some a positive weight.")
    train, weights = rows[weights > 0], weights / weights[weights > 0].mean()
    task = task_of(labels, train)
    if valid is not None:
        held = store.add(valid)
        labels, known = append_validation(labels, valid.labels)
        weights = np.append(weights, typical_weights(labels, weights)[held])
        held = held[known & (weights[held] > 0)]
    groups = group_copies(store.tokens(), np.arange(len(labels)), _SHINGLE[config.tokens])
    if valid is None:
        train, held = split(train, groups, strata(labels), config.validation_share, config.seed)
        if (
            len(held) < min(config.validation_share * len(rows), _ENOUGH_HELD_OUT) / 2
            and len(set(groups)) < len(rows) / 2
        ):
            log.warning("Most texts are near copies of others, so few can be held out. Give --valid other texts.")
    elif copies := int(np.isin(groups[held], groups[train]).sum()):
        log.info("%s validation row(s) are copies or near copies of training rows.", f"{copies:,}")
    extra, tokens = store.add(unlabeled), store.tokens()

    checksum = zlib.crc32(repr(task).encode(errors="replace"), store.checksum)
    for array in (tokens.offsets, weights, held, *vars(labels).values()):
        if isinstance(array, np.ndarray):
            checksum = zlib.crc32(array.tobytes(), checksum)
    aim = f"in {len(task.classes):,} classes" if task.classes else "to predict a score"
    log.info("Training on %s rows and validating on %s, %s.", f"{len(train):,}", f"{len(held):,}", aim)
    refit, columns = config.refit and valid is None, getattr(data, "columns", None)
    return Corpus(
        task, tokens, labels, weights.astype(np.float32), groups, train, held, extra, refit, checksum, columns
    )
