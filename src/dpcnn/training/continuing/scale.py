"""Whether a continued regressor's new scores are on its old scale, or on one of their own."""

import logging
import math
from dataclasses import replace

import numpy as np
from scipy.stats import chi2, norm

from dpcnn.data.labels import Scores
from dpcnn.errors import DPCNNError
from dpcnn.inference.model import Model
from dpcnn.tasks import Regression, Task
from dpcnn.text.tokenizer import Tokens
from dpcnn.training.targets import choose_task

# In old deviations. Scores of 1-5 for a model of 1-10 move the mean by 0.9 of one, and have half the spread.
_SHIFT, _NARROWING = 0.4, 2 / 3
_CHANCE = 2  # standard errors
_NEARLY_ALL = 0.9
_MOST_JUDGED = 2_000  # rows

log = logging.getLogger("dpcnn")


def scaled_task(model: Model, tokens: Tokens, labels: Scores, rows: np.ndarray, declared: str) -> Task:
    """The old scale keeps the old standardisation. A new one gets its own, to which the old weights then apply."""
    old, scores = model.task, labels.values[rows].astype(np.float64)
    assert isinstance(old, Regression)
    if declared == "auto":
        judged = np.random.default_rng(0).permutation(len(rows))[:_MOST_JUDGED]
        declared = choose_scale(old, scores[judged], model.logits(tokens.take(rows[judged]))[:, 0])
    lowest, highest = float(scores.min()), float(scores.max())
    if declared == "new":
        log.warning("The model moves to the scale of these scores, which run from %g to %g.", lowest, highest)
        return choose_task(labels, rows)
    if old.lowest is None or old.highest is None:
        return old
    return replace(old, lowest=min(old.lowest, lowest), highest=max(old.highest, highest))


def choose_scale(old: Regression, scores: np.ndarray, logits: np.ndarray) -> str:
    """Return "old" or "new". Unless the scores are spread like the old ones, the model's own answers must bear it out.

    Nothing else tells a smaller scale from corrections that all lie at one end of the old.
    """
    if _spread_alike(old, scores):
        return "old"
    if np.ptp(scores):
        # In units of its own scale, a reading is not favoured for stretching the scores.
        as_written = np.square((scores - old.mean) / old.deviation - logits).mean()
        converted = np.square((scores - scores.mean()) / scores.std() - logits).mean()
        well_fitted = 1 - _CHANCE / math.sqrt(len(scores))  # always answering the scores' mean would give 1
        if converted < min(as_written, well_fitted):
            return "new"
        if as_written < well_fitted * scores.var() / old.deviation**2:
            return "old"
    answers = old.predictions(logits)
    raise DPCNNError(
        f"These scores run from {scores.min():g} to {scores.max():g}, but the model gives the same texts "
        f"{answers.min():.3g} to {answers.max():.3g}. If they are on another scale, pass --set score_scale=new, and "
        "the model moves to it. If they are on the model's, as corrections are, pass --set score_scale=old."
    )


def _spread_alike(old: Regression, scores: np.ndarray) -> bool:
    """In the old range, about the old mean, and not much narrower, as far as so many rows can show."""
    if old.lowest is not None and np.mean(scores.clip(old.lowest, old.highest) == scores) < _NEARLY_ALL:
        return False
    if not np.ptp(scores):  # one value makes no scale
        return True
    count = len(scores)
    farthest = _SHIFT + _CHANCE / math.sqrt(count)
    narrowest = _NARROWING * math.sqrt(chi2.ppf(norm.cdf(-_CHANCE), count - 1) / count)
    return bool(abs(scores.mean() - old.mean) <= farthest * old.deviation and scores.std() >= narrowest * old.deviation)
