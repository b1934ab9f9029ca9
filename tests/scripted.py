"""Models whose answers a test writes itself. The text "7" gets the seventh."""

from types import SimpleNamespace

import numpy as np

from dpcnn.inference.explanation import Explanation
from dpcnn.tasks import MultiLabel, Regression, SingleLabel
from dpcnn.training.corpus import InMemory


def classifier(probabilities, classes=None, threshold=None, multi=None):
    """`multi` is the threshold of a multi-label model."""
    probabilities = np.asarray(probabilities)
    classes = list(classes or range(probabilities.shape[1]))
    return _predictor(MultiLabel(classes, multi) if multi else SingleLabel(classes, threshold), probabilities)


def regressor(scores):
    return _predictor(Regression(), np.asarray(scores))


def numbered(labels):
    return InMemory(list(map(str, range(len(labels)))), labels)


def _predictor(task, answers):
    def answer(texts):
        return answers[list(map(int, texts))]

    model = SimpleNamespace(
        recipe={},
        record={},
        architecture=SimpleNamespace(fixed_length=None, maps=8),
        tokenizer=lambda texts: SimpleNamespace(words=texts),
    )
    return SimpleNamespace(
        task=task,
        model=model,
        text_columns=(),
        predict=answer,
        predict_proba=answer,
        explain=lambda text, label: Explanation(text, label, 1.0, []),
    )
