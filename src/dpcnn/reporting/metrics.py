"""A model's answers against the truth."""

from collections.abc import Sequence
from typing import Any

from dpcnn.data.labels import Labelled
from dpcnn.inference.predictor import Predictor
from dpcnn.reporting.evaluations.multi_label import MultiLabelEvaluation
from dpcnn.reporting.evaluations.regression import RegressionEvaluation
from dpcnn.reporting.evaluations.single_label import SingleLabelEvaluation
from dpcnn.tasks import MultiLabel, Regression, SingleLabel

Evaluation = SingleLabelEvaluation | MultiLabelEvaluation | RegressionEvaluation

_KINDS: dict[str, Any] = {
    SingleLabel.name: SingleLabelEvaluation,
    MultiLabel.name: MultiLabelEvaluation,
    Regression.name: RegressionEvaluation,
}
_MOST_PROBABILITIES = 1_000_000  # rows times classes held at once


def score_examples(predictor: Predictor, examples: Labelled, keep_texts: bool = False) -> Evaluation:
    """Predict every example. Only a report needs `keep_texts`."""
    return score_models([predictor], examples, keep_texts)[0]


def score_models(predictors: Sequence[Predictor], examples: Labelled, keep_texts: bool = False) -> list[Evaluation]:
    """Score models of one task in one pass, as examples from a pipe can be read only once."""
    kind = _KINDS[predictors[0].task.name]
    step = _MOST_PROBABILITIES // max(predictor.task.outputs for predictor in predictors)
    observed: list[list[Any]] = [[] for _ in predictors]
    texts: list[str] = []
    rows = 0
    for chunk in examples:
        for start in range(0, len(chunk), step):
            for predictor, parts in zip(predictors, observed, strict=True):
                parts.append(kind.observe(predictor, chunk[start : start + step], rows + start))
        rows += len(chunk)
        if keep_texts:
            texts += chunk
    pairs = zip(predictors, observed, strict=True)
    return [kind.collect(predictor.task, parts, examples.labels, texts) for predictor, parts in pairs]
