"""One training run in a process of its own, scored on the test rows. Its model and figures are cached by name."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from corpora import RESULTS, cached, read


def model_path(variant, name):
    return RESULTS / variant / f"{name.replace(':', '-')}.dpcnn"


def run(folder, variant, name, threads=None, views=None, rest_unlabeled=False, **settings):
    def compute():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_measure, folder, variant, name, threads, views, rest_unlabeled, settings).result()

    return cached(f"{variant}/{name}", compute)


def _peak_gigabytes():
    """`getrusage` would count the parent's peak too."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def _keep_teachers():
    from dpcnn.training.teaching import distillation

    teachers, make = [], distillation.Teacher
    distillation.Teacher = lambda *arguments: teachers.append(make(*arguments)) or teachers[-1]
    return teachers


def _measure(folder, variant, name, threads, views, rest_unlabeled, settings):
    from dpcnn import DPCNNClassifier
    from dpcnn.data.labels import encode_labels
    from dpcnn.reporting.metrics import calibration_error
    from dpcnn.training import pipeline
    from dpcnn.training.finishing.calibration import Truth
    from dpcnn.training.runtime import Runtime

    (texts, labels), (test, answers) = read(folder, name, "train"), read(folder, name, "test")
    rest = sorted(set(read(folder, name.partition(":")[0], "train")[0]) - set(texts)) if rest_unlabeled else None
    parts, assemble = [], pipeline.assemble
    pipeline.assemble = lambda *arguments: parts.extend(arguments) or assemble(*arguments)  # to rebuild it in float32
    teachers = _keep_teachers() if "teacher" in settings else []
    began = time.monotonic()
    classifier = DPCNNClassifier(threads=threads, views=views, settings=settings).fit(texts, labels, unlabeled=rest)
    seconds, memory = time.monotonic() - began, _peak_gigabytes()
    path, model = model_path(variant, name), classifier.predictor_.model
    path.parent.mkdir(parents=True, exist_ok=True)
    classifier.save(path)
    tokens, matched = model.tokenizer(test), encode_labels(answers).matched(model.classes)
    truth = Truth(matched.matrix()[:, : len(model.classes)], np.ones(len(test)), matched.multilabel)
    logits = model.logits(tokens)
    figures = {"error": 1 - truth.score(model.mix, logits), "rows": len(test), "seconds": seconds, "GB": memory}
    figures |= {"MB": path.stat().st_size / 1e6, "threads": threads, "validation": model.record.get("validation")}
    if not matched.multilabel:
        figures["ECE"] = calibration_error(
            model.probabilities(tokens, logits).max(1), logits.argmax(1) == matched.codes
        )
    for teacher in teachers:
        found = teacher.answer(test, truth.multilabel, model.config, Runtime.of(None, threads))
        figures["teacher"] = float(np.mean(found.argmax(1) != matched.codes))
    if model.linear:
        parts[0].config = replace(parts[0].config, compress=False)
        plain, early = assemble(*parts), model.mix.exited(model.linear.scores(tokens))
        figures["float32"] = 1 - truth.score(plain.mix, plain.logits(tokens, early_exit=False))
        figures["linear"] = 1 - truth.score(model.mix, early)
        figures["pyramid"] = 1 - truth.score(model.mix, model.pyramid.scores(tokens))
        figures["reaching"] = float(np.mean(model.mix.margins(early) < (model.mix.exit_margin or np.inf)))
    return figures
