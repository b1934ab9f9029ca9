"""The linear path's solver against scikit-learn's, and whole fits on data whose answers are known."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from dpcnn.training.linear.solver import BIAS_VARIANCE, Solver
from dpcnn.training.linear.vectors import Block


@pytest.mark.parametrize("hinge", [True, False])
def test_the_solver_matches_scikit_learn(hinge):
    random = np.random.default_rng(0)
    x = random.random((60, 8)).astype(np.float32)
    scores = x[:, 0] - x[:, 1] + random.normal(0, 0.2, 60)
    y = (scores > 0 if hinge else scores).astype(np.float32)
    variances, costs = random.uniform(0.5, 2, 8), random.uniform(0.5, 2, 60).astype(np.float32)
    block = Block(np.arange(60), np.arange(0, 481, 8), np.tile(np.arange(8, dtype=np.int32), 60), x.ravel())
    solver = Solver([block], lambda documents: y[documents, None], costs, variances[:, None], hinge)
    for _ in range(400):
        solver.descend(0, random)

    scaled = np.column_stack([x * variances**0.5, np.full(60, BIAS_VARIANCE**0.5)])
    reference = LinearSVC(fit_intercept=False, tol=1e-9) if hinge else Ridge(0.5, fit_intercept=False)
    expected = scaled @ reference.fit(scaled, y, sample_weight=costs).coef_.ravel()
    assert np.allclose(x @ solver.weights[:, 0] + solver.bias, expected, atol=1e-3)
