"""What a column's name says about it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from dpcnn.data.source import Source

# A name of the first rank wins over any of the second.
TEXT_NAMES = (
    {"text", "texts"},
    {"sentence", "content", "body", "message", "review", "comment", "tweet", "document", "description", "question"}
    | {"utterance", "query", "title", "headline", "subject", "commenttext", "reviewtext", "texto", "texte"}
    | {"文本", "内容", "评论", "标题"},
)
LABEL_NAMES = (
    {"label", "labels"},
    {"class", "category", "categories", "target", "sentiment", "intent", "topic", "tag", "tags", "classindex"}
    | {"cats", "choices", "标签", "类别", "分类"},
)
SCORE_NAMES = (LABEL_NAMES[0], {"score", "scores", "rating", "stars", "target", "评分"})

_ID_NAME = re.compile(r"|index|idx|id|unnamed\d+|indexlevel\d+")
_PUNCTUATION = re.compile(r"[\W_]")
_GUESSES = {"likely_label", "likely_labels", "likely_score"}  # of `audit` and `suggest`
_BESIDE_GUESSES = {"likely_probability", "given_probability", "doubtful_label", "doubt", "difference", "conflict"}
_PREDICTED = re.compile(r"^(?:predicted_)+")
_LONGEST_NAME = 500


def folded(name: Any) -> str:
    """Return a column's name without its case, spaces and punctuation."""
    return _PUNCTUATION.sub("", str(name)).casefold()


def is_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(folded(name)))


def roles_named(row: Iterable[Any], source: Source, ranks: int | None = None) -> int:
    """Count how many of the two roles, text and label, a row's cells name: as declared, or by a usual name."""
    found = {folded(cell) for cell in row if isinstance(cell, str) and len(cell) < _LONGEST_NAME} - {""}
    count = 0
    for role, usual in (("text", TEXT_NAMES), ("label", (*LABEL_NAMES, SCORE_NAMES[1]))):
        declared = [*getattr(source, role), *(source.recall(role) or ())]
        names = {folded(name) for name in declared if not name.isdecimal()}.union(*usual[:ranks])
        count += bool(found & names)
    return count


def distinct_names(header: Sequence[str]) -> list[str]:
    """A column with no name gets its number, and a repeated name gets its column's number added."""
    written = {cell.strip() for cell in header}
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip() or str(number)
        while name in names or (name != cell.strip() and name in written):
            name = f"{name} ({number})"
        names[name] = None
    return list(names)


def added_name(name: str, taken: set[str]) -> str:
    """Return the name for a column that we add beside those whose casefolded names are `taken`."""
    while name.casefold() in taken:
        name = f"predicted_{name}"
    return name


def written_by(name: str) -> str | None:
    """Return the command that adds answers under this name, or None for a column that goes beside the answers."""
    family = _PREDICTED.sub("", name)
    if family in _GUESSES:
        return "dpcnn audit or dpcnn suggest"
    return "dpcnn predict" if family in ("label", "labels", "score") else None


def predicted_columns(names: Iterable[str]) -> set[str]:
    """Return the columns that we wrote. Each `predict` adds a label and a probability, prefixed if need be."""
    families: dict[str, list[str]] = {}
    for name in sorted(names, key=len, reverse=True):  # so the latest run's come first
        families.setdefault(_PREDICTED.sub("", name), []).append(name)
    ours = {name for family in families.values() for name in family if _PREDICTED.match(name)}
    for label, probability in (("label", "probability"), ("labels", "probabilities")):
        runs = len(families.get(probability, ()))
        if runs and label in families:
            ours.update(families[label][:runs], families[probability], families.get("top", ()))
            ours.update(name for name in families if name.startswith("probability_"))
    if _GUESSES & families.keys():
        ours.update(name for family in _GUESSES | _BESIDE_GUESSES for name in families.get(family, ()))
    return ours
