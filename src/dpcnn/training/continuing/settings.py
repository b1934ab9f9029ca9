"""The settings of a run that continues a model."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from dpcnn.config import Config, configure, recorded_config
from dpcnn.errors import DPCNNError
from dpcnn.inference.format_1 import require_named_weights
from dpcnn.inference.model import Model
from dpcnn.sizing import REGULARISERS

# They were sized from the earlier data or chosen for it, so they return to their preset's values.
_NOT_INHERITED = ("epochs", "batch_size", "table_rate", *REGULARISERS, "seed", "teacher", "score_scale")
_FIXED = ("preset", "pretrained", "teacher", "vectors", "vector_dim", "tune_vectors")  # as is the architecture


def continued_config(model: Model, settings: Mapping[str, Any]) -> Config:
    """The model's own settings, with the user's laid over them."""
    require_named_weights(model.pyramid, "be continued")
    recorded = asdict(recorded_config(model.architecture, model.recipe))
    recorded["pretrained"] = recorded["pretrained"] or recorded["teacher"]  # a student has its teacher's vectors
    inherited = configure({name: value for name, value in recorded.items() if name not in _NOT_INHERITED})
    kept = {name: value for name, value in asdict(inherited).items() if name not in _NOT_INHERITED}
    config = configure(kept | dict(settings))
    for name in [*_FIXED, *asdict(model.architecture)]:
        if getattr(config, name) != getattr(inherited, name):
            raise DPCNNError(
                f"A continued model keeps its network and its inputs, so {name}={getattr(config, name)} cannot be set "
                f"(it has {getattr(inherited, name)}). Leave that out, or train from scratch."
            )
    return config
