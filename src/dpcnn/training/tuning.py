"""A search over the few settings that matter, with Optuna: first the linear path's, and then the pyramid's."""

import logging
import math
import time
from dataclasses import replace
from functools import partial
from typing import Any

import optuna
import torch
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from dpcnn.config import Config, configure
from dpcnn.errors import DPCNNError
from dpcnn.inference.archive import Archive
from dpcnn.inference.model import Model
from dpcnn.inference.model_file import read_model, write_model
from dpcnn.network import DPCNN
from dpcnn.training import pipeline
from dpcnn.training.checkpoint import Checkpoint
from dpcnn.training.linear.trainer import train_linear
from dpcnn.training.linear_tuning import CLEAR_WIN, tune_linear
from dpcnn.training.loop import Loop
from dpcnn.training.runtime import Runtime

_LINEAR_SHARE = 0.35  # of the time

log = logging.getLogger("dpcnn")


def tune(
    fixed: dict[str, Any], data: pipeline.Data, runtime: Runtime, kept: Checkpoint
) -> tuple[Model, dict[str, Any]]:
    """The best model, and its settings. Those in `fixed` are not searched. `kept` holds the finished trials."""
    config = configure(fixed)
    if config.teacher:
        raise DPCNNError("tune does not take a teacher. Tune with --pretrained, then train with --teacher.")
    with runtime.active(config.seed):
        _, corpus, inputs = pipeline.prepare(config, data, replace(runtime, checkpoint=kept))
        if not len(corpus.valid):
            raise DPCNNError(
                "There are too few rows to hold any out, and tuning needs some. Add rows, or give --valid."
            )
        config = pipeline.size(config, corpus)
        space = {name: values for name, values in _space(config).items() if name not in fixed}
        state = kept.load("trials") or {"trials": [], "best": None}

        def estimate(settings: dict[str, Any]) -> float:
            network = DPCNN(replace(config, **settings), inputs, corpus.task.outputs)
            return Loop(network, corpus, runtime).estimate_seconds()

        overhead, unfit = 1.5, 0  # a whole trial over its main loop's steps; trials in a row that were too long
        if not state["best"] and (needed := overhead * estimate({})) > runtime.seconds_left:
            kept.clear()
            raise DPCNNError(
                f"The time budget is too small: after start-up, a trial takes about {needed + 1:.0f} s. Give it more."
            )
        linear = None
        if config.linear:
            found = kept.stage("settings", lambda: tune_linear(config, fixed, corpus, runtime.part(_LINEAR_SHARE)))
            config, fixed = replace(config, **found), fixed | found
            linear = train_linear(corpus, config, replace(runtime, checkpoint=kept))
        study = _study(config, space, state["trials"])
        while not state["best"] or (unfit < 5 and runtime.seconds_left > 0):
            trial = study.ask(space)
            if (steps := estimate(trial.params)) * overhead > runtime.seconds_left and state["best"]:
                study.tell(trial, state=TrialState.FAIL)
                unfit += 1
                continue
            record: dict[str, Any] = {"params": trial.params, "value": None, "intermediate_values": {}}
            began, unfit, number = time.monotonic(), 0, len(state["trials"]) + 1
            # Only a trial that runs in full can be repeated from its settings, so a deadline prunes, never hurries.
            watch = partial(_report, trial, record, runtime.deadline if state["best"] else math.inf)
            try:
                tried, unhurried = replace(config, **trial.params), replace(runtime, deadline=math.inf)
                model = pipeline.train_pyramid(tried, inputs, corpus, linear, unhurried, {}, watch)
            except (optuna.TrialPruned, DPCNNError):  # the latter when the loss diverges
                if not state["best"]:
                    raise
                study.tell(trial, state=TrialState.PRUNED)
                log.info("Trial %s: stopped early.", number)
            else:
                overhead, record["value"] = (time.monotonic() - began) / steps, model.record["validation"]["loss"]
                study.tell(trial, record["value"])
                log.info("Trial %s: validation loss %.4f.", number, record["value"])
                if not state["best"] or record["value"] < state["best"]["bar"]:
                    content = torch.frombuffer(write_model(model).content, dtype=torch.uint8)
                    bar = record["value"] * (1 if state["best"] else CLEAR_WIN)
                    state["best"] = {"bar": bar, "params": trial.params, "model": content}
            state["trials"].append(record)
            kept.save("trials", state)
    archive = Archive.parse(bytearray(state["best"]["model"].numpy()), "model", "The study's best model")
    return read_model(archive, archive.name), fixed | state["best"]["params"]


def _space(config: Config) -> dict[str, BaseDistribution]:
    assert config.epochs and config.maps
    return {
        "learning_rate": FloatDistribution(config.learning_rate / 3, config.learning_rate * 3, log=True),
        "epochs": IntDistribution(math.ceil(config.epochs * 0.7), config.epochs * 2),
        "maps": CategoricalDistribution([config.maps, config.maps * 3 // 2]),
        "word_dropout": FloatDistribution(0, 0.6, step=0.05),
        "dropout": FloatDistribution(0, 0.6, step=0.1),
        "adversarial": FloatDistribution(0, 0.15, step=0.01),
    }


def _study(config: Config, space: dict[str, BaseDistribution], finished: list[dict[str, Any]]) -> optuna.Study:
    sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=(config.seed + len(finished)) % 2**32)
    study = optuna.create_study(
        sampler=sampler, pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=5)
    )
    for record in finished:
        outcome = TrialState.PRUNED if record["value"] is None else TrialState.COMPLETE
        study.add_trial(optuna.create_trial(state=outcome, distributions=space, **record))
    if not finished:
        study.enqueue_trial({name: getattr(config, name) for name in space})
    return study


def _report(
    trial: optuna.Trial, record: dict[str, Any], deadline: float, progress: float, entry: dict[str, float]
) -> None:
    """Trials differ in length, so they are compared at each tenth of their own run."""
    if (tenth := int(progress * 10)) not in record["intermediate_values"] and progress < 0.9:
        record["intermediate_values"][tenth] = entry["valid_error"]
        trial.report(entry["valid_error"], tenth)
    if trial.should_prune() or time.monotonic() > deadline:
        raise optuna.TrialPruned
