"""A model's guesses, under names that cannot be taken for the user's own labels."""

import numpy as np

from dpcnn.inference.answers import Columns
from dpcnn.tasks import MultiLabel, Regression, Task


def likeliest_columns(task: Task, predictions: np.ndarray) -> Columns:
    if isinstance(task, Regression):
        return {"likely_score": rounded(task.decide(predictions), digits=6)}
    if isinstance(task, MultiLabel):
        return {"likely_labels": task.answers(task.decide(predictions))}
    return {
        "likely_label": task.labels[predictions.argmax(1)].tolist(),
        "likely_probability": rounded(predictions.max(1)),
    }


def rounded(values: np.ndarray, digits: int = 3) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
