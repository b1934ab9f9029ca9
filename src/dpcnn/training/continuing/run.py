"""A training run that starts from a model, without the data that the model was trained on."""

import logging
import math
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dpcnn.config import Config
from dpcnn.data.labels import Scores
from dpcnn.errors import DPCNNError
from dpcnn.export.conversion import to_network
from dpcnn.inference.model import Model
from dpcnn.inference.model_file import write_model
from dpcnn.network import DPCNN
from dpcnn.shortening import some
from dpcnn.tasks import MultiLabel, Regression, SingleLabel, Task
from dpcnn.text.inputs import Input
from dpcnn.text.store import TokenStore
from dpcnn.training import pipeline
from dpcnn.training.continuing.linear import starting_path
from dpcnn.training.continuing.outputs import WithOldClasses, old_places
from dpcnn.training.continuing.pyramid import copy_weights, grown_inputs
from dpcnn.training.continuing.rehearsal import rehearsing
from dpcnn.training.continuing.scale import scaled_task
from dpcnn.training.continuing.settings import continued_config
from dpcnn.training.corpus import Corpus, read_corpus
from dpcnn.training.linear.trainer import train_linear
from dpcnn.training.runtime import Runtime
from dpcnn.training.targets import Targets, choose_task, class_totals

_FINE_TUNING = 0.5  # of the usual epochs and rate, so that the network forgets less
_FEW_TO_CALIBRATE = 200  # rows

log = logging.getLogger("dpcnn")


def continue_training(model: Model, settings: Mapping[str, Any], data: pipeline.Data, runtime: Runtime) -> Model:
    """`settings` are those that the user gave."""
    config = continued_config(model, settings)
    if data.views or data.unlabeled is not None:
        raise DPCNNError("A continued model keeps its inputs, so it takes no new views or unlabelled texts.")
    model = _with_trained_threshold(model)
    with runtime.active(config.seed):
        old_network = to_network(model, DPCNN)
        corpus, places, class_rows = _read(model, config, data)
        inputs = grown_inputs(config, model, corpus)
        pipeline.begin(config, corpus, runtime, {"starting model": zlib.crc32(write_model(model).content)})

        def grown_network(config: Config, inputs: dict[str, Input], corpus: Corpus) -> DPCNN:
            network = pipeline.new_network(config, inputs, corpus)
            copy_weights(old_network, network, places)
            return network

        start = starting_path(model.linear, corpus, places)
        linear = train_linear(corpus, config, runtime.part(0.4), start) if config.linear else None
        gentle = _for_fine_tuning(config, corpus, settings)
        continued = pipeline.train_pyramid(gentle, inputs, corpus, linear, runtime, {}, make_network=grown_network)
    if len(corpus.labelled) < _FEW_TO_CALIBRATE:
        continued = _with_old_calibration(continued, model)
    record = {"class_rows": class_rows.astype(int).tolist(), "earlier_rows": corpus.earlier_rows}
    recipe = continued.recipe | {"learning_rate": config.learning_rate}  # or each continuation would halve it again
    return replace(continued, recipe=recipe, record=continued.record | record)


def _with_trained_threshold(model: Model) -> Model:
    """A threshold from `calibrate` promises a precision that new weights need not keep."""
    task: Any = model.task
    trained = model.record.get("trained_threshold", task.threshold)
    if trained == task.threshold:
        return model
    log.warning(
        "The threshold of %g was set for the model's old weights, and is dropped. Run `dpcnn calibrate` again.",
        task.threshold,
    )
    return replace(model, task=replace(task, threshold=trained))


def _with_old_calibration(new: Model, old: Model) -> Model:
    """A few corrections barely move the logits, and the old rows said far more about them than the new ones can."""
    same_outputs = (new.task.name, new.classes) == (old.task.name, old.classes)
    same_paths = all(new.recipe[name] == old.recipe.get(name) for name in ("linear", "early_exit"))
    if not (same_outputs and same_paths and bool(new.linear) == bool(old.linear)):
        return new
    task = old.task if isinstance(old.task, MultiLabel) else new.task  # with the threshold that training chose
    record = {key: value for key, value in new.record.items() if key != "validation"}  # it judged the new calibration
    return replace(new, task=task, mix=old.mix, calibration=old.calibration, record=record)


def _for_fine_tuning(config: Config, corpus: Corpus, given: Mapping[str, Any]) -> Config:
    sized = pipeline.size(config, corpus)
    assert sized.epochs
    gentler: dict[str, Any] = {
        "epochs": math.ceil(_FINE_TUNING * sized.epochs),
        "learning_rate": _FINE_TUNING * sized.learning_rate,
    }
    return replace(sized, **{name: value for name, value in gentler.items() if name not in given})


def _read(model: Model, config: Config, data: pipeline.Data) -> tuple[Corpus, np.ndarray, np.ndarray]:
    """The corpus, the old outputs' places among its outputs, and the old and new rows of each class."""
    balanced = config.class_weight == "balanced" and isinstance(model.task, SingleLabel)
    reading = replace(config, class_weight="none") if balanced else config  # `rehearsing` balances the classes
    rows, store = WithOldClasses(data.train, model.task), TokenStore(model.tokenizer)

    def task_of(labels: Targets, train: np.ndarray) -> Task:
        if isinstance(model.task, Regression) and isinstance(labels, Scores):
            return scaled_task(model, store.tokens(), labels, train, config.score_scale)
        return choose_task(labels, train)

    corpus = read_corpus(reading, store, rows, data.valid, (), data.sample_weight, task_of)
    places, record = old_places(model.task, corpus.task), model.record
    # A network from the user's own loop has no record of its rows, and is taken to have had as many as there are now.
    earlier = record.get("earlier_rows", 0) + record.get("training_rows", len(corpus.labelled))
    corpus = replace(corpus, earlier_rows=earlier)
    new_rows = class_totals(corpus.labels, corpus.labelled)
    old_rows = np.zeros_like(new_rows)
    if not len(places):
        log.info("The model's task was %s, so only its network's lower layers are kept.", model.task.name)
    elif corpus.task.classes:
        old_rows[places] = record.get("class_rows", earlier / len(places))
        _announce(corpus, new_rows == 0, len(places))
        corpus = rehearsing(corpus, model, places, old_rows, balanced, config.seed)
    return corpus, places, old_rows + new_rows


def _announce(corpus: Corpus, without_rows: np.ndarray, old_classes: int) -> None:
    classes = corpus.task.classes
    if len(classes) > old_classes:
        log.info("Adding %s class(es) to the model's %s.", f"{len(classes) - old_classes:,}", f"{old_classes:,}")
    if absent := [classes[place] for place in np.flatnonzero(without_rows)]:
        log.warning(
            "The model keeps %s class(es) that have no rows in this data: %s. "
            "A few rows of each would keep them better.",
            f"{len(absent):,}",
            some(absent),
        )
