"""Scores, or up to a hundred classes: one solver fits all outputs at once, into a dense table."""

from collections.abc import Sequence

import numpy as np

from dpcnn.inference.linear import LinearPath
from dpcnn.tasks import Regression
from dpcnn.training.linear.clock import Clock
from dpcnn.training.linear.matrices import path_of
from dpcnn.training.linear.priors import Counts, class_variances, score_variances
from dpcnn.training.linear.problem import Problem
from dpcnn.training.linear.solver import Solver
from dpcnn.training.linear.vectors import Vectors

# The weight of the loss against the regulariser's. Noisy labels would like half as much, and clean ones a little more.
_SVM_COST, _RIDGE_COST = 1.1, 0.8
_COST_WITH_START = 0.5  # times those: a prior that has learnt from data deserves more trust
_EPOCHS = 6


def fit_dense(problem: Problem, subsets: Sequence[np.ndarray], clock: Clock) -> list[LinearPath]:
    """A fit for each subset of the documents."""
    corpus, entries, outputs = problem.corpus, problem.entries, problem.corpus.task.outputs
    documents = np.random.default_rng(problem.recipe.seed).permutation(corpus.everything)
    vectors = Vectors(corpus.tokens, entries.vocabulary, documents, outputs)
    hinge = not isinstance(corpus.task, Regression)
    variances_of, cost = (class_variances, _SVM_COST) if hinge else (score_variances, _RIDGE_COST)
    cost *= _COST_WITH_START if problem.start else 1

    def fit(subset: np.ndarray) -> LinearPath:
        weights = problem.weights(subset)
        targets = corpus.targets if subset is subsets[0] else corpus.for_refit.targets
        variances = variances_of(Counts.of(vectors, targets, weights, outputs), entries.orders, problem.recipe)
        solver = Solver(vectors, targets, cost * problem.recipe.linear_cost * weights, variances, hinge, problem.start)
        del variances  # the solver has a copy, of up to 120 MB
        solver.run(_EPOCHS, problem.recipe.seed, clock, share=1 / len(subsets))
        rows = solver.weights.copy()
        rows[entries.orders == 1] = entries.spellings @ rows
        return path_of(entries.stored_vocabulary, rows, solver.bias)

    return list(clock.map(fit, subsets))
