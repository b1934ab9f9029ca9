"""A model as an archive of named arrays and a description, and back. docs/architecture.md lists both."""

from dataclasses import asdict
from typing import Any

import numpy as np

from dpcnn.config import Architecture
from dpcnn.errors import DPCNNError
from dpcnn.inference import format_1
from dpcnn.inference.archive import Archive
from dpcnn.inference.calibration import Calibration
from dpcnn.inference.graph import Graph
from dpcnn.inference.linear import LinearPath
from dpcnn.inference.model import Model
from dpcnn.inference.pyramid import PyramidPath
from dpcnn.inference.routing import Mix
from dpcnn.inference.tables import EmbeddingTable
from dpcnn.tasks import describe_task, read_task
from dpcnn.text.alphabet import is_alphabet
from dpcnn.text.tokenizer import Tokenizer

_WEIGHTS = "network."


def write_model(model: Model) -> Archive:
    graph = model.pyramid.graph
    arrays = {"alphabet": model.tokenizer.alphabet, "graph": np.frombuffer(graph.content, np.uint8)}
    arrays |= {_WEIGHTS + name: weight for name, weight in graph.weights.items()}
    tables, linear = {}, None
    for name, table in model.pyramid.tables.items():
        tables[name], stored = table.stored(name)
        arrays |= stored
    if model.linear:
        linear, stored = model.linear.stored()
        arrays |= stored
    description = {
        "task": describe_task(model.task),
        "architecture": asdict(model.architecture),
        "drops_dots": model.tokenizer.drops_dots,
        "tables": tables,
        "graph": {"format": 1 if isinstance(model.pyramid, format_1.Format1Pyramid) else 2, "uses": list(graph.uses)},
        "linear": linear,
        "mix": asdict(model.mix),
        "calibration": asdict(model.calibration),
        "columns": model.columns,
        "recipe": model.recipe,
        "record": model.record,
    }
    return Archive.build("model", description, arrays)


def read_model(archive: Archive, name: str = "The model") -> Model:
    try:
        description = archive.description
        return _model(format_1.upgraded(description) if description["format"] == 1 else description, archive.arrays)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise DPCNNError(f"{name} is damaged ({error}). Copy or make it again.") from error


def _model(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    shape = description["architecture"]
    architecture = Architecture(**shape | {"region_sizes": tuple(shape["region_sizes"])})
    if not is_alphabet(arrays["alphabet"]):
        raise ValueError("its character table is unsound")
    tables = {name: EmbeddingTable.read(name, features, arrays) for name, features in description["tables"].items()}
    weights = {name.removeprefix(_WEIGHTS): array for name, array in arrays.items() if name.startswith(_WEIGHTS)}
    graph = Graph(arrays["graph"].tobytes(), weights, description["graph"]["uses"])
    path = format_1.Format1Pyramid if description["graph"]["format"] == 1 else PyramidPath
    return Model(
        read_task(description["task"]),
        Tokenizer(arrays["alphabet"], architecture.tokens, bool(description["drops_dots"])),
        path(architecture, tables, graph),
        LinearPath.read(description["linear"], arrays) if description["linear"] else None,
        Mix(**description["mix"]),
        Calibration(**description["calibration"]),
        description["columns"],
        description["recipe"],
        description["record"],
    )
