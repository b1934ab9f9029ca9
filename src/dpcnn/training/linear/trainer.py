"""The linear path: one-against-rest SVMs, or ridge regression, over words, word n-grams and subwords."""

import logging
from dataclasses import asdict, dataclass

import numpy as np
import torch

from dpcnn.config import Recipe
from dpcnn.inference.linear import LinearPath
from dpcnn.training.corpus import Corpus
from dpcnn.training.finishing.truth import affordable
from dpcnn.training.linear.clock import running
from dpcnn.training.linear.compression import Compression
from dpcnn.training.linear.entries import MANY_CLASSES
from dpcnn.training.linear.few_classes import fit_dense
from dpcnn.training.linear.many_classes import fit_sparse
from dpcnn.training.linear.problem import Problem
from dpcnn.training.parallel import run_stage
from dpcnn.training.runtime import Runtime
from dpcnn.training.targets import class_totals

_FOLDS, _FEW_ROWS = 5, 5_000  # fewer rows hold out too few to calibrate on, so they are cross-validated as well

log = logging.getLogger("dpcnn")


@dataclass(frozen=True, eq=False)
class TrainedLinear:
    """`finishing.apply` turns either fit into the path that a model stores."""

    held: LinearPath  # it never saw the validation rows
    final: LinearPath
    finishing: Compression
    unseen: np.ndarray  # some documents
    scores: np.ndarray  # of those, from fits that did not learn from them


def train_linear(corpus: Corpus, recipe: Recipe, runtime: Runtime, start: LinearPath | None = None) -> TrainedLinear:
    """With a `start`, what is fitted is the change to it."""
    log.info("Fitting the linear path.")
    problem = Problem.of(corpus, recipe, start)

    def compute() -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(array) for name, array in _fit_all(problem, runtime).items()}

    tensors = run_stage(runtime, "linear", compute)
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}

    def path(name: str) -> LinearPath:
        own = {key.removeprefix(f"{name}."): array for key, array in arrays.items()}
        return LinearPath.read(asdict(problem.entries.stored_vocabulary.features), own)

    finishing = Compression(problem.entries, class_totals(corpus.labels, corpus.labelled) + 1, start)
    return TrainedLinear(path("held"), path("final"), finishing, arrays["unseen"], arrays["scores"])


def fit_subsets(problem: Problem, subsets: list[np.ndarray], runtime: Runtime) -> list[LinearPath]:
    fit = fit_sparse if problem.corpus.task.outputs > MANY_CLASSES else fit_dense
    with running(runtime) as clock:
        return fit(problem, subsets, clock)


def split_into_folds(corpus: Corpus, rows: np.ndarray, count: int) -> list[np.ndarray]:
    """Near copies share a fold."""
    groups = np.unique(corpus.groups[rows], return_inverse=True)[1]
    numbers = np.random.default_rng(0).permutation(len(rows))[groups] % count
    return [rows[numbers == fold] for fold in range(count)]


def _fit_all(problem: Problem, runtime: Runtime) -> dict[str, np.ndarray]:
    """As named arrays, which a checkpoint can hold."""
    corpus, folds = problem.corpus, folds_of(problem.corpus)
    subsets = [corpus.train, corpus.everything] if corpus.refit else [corpus.train]
    paths = fit_subsets(problem, subsets + [np.setdiff1d(corpus.everything, fold) for fold in folds], runtime)
    main, of_folds = paths[: len(subsets)], paths[len(subsets) :]

    unseen = [rows[affordable(corpus, rows)] for rows in [corpus.valid, *folds[: len(of_folds)]]]
    scores = [problem.scores(path, rows) for path, rows in zip([main[0], *of_folds], unseen, strict=True)]
    arrays = {"unseen": np.concatenate(unseen), "scores": np.concatenate(scores)}
    for name, path in {"held": main[0], "final": main[-1]}.items():
        arrays |= {f"{name}.{key}": array for key, array in path.stored()[1].items()}
    return arrays


def folds_of(corpus: Corpus) -> list[np.ndarray]:
    """Of the training rows, where they are few."""
    if len(corpus.train) >= _FEW_ROWS or corpus.soft is not None:
        return []
    return split_into_folds(corpus, corpus.true_train, _FOLDS)
