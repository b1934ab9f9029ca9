"""Which rows are held out for validation."""

import numpy as np

_MOST_HELD_OUT = 10_000  # as in the paper
_LARGEST_GROUP = 2  # times the rows wanted; a larger group of copies would be all of validation, and much of the data


def split(
    rows: np.ndarray, groups: np.ndarray, strata: np.ndarray, share: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation rows, stratified. A group stays on one side, and every stratum keeps a training row."""
    _, first, group, sizes = np.unique(groups[rows], return_index=True, return_inverse=True, return_counts=True)
    strata, share = strata[rows], min(share, _MOST_HELD_OUT / len(rows))
    order = np.random.default_rng(seed).permutation(len(first))
    order = order[sizes[order] <= _LARGEST_GROUP * share * len(rows)]
    order = order[np.argsort(strata[first][order], kind="stable")]
    # With the groups in order of their strata, every tenth one (for a share of a tenth) is a stratified sample.
    due = np.floor(np.arange(len(order) + 1) * share + 1e-9)
    held = np.zeros(len(first), bool)
    held[order] = np.diff(due) > 0
    stranded = np.setdiff1d(strata, strata[~held[group]])
    held[group[np.isin(strata, stranded)]] = False
    return rows[~held[group]], rows[held[group]]


def effective_rows(groups: np.ndarray) -> float:
    """How many independent rows these are worth, if the rows of a group always agree (Kish's effective sample size)."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / np.square(sizes).sum())
