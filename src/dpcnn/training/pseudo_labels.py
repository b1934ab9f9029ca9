"""A student's corpus: the user's rows, and further texts with the answers of a teacher or of self-training.

Whatever answers does so twice. Its twin that never saw the validation rows teaches the student that those rows score,
so that their labels cannot leak through the answers. The one that saw them teaches the refit.
"""

from dataclasses import dataclass, replace

import numpy as np

from dpcnn.tasks import SingleLabel, Task
from dpcnn.training.corpus import Corpus

_ENOUGH_VALIDATION = 500  # rows, to which proxies make them up
_PROXY_SHARE = 1 / 8  # of the pool, at the most
_AT_ONCE = 1_000_000  # logits turned into targets


@dataclass(frozen=True)
class Answers:
    """Logits `[texts, outputs]` for the documents that follow the labelled ones."""

    held: np.ndarray
    final: np.ndarray
    calibrated: bool  # by cross-validation over all the labelled rows
    hints: np.ndarray | None = None  # for every document, the labelled ones too


def proxies(corpus: Corpus) -> np.ndarray:
    """Unlabelled texts to hold out beside the validation rows, where those are too few to finish a model on.

    Their calibrated answers stand in for labels, and so carry the evidence of every labelled row, not of a tenth.
    """
    count = min(max(_ENOUGH_VALIDATION - len(corpus.valid), 0), int(_PROXY_SHARE * len(corpus.unlabeled)))
    return np.sort(np.random.default_rng(0).permutation(corpus.unlabeled)[:count])


def with_answers(corpus: Corpus, answers: Answers) -> Corpus:
    """A time budget may have left the last texts without an answer. Those are not learnt."""
    task, labelled = corpus.task, len(corpus.labels)
    answered = np.arange(labelled, labelled + len(answers.held))

    def soft(logits: np.ndarray) -> np.ndarray:
        parts = np.array_split(logits, logits.size // _AT_ONCE + 1)
        targets = [_targets(task, part) for part in parts]
        return np.concatenate([corpus.truth(np.arange(labelled)), *targets], dtype=np.float16)

    withheld = np.intersect1d(proxies(corpus), answered) if answers.calibrated else answered[:0]
    return replace(
        corpus,
        train=np.append(corpus.train, np.setdiff1d(answered, withheld)),
        valid=np.append(corpus.valid, withheld),
        weights=np.append(corpus.weights, np.ones(len(answered), np.float32)),
        soft=soft(answers.held),
        refit_soft=None if answers.final is answers.held else soft(answers.final),
        calibrated=answers.calibrated,
        hints=answers.hints,
    )


def sharpened(corpus: Corpus) -> Corpus:
    """With the probabilities of competing classes squared, and scaled to sum to 1. Held-out rows keep theirs."""
    if corpus.soft is None or not isinstance(corpus.task, SingleLabel):
        return corpus
    soft = _squared(corpus.soft)
    soft[corpus.valid] = corpus.soft[corpus.valid]
    return replace(corpus, soft=soft, refit_soft=None if corpus.refit_soft is None else _squared(corpus.refit_soft))


def _squared(probabilities: np.ndarray) -> np.ndarray:
    squares = np.square(probabilities / probabilities.max(1, keepdims=True).clip(min=1e-4))  # float16 is narrow
    return squares / squares.sum(1, keepdims=True).clip(min=1)


def _targets(task: Task, logits: np.ndarray) -> np.ndarray:
    return task.targets(task.predictions(logits.astype(np.float32))).astype(np.float16)
