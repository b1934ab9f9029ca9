"""Trained parts to a finished model: compress where validation allows, and calibrate last."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpcnn.inference.model import Mix, Model
from dpcnn.inference.paths import LinearPath, PyramidPath
from dpcnn.network import DPCNN
from dpcnn.network.export import describe_layers, export
from dpcnn.training.calibration import Truth, calibrate, calibrate_linear
from dpcnn.training.corpus import Corpus
from dpcnn.training.linear import LinearTrainer

_NO_LOSS = 1.003  # compression may raise the validation loss by this factor
_SMALL_ENOUGH = 1_500_000  # bytes of linear table below which pruning is not tried
_MOST_SCORES = 4_000_000  # rows times classes on which a model is calibrated


@dataclass(frozen=True)
class TrainedLinear:
    trainer: LinearTrainer
    fits: dict[str, np.ndarray]


def assemble(network: DPCNN, linear: TrainedLinear | None, corpus: Corpus, record: dict[str, Any]) -> Model:
    config, classes = network.config, corpus.labels.classes
    valid = corpus.valid[_spread(corpus, corpus.valid)]
    tokens, truth = corpus.tokens.take(valid), _truth(corpus, valid)

    def score(path: LinearPath | PyramidPath) -> np.ndarray:
        return path.scores(tokens) if len(valid) else np.zeros((0, len(classes)), np.float32)

    pyramid, mix, path, linear_scores, layers = export(network), Mix(), None, None, describe_layers(network)
    if linear or config.calibrate or config.compress or truth.multilabel:
        pyramid_scores = score(pyramid)
        if config.compress:
            small = replace(pyramid, tables={name: table.quantised() for name, table in pyramid.tables.items()})
            if truth.loss(small_scores := score(small))[0] <= truth.loss(pyramid_scores)[0] * _NO_LOSS + 0.1:
                pyramid, pyramid_scores = small, small_scores
        if linear:
            chosen = _spread(corpus, linear.fits["unseen"])
            mix = calibrate_linear(linear.fits["scores"][chosen], _truth(corpus, linear.fits["unseen"][chosen]))
            form = (None, False)
            linear_scores = score(_linear_path(linear, "held", *form))
            allowed = truth.loss(mix.exited(linear_scores))[0] * _NO_LOSS + 0.1
            for smaller in _smaller_forms(linear.fits["held"].shape) if config.compress else []:
                scores = score(_linear_path(linear, "held", *smaller))
                if truth.loss(mix.exited(scores))[0] > allowed:
                    break
                form, linear_scores = smaller, scores
            path = _linear_path(linear, "final", *form)
            shape = list(path.table.rows.shape)
            layers.append({"name": "linear.weight", "shape": shape, "size": path.table.rows.size, "frozen": False})
        mix = calibrate(config, mix, linear_scores, pyramid_scores, truth)
        if len(valid):
            record = record | {"validation": _figures(mix, linear_scores, pyramid_scores, truth)}
    rows = {"training_rows": len(corpus.train), "validation_rows": len(corpus.valid)}
    return Model(config, classes, network.tokenizer, pyramid, path, mix, rows | record | {"layers": layers})


def _spread(corpus: Corpus, rows: np.ndarray) -> slice:
    return slice(None, None, len(rows) * len(corpus.labels.classes) // _MOST_SCORES + 1)


def _truth(corpus: Corpus, rows: np.ndarray) -> Truth:
    return Truth(corpus.labels.matrix(rows), corpus.weights[rows], corpus.labels.multilabel)


def _smaller_forms(shape: tuple[int, ...]) -> list[tuple[int | None, bool]]:
    """How many features to keep, and whether as int8, from the largest form down."""
    forms: list[tuple[int | None, bool]] = [(None, True)]
    features, classes = shape
    while features * (classes + 12) > _SMALL_ENOUGH:
        forms.append((features := features * 2 // 3, True))
    return forms


def _linear_path(linear: TrainedLinear, fit: str, kept: int | None, quantised: bool) -> LinearPath:
    path = linear.trainer.path(linear.fits[fit], kept)
    return replace(path, table=path.table.quantised()) if quantised else path


def _figures(mix: Mix, linear: np.ndarray | None, pyramid: np.ndarray, truth: Truth) -> dict[str, float]:
    if linear is None:
        return {"model": truth.score(mix, mix.joined(0.0, pyramid))}
    early, joined = mix.exited(linear), mix.joined(linear, pyramid)
    unsure = mix.margins(early) < (np.inf if mix.exit_margin is None else mix.exit_margin)
    return {
        "model": truth.score(mix, np.where(unsure[:, None], joined, early)),
        "linear": truth.score(mix, early),
        "pyramid": truth.score(mix, pyramid),
        "reaching_pyramid": float(unsure.mean()),
    }
