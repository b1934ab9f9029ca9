"""A search over the linear path's settings. Fits are cheap, so few rows all judge each trial, by folds."""

import logging
import math
import time
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from dpcnn.config import Config
from dpcnn.training.corpus import Corpus
from dpcnn.training.finishing.mixing import fit_early
from dpcnn.training.finishing.truth import Truth, affordable
from dpcnn.training.linear.problem import Problem
from dpcnn.training.linear.trainer import fit_subsets, folds_of
from dpcnn.training.runtime import Runtime

SPACE: dict[str, BaseDistribution] = {
    "linear_cost": FloatDistribution(1 / 4, 4, log=True),
    "linear_subwords": FloatDistribution(1 / 3, 3, log=True),
    "linear_ngrams": FloatDistribution(1 / 2, 2, log=True),
    "linear_evidence": FloatDistribution(0.3, 1.6),
}
CLEAR_WIN = 0.995  # a trial must beat the defaults' loss by more than luck would
_MOST_TRIALS = 30

log = logging.getLogger("dpcnn")


def tune_linear(config: Config, fixed: Collection[str], corpus: Corpus, runtime: Runtime) -> dict[str, float]:
    """The best values of the settings that are not `fixed`, or nothing if none clearly beats those of `config`."""
    if not (space := {name: values for name, values in SPACE.items() if name not in fixed}):
        return {}
    problem = Problem.of(corpus, config)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=6, seed=config.seed))
    study.enqueue_trial({name: getattr(config, name) for name in space})
    losses: list[float] = []
    took = 0.0
    while len(losses) < _MOST_TRIALS and (not losses or took < runtime.seconds_left):
        began, trial = time.monotonic(), study.ask(space)
        tried = replace(problem, recipe=replace(config, **trial.params))
        losses.append(_loss(tried, replace(runtime, deadline=math.inf)))
        study.tell(trial, losses[-1])
        took = time.monotonic() - began
    log.info("The linear path: loss %.4f with the defaults, and %.4f at best.", losses[0], min(losses))
    return study.best_params if min(losses) < CLEAR_WIN * losses[0] else {}


def _loss(problem: Problem, runtime: Runtime) -> float:
    """Of calibrated scores, on rows that their fit never saw."""
    corpus = problem.corpus
    parts = [corpus.valid, *folds_of(corpus)]
    paths = fit_subsets(problem, [np.setdiff1d(corpus.everything, part) for part in parts], runtime)
    parts = [part[affordable(corpus, part)] for part in parts]
    scores = np.concatenate([problem.scores(path, part) for path, part in zip(paths, parts, strict=True)])
    truth = Truth.of(corpus, np.concatenate(parts))
    mix = fit_early(scores, truth, corpus.log_frequencies(corpus.labelled))
    return truth.loss(mix.early(scores)) / float(truth.weights.sum())
