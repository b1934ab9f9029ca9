"""A comparison of two models in words, alike at the terminal and in the report."""

from typing import Any

import numpy as np

from dpcnn.reporting.figures import headline, number
from dpcnn.reporting.metrics import Evaluation
from dpcnn.shortening import cut, some

_MOST_TEXTS = 100  # of the fixed rows, and of the broken ones
_LENGTH = 1_000  # characters shown


def figure_rows(metrics: dict[str, Any], against: dict[str, Any], decimals: int = 1) -> list[tuple[str, str, str]]:
    """The title, old value and new value of each figure that both models have."""
    old = against["old_figures"]
    return [
        (figure.title, figure.spell(old[key], decimals), figure.spell(metrics[key], decimals))
        for key, figure in headline(metrics).items()
        if key in old
    ]


def comparison_remarks(metrics: dict[str, Any], against: dict[str, Any]) -> list[str]:
    counts = f"{against['fixed']:,} row(s) are fixed and {against['broken']:,} broken"
    if "margin" in against:
        counts += f": their error fell or rose by more than {number(against['margin'])}"
    found = [counts + "."]
    if ("answered" in metrics) != ("answered" in against["old_figures"]):
        holder = "new" if "answered" in metrics else "old"
        found.append(f"Only the {holder} model has a threshold. Both are compared by their likeliest labels.")
    for model in ("new", "old"):
        if labels := against.get(f"only_{model}"):
            found.append(f"Only the {model} model has {len(labels):,} class(es): {some(labels, spell=str)}")
    if shared := against.get("shared"):
        figure = headline(metrics)[against["figure"]]
        found.append(
            f"On the classes that both have ({shared['rows']:,} rows): {figure.verdict(shared['interval']).lower()}. "
            f"{figure.title} {figure.spell_difference(shared['difference'], shared['interval'])}; "
            f"{shared['fixed']:,} fixed and {shared['broken']:,} broken."
        )
    return found


def quoted_rows(new: Evaluation, old: Evaluation, rows: np.ndarray) -> list[dict[str, Any]]:
    """The first of `rows`, each with its text, its truth and both answers."""
    return [
        {
            "text": cut(new.texts[row], _LENGTH),
            "truth": new.truth_of(row),
            "old": old.answer_to(row),
            "new": new.answer_to(row),
        }
        for row in rows[:_MOST_TEXTS]
    ]
