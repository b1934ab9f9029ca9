"""A trained model: tokens to logits along its two paths, and logits to predictions."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from dpcnn.config import Architecture
from dpcnn.inference.calibration import Calibration
from dpcnn.inference.linear import LinearPath
from dpcnn.inference.pyramid import PyramidPath
from dpcnn.inference.routing import Mix
from dpcnn.tasks import Task
from dpcnn.text.tokenizer import Tokenizer, Tokens


@dataclass(frozen=True, eq=False)
class Model:
    task: Task
    tokenizer: Tokenizer
    pyramid: PyramidPath
    linear: LinearPath | None = None
    mix: Mix = field(default_factory=Mix)
    calibration: Calibration = field(default_factory=Calibration)
    columns: dict[str, Any] | None = None  # of the data that it was trained on
    # Prediction reads neither of these:
    recipe: dict[str, Any] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)  # the layers, the training history and validation figures

    @property
    def architecture(self) -> Architecture:
        return self.pyramid.architecture

    @property
    def classes(self) -> list[Any]:
        return self.task.classes

    @property
    def settings(self) -> dict[str, Any]:
        """As users see them: in one flat table."""
        return self.recipe | asdict(self.architecture)

    def with_exit_margin(self, margin: float | None) -> "Model":
        """None sends every text through the pyramid, and 0 none."""
        return replace(self, mix=replace(self.mix, exit_margin=margin))

    def route(self, tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
        """Each text's logits, and which texts reached the pyramid."""

        def pyramid(rows: np.ndarray | None) -> np.ndarray:
            return self.pyramid.scores(tokens if rows is None else tokens.take(rows))

        return self.mix.route(self.task, self.linear.scores(tokens) if self.linear else None, pyramid)

    def logits(self, tokens: Tokens) -> np.ndarray:
        return self.route(tokens)[0]

    def known_shares(self, tokens: Tokens) -> np.ndarray | None:
        """What the calibration needs to know of the texts, if anything."""
        return self.pyramid.known_shares(tokens) if self.calibration.unknown_penalty else None

    def predictions(self, tokens: Tokens) -> np.ndarray:
        """`[texts, outputs]`: probabilities, or scores."""
        return self.task.predictions(self.calibration.apply(self.logits(tokens), self.known_shares(tokens)))

    def decisions(self, tokens: Tokens) -> np.ndarray:
        return self.task.decide(self.logits(tokens) if self.task.logits_decide else self.predictions(tokens))
