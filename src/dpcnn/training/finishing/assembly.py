"""Trained parts to a finished model: compress where validation allows, and calibrate last."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dpcnn.export.graph import export
from dpcnn.inference.linear import LinearPath
from dpcnn.inference.model import Mix, Model
from dpcnn.inference.paths import PyramidPath
from dpcnn.network import DPCNN
from dpcnn.text.tokenizer import Tokens
from dpcnn.training.corpus import Corpus
from dpcnn.training.finishing.calibration import (
    Truth,
    calibrate,
    calibrate_linear,
    changed_answers,
    fit_doubt,
    fit_tail,
)
from dpcnn.training.linear.trainer import LinearTrainer

_NO_LOSS = 1.003  # compression may raise the validation loss by this factor
_CHANGES = 0.005  # and change this share of the validation answers
_SMALL_ENOUGH = 4_000_000  # bytes of a table below which pruning is not tried
_FEWEST_TO_PRUNE = 200  # validation rows; fewer could not show a loss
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
    pyramid = export(network) if corpus.refit else held
    mix, path, linear_scores = Mix(), None, None
    if linear:
        chosen = _spread(corpus, linear.fits["unseen"])
        mix = calibrate_linear(linear.fits["scores"][chosen], _truth(corpus, linear.fits["unseen"][chosen]))
        path, linear_scores = _smallest_linear(linear, config.compress, mix, tokens, truth)
    pyramid_scores = _scores(held, tokens, truth)
    if config.compress:
        first = calibrate(config, mix, linear_scores, pyramid_scores, truth, len(corpus.train))
        join = partial(first.joined, linear_scores)
        pyramid, pyramid_scores = _smallest_pyramid(pyramid, held, pyramid_scores, join, tokens, truth)
    mix = calibrate(config, mix, linear_scores, pyramid_scores, truth, len(corpus.train))
    logits, _ = mix.routed(linear_scores, pyramid_scores)
    if (linear or config.calibrate) and len(valid) and not truth.multilabel:
        mix = fit_tail(mix, logits, truth)
    rows = int((corpus.train < len(corpus.labels.codes)).sum())  # not the texts that a teacher labelled
    record = record | {"training_rows": rows, "validation_rows": len(corpus.valid)}
    record["layers"] = _layers(network, pyramid, path)
    if len(valid):
        record["validation"] = _figures(mix, linear_scores, pyramid_scores, truth) | record.get("validation", {})
    if mix.tail and "words" in pyramid.tables:  # after the figures, whose loss takes no account of doubt
        mix = fit_doubt(mix, logits, pyramid.familiarity(tokens), truth)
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
        if kept * (classes + 12) < _SMALL_ENOUGH or len(scores) < _FEWEST_TO_PRUNE:
            break
    return form("final", kept), scores


def _smallest_pyramid(
    final: PyramidPath,
    held: PyramidPath,
    scores: np.ndarray,
    join: Callable[[np.ndarray], np.ndarray],
    tokens: Tokens,
    truth: Truth,
) -> tuple[PyramidPath, np.ndarray]:
    """Likewise for the pyramid, which is judged by the joined model's logits."""
    whole, held = join(scores), held.quantised()
    if not _no_worse(truth, join(tried := _scores(held, tokens, truth)), whole):
        return final, scores
    final, scores, words, kept = final.quantised(), tried, held.tables.get("words"), None
    rows, width = words.rows.shape if words and words.prunable and len(scores) >= _FEWEST_TO_PRUNE else (0, 0)
    while rows * (width + 12) > _SMALL_ENOUGH:
        rows = rows * 3 // 4
        if not _no_worse(truth, join(tried := _scores(held.pruned(rows), tokens, truth)), whole, _CHANGES / 2):
            break
        kept, scores = rows, tried
    return final.pruned(kept) if kept else final, scores


def _scores(pyramid: PyramidPath, tokens: Tokens, truth: Truth) -> np.ndarray:
    return pyramid.scores(tokens) if len(truth.labels) else np.zeros(truth.labels.shape, np.float32)


def _no_worse(truth: Truth, logits: np.ndarray, before: np.ndarray, share: float = _CHANGES) -> bool:
    changes = changed_answers(Mix(threshold=0.5 if truth.multilabel else None), logits, before).sum()
    return changes <= share * len(logits) + 1 and truth.loss(logits)[0] <= truth.loss(before)[0] * _NO_LOSS + 0.1


def _spread(corpus: Corpus, rows: np.ndarray) -> slice:
    return slice(None, None, len(rows) * len(corpus.labels.classes) // _MOST_SCORES + 1)


def _truth(corpus: Corpus, rows: np.ndarray) -> Truth:
    return Truth(corpus.labels.matrix(rows), corpus.weights[rows], corpus.labels.multilabel)


def _layers(network: DPCNN, pyramid: PyramidPath, linear: LinearPath | None) -> list[dict[str, Any]]:
    shapes = {name: list(weight.shape) for name, weight in network.named_parameters()}
    frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
    for name, table in pyramid.tables.items():
        shapes[f"regions.tables.{name}.weight"][0] = len(table.rows)  # after pruning
    if linear:
        shapes["linear.weight"] = linear.shape
    return [{"name": n, "shape": shape, "size": math.prod(shape), "frozen": n in frozen} for n, shape in shapes.items()]


def _figures(mix: Mix, linear: np.ndarray | None, pyramid: np.ndarray, truth: Truth) -> dict[str, float]:
    logits, reaching = mix.routed(linear, pyramid)
    joined = mix.shaped(mix.joined(linear, pyramid))
    figures = {"model": truth.score(mix, logits), "loss": truth.loss(joined)[0] / float(truth.weights.sum())}
    if linear is None:
        return figures
    alone = {"linear": truth.score(mix, mix.exited(linear)), "pyramid": truth.score(mix, pyramid)}
    return figures | alone | {"reaching_pyramid": float(reaching.mean())}
