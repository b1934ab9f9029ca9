"""The list of a model's layers that `dpcnn info` shows."""

import math
from typing import Any

from dpcnn.inference.linear import LinearPath
from dpcnn.inference.pyramid import PyramidPath
from dpcnn.network import DPCNN


def describe_layers(network: DPCNN, pyramid: PyramidPath, linear: LinearPath | None = None) -> list[dict[str, Any]]:
    """The name, shape and size of each weight as it is stored, and whether it was frozen."""
    shapes = {name: list(weight.shape) for name, weight in network.named_parameters()}
    frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
    for name, table in pyramid.tables.items():
        shapes[f"encoder.regions.tables.{name}.weight"] = list(table.rows.shape)
        if table.projection is None:  # it may have been multiplied into the rows
            shapes.pop(f"encoder.regions.tables.{name}.projection.weight", None)
    if linear:
        shapes["linear.weight"] = linear.shape
    return [
        {"name": name, "shape": shape, "size": math.prod(shape), "frozen": name in frozen}
        for name, shape in shapes.items()
    ]
