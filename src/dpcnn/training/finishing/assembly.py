"""Trained parts to a finished model: compress where validation allows, then mix, and calibrate last."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpcnn.config import Config
from dpcnn.export.layers import describe_layers
from dpcnn.inference.linear import LinearPath
from dpcnn.inference.model import Model
from dpcnn.inference.pyramid import PyramidPath
from dpcnn.inference.routing import Mix
from dpcnn.network import DPCNN
from dpcnn.sizing import MANY_OUTPUTS
from dpcnn.tasks import MultiLabel, Regression, SingleLabel
from dpcnn.text.hashing import find_all
from dpcnn.text.tokenizer import Tokens
from dpcnn.training.corpus import Corpus
from dpcnn.training.finishing.calibration import best_threshold, fit_penalty, fit_tail
from dpcnn.training.finishing.compression import FEWEST_TO_PRUNE, Snapshot, compress_pyramid, rounds_well
from dpcnn.training.finishing.early_exit import exit_margin
from dpcnn.training.finishing.mixing import fit_early, fit_joined
from dpcnn.training.finishing.truth import Truth, affordable
from dpcnn.training.linear.trainer import TrainedLinear
from dpcnn.training.splitting import effective_rows
from dpcnn.training.targets import class_totals

_ENOUGH_TO_CALIBRATE = 100  # validation rows. From 200 rows in all, folds halve the calibration error


@dataclass(frozen=True)
class HeldOut:
    """The validation rows, with their scores from twins of the two paths that never learnt from them."""

    tokens: Tokens
    truth: Truth
    linear: np.ndarray | None
    pyramid: np.ndarray

    def take(self, rows: np.ndarray) -> "HeldOut":
        truth = replace(self.truth, targets=self.truth.targets[rows], weights=self.truth.weights[rows])
        linear = None if self.linear is None else self.linear[rows]
        return HeldOut(self.tokens.take(rows), truth, linear, self.pyramid[rows])


def assemble(
    network: DPCNN, held: Snapshot, linear: TrainedLinear | None, corpus: Corpus, record: dict[str, Any]
) -> Model:
    """`held` is the network as it was before it saw any validation row."""
    config, valid = network.config, corpus.valid[affordable(corpus, corpus.valid)]
    tokens, truth = corpus.tokens.take(valid), Truth.of(corpus, valid)
    frequencies = corpus.log_frequencies(corpus.everything[corpus.everything < len(corpus.labels)])  # stand-ins too
    early, linear_path, linear_scores = Mix(), None, None
    if linear:
        sample = affordable(corpus, linear.unseen)
        early = fit_early(linear.scores[sample], Truth.of(corpus, linear.unseen[sample]), frequencies)
        linear_path, linear_scores = _smallest_linear(linear, config.compress, early, tokens, truth)

    def scores_of(path: PyramidPath) -> np.ndarray:
        return path.scores(tokens) if len(truth) else np.zeros(truth.targets.shape, np.float32)

    def mix_for(scores: np.ndarray) -> Mix:
        return fit_joined(
            config, early, linear_scores, scores, truth, frequencies, corpus.earlier_rows + len(corpus.train)
        )

    final = Snapshot.of(network, corpus) if corpus.refit else held
    pyramid, twin = final.path, held.path
    if config.compress:
        mix = mix_for(scores_of(twin))
        pyramid, twin = compress_pyramid(final, held, lambda path: mix.joined(linear_scores, scores_of(path)), truth)
    held_out = HeldOut(tokens, truth, linear_scores, scores_of(twin))
    model = Model(corpus.task, network.encoder.tokenizer, pyramid, linear_path, mix_for(held_out.pyramid))
    model = _calibrated(model, config, held_out, frequencies, _cross_fitted(model.mix, held_out, linear, corpus))

    record = record | {
        "training_rows": len(corpus.true_train),
        "validation_rows": len(corpus.true_valid),
        "class_rows": class_totals(corpus.labels, corpus.labelled).astype(int).tolist(),
        "layers": describe_layers(network, pyramid, linear_path),
    }
    if "words" in network.tables and (words := network.tables["words"].vocabulary.words):
        # How many of the table's first rows are words, which their keys alone do not show.
        record["words"] = int((find_all(pyramid.tables["words"].vocabulary.index, words.keys[words.words]) >= 0).sum())
    if len(true := np.flatnonzero(valid < len(corpus.labels))):  # proxies cannot say how good the model is
        figures = _figures(model, held_out.take(true), effective_rows(corpus.groups[valid[true]]))
        record["validation"] = figures | record.get("validation", {})
    return replace(model, columns=corpus.columns, recipe=config.recipe, record=record)


def _cross_fitted(mix: Mix, held: HeldOut, linear: TrainedLinear | None, corpus: Corpus) -> tuple[np.ndarray, Truth]:
    """Logits to calibrate on, and their truth.

    With few rows the linear path decides nearly every answer, and folds have scored every row with it. So those scores
    serve as joined logits, once they are spread as widely.
    """
    joined = mix.joined(held.linear, held.pyramid)
    if linear is None or held.linear is None or not 0 < len(joined) < min(_ENOUGH_TO_CALIBRATE, len(linear.unseen)):
        return joined, held.truth
    spread = joined.std(1).mean() / (mix.early(held.linear).std(1).mean() or 1)
    return spread * mix.early(linear.scores), Truth.of(corpus, linear.unseen)


def _calibrated(
    model: Model, config: Config, held: HeldOut, log_frequencies: np.ndarray, unseen: tuple[np.ndarray, Truth]
) -> Model:
    """`model` with its probabilities or its threshold fitted, and then its early exit."""
    task, mix, calibration = model.task, model.mix, model.calibration
    if isinstance(task, Regression) or not len(held.truth):
        return model
    if isinstance(task, MultiLabel):
        probabilities = task.predictions(mix.joined(held.linear, held.pyramid))
        task = replace(task, threshold=best_threshold(probabilities, held.truth.targets))
    if isinstance(task, SingleLabel) and (model.linear or config.calibrate):
        # Among very many classes, a bias that suits the improbable ones costs answers: see `_contenders`.
        calibration, bias = fit_tail(*unseen, log_frequencies * (task.outputs <= MANY_OUTPUTS))
        mix = replace(mix, bias=(bias + mix.bias).tolist(), exit_bias=(bias + mix.exit_bias).tolist())
        if "words" in model.pyramid.tables:
            logits, known_shares = mix.joined(held.linear, held.pyramid), model.pyramid.known_shares(held.tokens)
            calibration = fit_penalty(calibration, logits, known_shares, held.truth)
    if held.linear is not None and config.early_exit:
        margin = exit_margin(task, mix.early(held.linear), mix.joined(held.linear, held.pyramid))
        mix = replace(mix, exit_margin=margin)
    return replace(model, task=task, mix=mix, calibration=calibration)


def _smallest_linear(
    linear: TrainedLinear, compress: bool, mix: Mix, tokens: Tokens, truth: Truth
) -> tuple[LinearPath, np.ndarray]:
    """The final linear path, and validation scores from its twin that never saw those rows."""

    finishing = linear.finishing
    if compress:
        exact = mix.early(finishing.apply(linear.held).scores(tokens))

        def harmless(path: LinearPath) -> bool:
            return rounds_well(truth, mix.early(path.scores(tokens)), exact)

        finishing = finishing.strongest(linear.held, harmless, prune=len(truth) >= FEWEST_TO_PRUNE)
    return finishing.apply(linear.final), finishing.apply(linear.held).scores(tokens)


def _figures(model: Model, held: HeldOut, independent_rows: float) -> dict[str, Any]:
    task, mix, truth = model.task, model.mix, replace(held.truth, task=model.task)
    logits, reaching = mix.route(task, held.linear, lambda rows: held.pyramid if rows is None else held.pyramid[rows])
    joined = model.calibration.apply(mix.joined(held.linear, held.pyramid), model.known_shares(held.tokens))
    figure = truth.figure(logits)
    figures = {
        "model": figure,
        "rows": len(truth),
        "interval": task.interval(figure, independent_rows),
        "loss": truth.loss(joined) / float(truth.weights.sum()),
    }
    if held.linear is None:
        return figures
    alone = {"linear": truth.figure(mix.early(held.linear)), "pyramid": truth.figure(held.pyramid)}
    return figures | alone | {"reaching_pyramid": len(reaching) / len(truth)}
