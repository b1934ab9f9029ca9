"""Model files of format 1. They predict and explain as they always did, but their weights have no names."""

from dataclasses import fields
from typing import Any

import numpy as np

from dpcnn.config import Architecture
from dpcnn.errors import DPCNNError
from dpcnn.inference.pyramid import PyramidPath
from dpcnn.text.layout import Level


class Format1Pyramid(PyramidPath):
    """Its graph holds its own weights, and names its inputs otherwise."""

    def vectors(self, tokens: Any) -> np.ndarray:
        raise too_old("give vectors")

    def _inputs(self, sums: dict[str, np.ndarray], levels: list[Level[np.ndarray]]) -> dict[str, np.ndarray]:
        shape = (len(levels[0].starts), self.architecture.maps or 1)
        offered = sums | {
            "shares": levels[0].shares,
            "document_max": np.full(shape, -np.inf, np.float32),
            "document_sum": np.zeros(shape, np.float32),
        }
        for depth, level in enumerate(levels):
            offered |= {f"mask{depth}": level.mask, f"pool{depth}": level.pool, f"owners{depth}": level.owners[:, 0]}
        return {name: offered[name] for name in self.graph.inputs}

    def _carried(self, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name.removeprefix("next_"): value for name, value in outputs.items() if name.startswith("next_")}


def too_old(action: str) -> DPCNNError:
    return DPCNNError(f"A model from dpcnn 0.1 (format 1) cannot {action}: train it again.")


def require_named_weights(pyramid: PyramidPath, action: str) -> None:
    if isinstance(pyramid, Format1Pyramid):
        raise too_old(action)


def upgraded(description: dict[str, Any]) -> dict[str, Any]:
    """The description as format 2 would give it."""
    recipe, tables, mix = dict(description["settings"]), dict(description["tables"]), dict(description["mix"])
    architecture = {declared.name: recipe.pop(declared.name) for declared in fields(Architecture)}
    threshold = mix.pop("threshold")
    task = "single-label" if threshold is None else "multi-label"
    calibration = {"slope": mix.pop("slope", 1.0), "tail": mix.pop("tail", 0.0), "unknown_penalty": mix.pop("doubt", 0)}
    return {
        "task": {"name": task, "classes": description["classes"], "threshold": threshold},
        "architecture": architecture,
        "drops_dots": False,
        "linear": tables.pop("linear", None),
        "tables": tables,
        "graph": {"format": 1, "uses": []},
        "mix": mix,
        "calibration": calibration,
        "columns": None,
        "recipe": recipe,
        "record": description["record"],
    }
