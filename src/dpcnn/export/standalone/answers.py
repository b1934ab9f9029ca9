"""Scores to answers: `inference/routing.py`, `inference/calibration.py` and `tasks.py`."""

from collections.abc import Callable

import numpy as np

from dpcnn.export.standalone.builder import Shape
from dpcnn.export.standalone.values import Value
from dpcnn.inference.calibration import LEAST_FACTOR, Calibration
from dpcnn.inference.routing import Mix
from dpcnn.tasks import MultiLabel, Regression, SingleLabel, Task


def route(mix: Mix, task: Task, linear: Value | None, pyramid: Callable[[Value | None], Value]) -> Value:
    """Each text's logits. `pyramid` scores some rows or, given None, all."""

    def joined(linear: Value | None, pyramid: Value) -> Value:
        own = pyramid * mix.pyramid
        return (own if linear is None else linear * mix.linear + own) + mix.bias

    if linear is None or mix.exit_margin is None:
        return joined(linear, pyramid(None))
    early = linear * mix.exit_scale + mix.exit_bias
    unsure = (_margins(task, early) < mix.exit_margin).nonzero()
    return early.op("ScatterND", unsure.column(), joined(linear.rows(unsure), pyramid(unsure)))


def _margins(task: Task, logits: Value) -> Value:
    if isinstance(task, SingleLabel):
        highest, _ = logits.graph.node("TopK", [logits, [2]], [np.float32, np.int64])
        by_rank = highest.op("Transpose")
        return by_rank[0] - by_rank[1]
    if isinstance(task, MultiLabel):
        return (logits - task.threshold_logit).op("Abs").op("ReduceMin", [1], keepdims=0)
    return logits.graph.full(logits.size, 0, np.float32)


def penalised(calibration: Calibration, logits: Value, known_shares: Value) -> Value:
    return logits * (known_shares**calibration.unknown_penalty).maximum(LEAST_FACTOR)


def _heavy_tailed(calibration: Calibration, logits: Value) -> Value:
    if not calibration.tail:
        return logits
    gaps = logits.op("ReduceMax", [1]) - logits
    return _log1p(gaps * calibration.tail) * (-calibration.slope / calibration.tail)


def _log1p(x: Value) -> Value:
    """ONNX has only Log, and adding 1 rounds a small x away. This takes that rounding back out."""
    rounded = x + 1
    return rounded.op("Log") - (rounded - 1 - x) / rounded


def _predictions(task: Task, logits: Value) -> Value:
    if isinstance(task, SingleLabel):
        return logits.op("Softmax")
    if isinstance(task, MultiLabel):
        return logits.op("Sigmoid")
    scores = logits * task.deviation + task.mean
    return scores if task.lowest is None else scores.maximum(task.lowest).minimum(task.highest)


def outputs(task: Task, calibration: Calibration, logits: Value) -> dict[str, tuple[Value, Shape]]:
    """What the file gives for its penalised logits, with the shape of each."""
    predicted = _predictions(task, _heavy_tailed(calibration, logits))
    if isinstance(task, Regression):
        return {"scores": (predicted.reshape(-1), ["texts"])}
    if isinstance(task, MultiLabel):
        chosen = predicted >= task.threshold
    else:  # by the logits: after a large penalty, float32 probabilities are all equal
        chosen = logits.op("ArgMax", dtype=np.int64, axis=1) == np.arange(task.outputs)
        if task.threshold is not None:
            chosen = chosen & (predicted >= task.threshold)
    names = np.array([str(label).encode(errors="replace") for label in task.classes], object)
    return {
        "probabilities": (predicted, ["texts", task.outputs]),
        "classes": (predicted.graph.constant(names), [task.outputs]),
        "chosen": (chosen, ["texts", task.outputs]),
    }
