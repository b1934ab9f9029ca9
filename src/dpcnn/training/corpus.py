"""The tokenised rows of one training run: which train, which validate, and how much each counts."""

import logging
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from dpcnn.config import Config
from dpcnn.data.labels import Labelled, Labels, encode_labels
from dpcnn.errors import DPCNNError
from dpcnn.text.ngrams import document_keys
from dpcnn.text.store import TokenStore
from dpcnn.text.tokenizer import Tokens

_MOST_HELD_OUT = 10_000

log = logging.getLogger("dpcnn")


@dataclass
class InMemory:
    texts: list[str]
    labels: Labels

    def __iter__(self) -> Iterator[list[str]]:
        yield self.texts


@dataclass(frozen=True)
class Corpus:
    """`train`, `valid` and `unlabeled` hold document numbers, which also index `labels`, `weights` and `soft`."""

    tokens: Tokens
    labels: Labels
    weights: np.ndarray
    train: np.ndarray
    valid: np.ndarray
    unlabeled: np.ndarray
    refit: bool  # the finished model may learn from the validation rows
    checksum: int
    soft: np.ndarray | None = None  # a teacher's probabilities, which then stand in for the labels in training

    @property
    def everything(self) -> np.ndarray:
        """All the rows that the finished model may learn from."""
        return np.sort(np.concatenate([self.train, self.valid])) if self.refit else self.train

    def targets(self, documents: np.ndarray) -> np.ndarray:
        return (self.labels.matrix(documents) if self.soft is None else self.soft[documents]).astype(np.float32)


def read_corpus(
    config: Config,
    store: TokenStore,
    data: Labelled,
    valid: Labelled | None = None,
    unlabeled: Iterable[list[str]] = (),
    sample_weight: np.ndarray | None = None,
) -> Corpus:
    rows, labels = store.add(data), data.labels
    if len(labels.classes) < 2:
        found = f"only the label {labels.classes[0]!r}" if labels.classes else "no labels"
        raise DPCNNError(f"The training data has {found}. A classifier needs at least two classes.")
    weights = _class_weights(config, labels) * (1 if sample_weight is None else sample_weight)
    if not weights.any():
        raise DPCNNError("Every row has a weight of zero. Give some a positive weight.")
    train, weights = rows[weights > 0], weights / weights[weights > 0].mean()
    if valid is None:
        train, held = split(store.tokens(), labels, train, config.validation_share, config.seed)
    else:
        held = store.add(valid)
        labels, known = _append(labels, valid.labels)
        held, weights = held[known], np.append(weights, np.ones(len(held)))
    extra, tokens = store.add(unlabeled), store.tokens()
    checksum = zlib.crc32(repr(labels.classes).encode(errors="replace"), store.checksum)
    for array in (tokens.offsets, labels.codes, labels.offsets, weights, held):
        checksum = zlib.crc32(b"" if array is None else array.tobytes(), checksum)
    log.info(
        "Training on %s rows and validating on %s, in %s classes.",
        f"{len(train):,}",
        f"{len(held):,}",
        len(labels.classes),
    )
    return Corpus(
        tokens, labels, weights.astype(np.float32), train, held, extra, config.refit and valid is None, checksum
    )


def split(tokens: Tokens, labels: Labels, rows: np.ndarray, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation rows, stratified. Copies of a text stay together; every class keeps a training row."""
    _, first, group = np.unique(document_keys(tokens)[rows], return_index=True, return_inverse=True)
    strata = _strata(labels)[rows]
    order = np.random.default_rng(seed).permutation(len(first))
    order = order[np.argsort(strata[first][order], kind="stable")]
    share = min(share, _MOST_HELD_OUT / len(rows))
    held = np.zeros(len(first), bool)
    held[order] = np.diff(np.floor(np.arange(len(first) + 1) * share + 1e-9)) > 0
    stranded = np.setdiff1d(strata, strata[~held[group]])
    held[group[np.isin(strata, stranded)]] = False
    return rows[~held[group]], rows[held[group]]


def _strata(labels: Labels) -> np.ndarray:
    """Each row's class. With several it is the rarest, and with none -1."""
    if labels.offsets is None:
        return labels.codes
    rarity = np.argsort(np.argsort(-np.bincount(labels.codes, minlength=len(labels.classes)), kind="stable"))
    return _row_maximum(labels, rarity, -1)


def _row_maximum(labels: Labels, by_class: np.ndarray, otherwise: float) -> np.ndarray:
    if labels.offsets is None:
        return by_class[labels.codes]
    maxima = np.maximum.reduceat(np.append(by_class[labels.codes], by_class.min()), labels.offsets[:-1])
    return np.where(np.diff(labels.offsets) > 0, maxima, otherwise)


def _class_weights(config: Config, labels: Labels) -> np.ndarray:
    counts = np.bincount(labels.codes, minlength=len(labels.classes))
    balanced, weights = counts.mean() / np.maximum(counts, 1), np.ones(len(counts))
    if config.class_weight == "balanced":
        weights = balanced
    elif config.class_weight == "auto" and not labels.multilabel:  # there, the threshold does this job
        weights = np.sqrt(np.maximum(balanced / 2, 1))
    elif isinstance(config.class_weight, dict):
        named = encode_labels([*config.class_weight, labels.classes[0]]).matched(labels.classes)  # one is sure to match
        if strangers := named.classes[len(counts) :]:
            raise DPCNNError(f"class_weight names labels that the data lacks: {strangers}. Check their spelling.")
        weights[named.codes[:-1]] = list(config.class_weight.values())
    return _row_maximum(labels, weights, 1)


def _append(labels: Labels, valid: Labels) -> tuple[Labels, np.ndarray]:
    """Both sets of labels as one, and which validation rows have only labels that training has too."""
    if valid.multilabel and not labels.multilabel:
        raise DPCNNError("The validation rows have lists of labels, and the training rows do not. Give both one form.")
    if labels.multilabel and not valid.multilabel:
        valid = replace(valid, offsets=np.arange(len(valid) + 1))
    valid = valid.matched(labels.classes)
    known = _row_maximum(valid, np.arange(len(valid.classes)), 0) < len(labels.classes)
    if not known.all():
        log.info("Left out %s validation row(s) with a label that no training row has.", (~known).sum())
    codes = np.concatenate([labels.codes, np.minimum(valid.codes, len(labels.classes) - 1)])
    if labels.offsets is None or valid.offsets is None:
        return replace(labels, codes=codes), known
    return Labels(labels.classes, codes, np.append(labels.offsets, valid.offsets[1:] + len(labels.codes))), known
