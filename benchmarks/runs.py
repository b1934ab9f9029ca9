"""One training run in a process of its own, scored on the test rows. Its model and figures are cached by name."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from corpora import RESULTS, cached, read


def model_path(variant, name):
    return RESULTS / variant / f"{name.replace(':', '-')}.dpcnn"


def run(folder, variant, name, threads=None, views=None, unlabeled=None, **settings):
    arguments = folder, variant, name, threads, views, unlabeled, settings
    return cached(f"{variant}/{name}", lambda: in_a_process(_measure, *arguments))


def teachers_pool(folder, variant, name):
    """A teacher of a sample also gets the other training texts."""
    if variant != "teacher" or ":" not in name:
        return None
    return sorted(set(read(folder, name.partition(":")[0], "train")[0]) - set(read(folder, name, "train")[0]))


def in_a_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def fit(texts, labels, threads, views=None, unlabeled=None, **settings):
    """The fitted estimator, its CPU seconds, and a function that assembles its parts again with other settings."""
    import dpcnn
    from dpcnn.training import pipeline

    kind = dpcnn.DPCNNRegressor if isinstance(labels[0], float) else dpcnn.DPCNNClassifier
    with patch.object(pipeline, "assemble", wraps=pipeline.assemble) as assemble:
        began = time.process_time()
        estimator = kind(threads=threads, views=views, settings=settings).fit(texts, labels, unlabeled=unlabeled)
        seconds = time.process_time() - began
    network, *parts = assemble.call_args.args

    def assemble_again(**changes):
        with patch.object(network, "config", replace(network.config, **changes)):
            return pipeline.assemble(network, *parts)

    return estimator, seconds, assemble_again


def targets_of(task, labels):
    """A label that the model lacks leaves its row with no target, so that it counts as an error."""
    from dpcnn.data.labels import encode_labels

    if not task.classes:
        return task.targets(np.array(labels)[:, None])
    return task.targets(encode_labels(labels).matched(task.classes).matrix()[:, : task.outputs])


def error(task, logits, targets):
    """One minus accuracy or micro-F1, or the RMSE."""
    figure = task.figure(logits, targets)
    return 1 - figure if task.classes else figure


def calibration_figures(model, tokens, targets):
    from dpcnn.reporting.confidence import calibration_error

    if model.task.name != "single-label":
        return {}
    probabilities = model.predictions(tokens)
    right = targets[np.arange(len(targets)), probabilities.argmax(1)]
    loss = -(np.log(probabilities + 1e-12) * targets).sum(1).mean()
    return {"ECE": calibration_error(probabilities.max(1), right), "loss": float(loss)}


def peak_gigabytes():
    """`getrusage` would count the parent's peak too."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def _keep_teachers():
    from dpcnn.training.teaching.teacher import Teacher

    teachers, fine_tune = [], Teacher.fine_tune
    Teacher.fine_tune = lambda teacher, *arguments: teachers.append(teacher) or fine_tune(teacher, *arguments)
    return teachers


def _measure(folder, variant, name, threads, views, unlabeled, settings):
    from dpcnn.config import Config
    from dpcnn.training.runtime import Runtime

    (texts, labels), (test, answers) = read(folder, name, "train"), read(folder, name, "test")
    teachers = _keep_teachers() if "teacher" in settings else []
    estimator, seconds, assemble_again = fit(texts, labels, threads, views, unlabeled, **settings)
    memory, path, model = peak_gigabytes(), model_path(variant, name), estimator.predictor_.model
    path.parent.mkdir(parents=True, exist_ok=True)
    estimator.save(path)
    task, tokens, targets = model.task, model.tokenizer(test), targets_of(model.task, answers)
    logits, reaching = model.route(tokens)
    figures = {"error": error(task, logits, targets), "task": task.name, "rows": len(test), "seconds": seconds}
    figures |= {"GB": memory, "MB": path.stat().st_size / 1e6, "int8": model.pyramid.graph.quantised}
    figures |= {"validation": model.record.get("validation")} | calibration_figures(model, tokens, targets)
    for teacher in teachers:
        figures["teacher"] = error(task, teacher.answer(test, Config(), Runtime.of(None, threads)), targets)
    if model.linear:
        exact = assemble_again(compress=False, early_exit=False)
        figures["float32"] = error(exact.task, exact.logits(tokens), targets)
        figures["linear"] = error(task, model.mix.early(model.linear.scores(tokens)), targets)
        figures["pyramid"] = error(task, model.pyramid.scores(tokens), targets)
        figures["reaching"] = len(reaching) / len(test)
    return figures
