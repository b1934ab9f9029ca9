"""What a caller from Python hands in."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcnn.data.labels import Scores
from dpcnn.data.scores import encode_scores
from dpcnn.errors import DPCNNError
from dpcnn.inference.predictor import Predictor, load


@dataclass(frozen=True)
class Given:
    texts: list[str]
    labels: Any  # Labels, or Scores

    def __post_init__(self) -> None:
        if len(self.texts) != len(self.labels) or not self.texts:
            raise DPCNNError(f"There are {len(self.texts):,} texts and {len(self.labels):,} labels. Give one for each.")

    def __iter__(self) -> Iterator[list[str]]:
        yield self.texts


def all_scores(values: Any) -> Scores:
    scores = encode_scores(values)
    if missing := np.isnan(scores.values).sum():
        raise DPCNNError(f"{missing:,} score(s) are missing. Drop those rows.")
    return scores


def as_predictor(model: Any) -> Predictor:
    """From a predictor, a fitted estimator, or anything that `load` opens."""
    model = getattr(model, "predictor_", model)
    if hasattr(model, "fit"):
        raise DPCNNError(f"This {type(model).__name__} is not a fitted dpcnn model. Call its `fit` first.")
    return model if isinstance(model, Predictor) else load(model)
