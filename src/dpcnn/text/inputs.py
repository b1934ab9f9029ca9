"""What feeds the region embedding."""

from dataclasses import dataclass

import numpy as np

from dpcnn.text.encoder import Vocabulary


@dataclass(frozen=True)
class Input:
    """One term of the region embedding, before it becomes a layer."""

    vocabulary: Vocabulary
    vector_dim: int | None = None  # if entries are vectors, which a learnt matrix then takes to the feature maps
    rows: np.ndarray | None = None  # their starting values; NaN where there is none
    frozen: bool = False
    averaged: bool = False  # divide by the region's size
    view_bias: np.ndarray | None = None  # set for a tv-embedding
