"""The weights that a network starts from.

gaussian  the paper's: every weight has a standard deviation of 0.01
xavier    the tutorial's: Xavier-normal layers (Glorot and Bengio 2010) over a standard normal table
small     the default: half of Xavier's spread over a table near zero, so that a rare word stays nearly silent
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from dpcnn.network.convolution import Convolution
from dpcnn.network.embedding import BagEmbedding
from dpcnn.text.inputs import Input

_GAUSSIAN = 0.01
_TABLE_SPREAD = {"gaussian": _GAUSSIAN, "xavier": 1.0, "small": 0.02}
_XAVIER_SHARE = {"xavier": 1.0, "small": 0.5}


@torch.no_grad()
def initialise(
    network: nn.Module, tables: Mapping[str, BagEmbedding], inputs: Mapping[str, Input], scheme: str
) -> None:
    slots = {table.projection: table.vocabulary.features.slots for table in tables.values()}
    for layer in network.modules():
        if isinstance(layer, BagEmbedding):
            # Under the paper's scheme word vectors get a length of 1, like the one-hot vectors that they replace.
            unit_length = scheme == "gaussian" and layer.projection
            layer.weight.normal_(0, layer.weight.shape[1] ** -0.5 if unit_length else _TABLE_SPREAD[scheme])
        elif isinstance(layer, nn.Linear | Convolution):
            layer.weight.normal_(0, _spread(layer.weight, slots.get(layer, 1), scheme))  # type: ignore[arg-type]
            if layer.bias is not None:
                layer.bias.zero_()
    for name, source in inputs.items():
        if source.rows is not None:
            _copy_given_rows(tables[name].weight, source.rows)


def _spread(weight: Tensor, slots: int, scheme: str) -> float:
    """A convolution's kernel positions, and a projection's slots, count in both fans."""
    if scheme == "gaussian":
        return _GAUSSIAN
    fan_in, fan_out = math.prod(weight.shape[1:]) * slots, math.prod(weight.shape[:-1])
    return _XAVIER_SHARE[scheme] * math.sqrt(2 / (fan_in + fan_out))


def _copy_given_rows(weight: Tensor, rows: np.ndarray) -> None:
    """Rows of NaN were not given, and start at random with the spread of the others."""
    given = ~np.isnan(rows[:, 0])
    if not given.all():
        weight.normal_(0, float(rows[given].std()))
    weight[torch.from_numpy(given)] = torch.from_numpy(rows[given])
