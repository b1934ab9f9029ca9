"""Trained parts to a finished model: compress where validation allows, and calibrate last."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpcnn.inference.model import Mix, Model
from dpcnn.inference.paths import LinearPath, PyramidPath
from dpcnn.network import DPCNN
from dpcnn.network.export import describe_layers, export
from dpcnn.text.tokenizer import Tokens
from dpcnn.training.calibration import Truth, calibrate, calibrate_linear, changed_answers
from dpcnn.training.corpus import Corpus
from dpcnn.training.linear import LinearTrainer

_NO_LOSS = 1.003  # compression may raise the validation loss by this factor
_CHANGES = 0.005  # and change this share of the validation answers
_SMALL_ENOUGH = 4_000_000  # bytes of linear table below which pruning is not tried
_MOST_SCORES = 4_000_000  # rows times classes on which a model is calibrated


@dataclass(frozen=True)
class TrainedLinear:
    trainer: LinearTrainer
    fits: dict[str, np.ndarray]


def assemble(
    network: DPCNN, held: PyramidPath, linear: TrainedLinear | None, corpus: Corpus, record: dict[str, Any]
) -> Model:
    """`held` is the network as it was before it saw any validation row."""
    config, valid = network.config, corpus.valid[_spread(corpus, corpus.valid)]
    tokens, truth = corpus.tokens.take(valid), _truth(corpus, valid)
    pyramid, layers = export(network) if corpus.refit else held, describe_layers(network)
    pyramid_scores = _scores(held, tokens, truth)
    if config.compress and _no_worse(truth, rounded := _scores(held.quantised(), tokens, truth), pyramid_scores):
        pyramid, pyramid_scores = pyramid.quantised(), rounded
    mix, path, linear_scores = Mix(), None, None
    if linear:
        chosen = _spread(corpus, linear.fits["unseen"])
        mix = calibrate_linear(linear.fits["scores"][chosen], _truth(corpus, linear.fits["unseen"][chosen]))
        path, linear_scores = _smallest_linear(linear, config.compress, mix, tokens, truth)
        rows = path.table.rows
        layers.append({"name": "linear.weight", "shape": list(rows.shape), "size": rows.size, "frozen": False})
    mix = calibrate(config, mix, linear_scores, pyramid_scores, truth, len(corpus.train))
    record = record | {"training_rows": len(corpus.train), "validation_rows": len(corpus.valid), "layers": layers}
    if len(valid):
        record["validation"] = _figures(mix, linear_scores, pyramid_scores, truth) | record.get("validation", {})
    return Model(config, corpus.labels.classes, network.tokenizer, pyramid, path, mix, record)


def _smallest_linear(
    linear: TrainedLinear, compress: bool, mix: Mix, tokens: Tokens, truth: Truth
) -> tuple[LinearPath, np.ndarray]:
    """The final linear path, and validation scores from its twin that never saw those rows."""

    def form(fit: str, kept: int | None) -> LinearPath:
        path = linear.trainer.path(linear.fits[fit], kept)
        return replace(path, table=path.table.quantised()) if kept else path

    (features, classes), kept = linear.fits["held"].shape, None
    whole = scores = form("held", None).scores(tokens)
    while compress and _no_worse(truth, mix.exited(tried := form("held", features).scores(tokens)), mix.exited(whole)):
        kept, scores, features = features, tried, features * 2 // 3
        if kept * (classes + 12) < _SMALL_ENOUGH or not len(scores):
            break
    return form("final", kept), scores


def _scores(pyramid: PyramidPath, tokens: Tokens, truth: Truth) -> np.ndarray:
    return pyramid.scores(tokens) if len(truth.labels) else np.zeros(truth.labels.shape, np.float32)


def _no_worse(truth: Truth, logits: np.ndarray, before: np.ndarray) -> bool:
    changes = changed_answers(Mix(threshold=0.5 if truth.multilabel else None), logits, before).sum()
    return changes <= _CHANGES * len(logits) + 1 and truth.loss(logits)[0] <= truth.loss(before)[0] * _NO_LOSS + 0.1


def _spread(corpus: Corpus, rows: np.ndarray) -> slice:
    return slice(None, None, len(rows) * len(corpus.labels.classes) // _MOST_SCORES + 1)


def _truth(corpus: Corpus, rows: np.ndarray) -> Truth:
    return Truth(corpus.labels.matrix(rows), corpus.weights[rows], corpus.labels.multilabel)


def _figures(mix: Mix, linear: np.ndarray | None, pyramid: np.ndarray, truth: Truth) -> dict[str, float]:
    joined = mix.joined(0.0 if linear is None else linear, pyramid)
    figures = {"model": truth.score(mix, joined), "loss": truth.loss(joined)[0] / float(truth.weights.sum())}
    if linear is None:
        return figures
    early = mix.exited(linear)
    unsure = mix.margins(early) < (np.inf if mix.exit_margin is None else mix.exit_margin)
    return figures | {
        "model": truth.score(mix, np.where(unsure[:, None], joined, early)),
        "linear": truth.score(mix, early),
        "pyramid": truth.score(mix, pyramid),
        "reaching_pyramid": float(unsure.mean()),
    }
