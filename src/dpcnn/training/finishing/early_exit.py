"""The margin above which the linear path may answer alone."""

import numpy as np

from dpcnn.tasks import MultiLabel, SingleLabel

_FEWEST_ROWS = 40
_COST, _COST_SHARE = 0.0004, 0.005  # the accuracy that the exit may cost: outright, and as a share of the error
_CHANGES = 0.003  # the share of answers that it may change, for better or worse
# Few rows may have missed the costly cases, so with few the exit may change fewer answers, and its margin is widened.
_ENOUGH_ROWS, _WIDENING_ROWS = 3_000, 150


def exit_margin(task: SingleLabel | MultiLabel, early: np.ndarray, joined: np.ndarray) -> float | None:
    """The least margin above which answering early changes next to nothing, or None if there is no such margin.

    The cost is reckoned from the joined model's probabilities, which are far less noisy than a count of mistakes.
    """
    rows = len(early)
    if rows < _FEWEST_ROWS:
        return None
    probabilities, margins = task.predictions(joined), task.margins(early)
    chosen = task.chosen(probabilities)
    given_up = chosen.astype(np.int8) - task.chosen(task.predictions(early))
    costs = (given_up * (probabilities - (task.threshold or 0))).sum(1)
    expected_errors = np.abs(chosen - probabilities).sum() / 2  # a wrong label and a missed one make one error
    most_cost = min(_COST * rows, _COST_SHARE * expected_errors)
    most_changes = _CHANGES * rows * min(rows / _ENOUGH_ROWS, 1)

    order = np.argsort(-margins, kind="stable")
    too_costly = (costs[order].cumsum() > most_cost) | (given_up.any(1)[order].cumsum() > most_changes)
    safe = margins[margins > margins[order[too_costly]].max(initial=0)]
    return float(safe.min() * (1 + _WIDENING_ROWS / rows)) if len(safe) else None
