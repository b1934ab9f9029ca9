"""Which columns hold the texts and which the labels."""

import logging
import re
from typing import Any

from dpcnn.data.columns import as_list, is_missing
from dpcnn.data.source import Block, Source
from dpcnn.errors import DPCNNError

log = logging.getLogger("dpcnn")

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
    | {"标签", "类别", "分类"},
)
_ID_NAME = re.compile(r"|index|idx|id|unnamed\d+|indexlevel\d+")
NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")


def folded(name: Any) -> str:
    """Return a column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


def choose_columns(sample: Block, source: Source, labelled: bool) -> tuple[list[str], list[str]]:
    """Return the text and label columns: by flag, else by name, else by what the first rows hold."""
    names = list(sample)
    text = _find_all(source.text, names, source, "--text")
    label = _find_all(source.label, names, source, "--label") if labelled else []
    if set(text) & set(label):
        raise DPCNNError("--text and --label name the same column. Name different ones.")

    def free() -> list[str]:
        return [name for name in names if name not in text + label]

    text = text or _named(free(), TEXT_NAMES, sample, source, "--text")
    if labelled:
        label = label or _named(free(), LABEL_NAMES, sample, source, "--label")
    text = text or _prose(sample, free())
    if not text:
        raise _unclear(sample, source, "--text")
    if labelled and not (label := label or _categories(sample, free())):
        raise _unclear(sample, source, "--label")
    announce_columns(text, label, source)
    return text, label


def announce_columns(text: list[str], label: list[str], source: Source) -> None:
    labels = f" and labels from {', '.join(map(repr, label))}" if label else ""
    log.info("Taking texts from column %s%s of %s.", " + ".join(map(repr, text)), labels, source)


def _find_all(wanted: tuple[str, ...], names: list[str], source: Source, flag: str) -> list[str]:
    try:
        return [_find(name, names, source, flag) for name in wanted]
    except DPCNNError:
        if source.secondary:
            return []
        raise


def _find(wanted: str, names: list[str], source: Source, flag: str) -> str:
    if wanted in names:
        return wanted
    similar = [name for name in names if folded(name) == folded(wanted)]
    if len(similar) == 1:
        return similar[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise DPCNNError(f"{source} has no column {wanted!r}. Its columns are {_listed(names)}. Name one with {flag}.")


def _named(names: list[str], ranks: tuple[set[str], ...], sample: Block, source: Source, flag: str) -> list[str]:
    for rank in ranks:
        # A repeated header is read as "text" and "text (2)", and is as unclear as two different names.
        found = [name for name in names if folded(re.sub(r" \(\d+\)$", "", name)) in rank]
        if len(found) > 1:
            raise _unclear(sample, source, flag)
        if found and (rank is ranks[0] or flag == "--label" or _prose(sample, names) in ([], found)):
            return found
        if found:  # such as a "subject" beside far longer texts
            raise _unclear(sample, source, flag)
    return []


def _prose(sample: Block, names: list[str]) -> list[str]:
    """Return the one column whose texts are much longer than those of any other, if there is one."""
    lengths = {}
    for name in names:
        cells = [cell for cell in _filled(sample[name]) if isinstance(cell, str) and not NUMBER.fullmatch(cell)]
        if cells and not _ID_NAME.fullmatch(folded(name)):
            # Repeats count once, so that long class names do not outweigh short texts.
            lengths[name] = sum(map(len, set(cells)))
    ranked = sorted(lengths, key=lengths.__getitem__, reverse=True)
    if len(ranked) > 1 and lengths[ranked[0]] < 2 * lengths[ranked[1]]:
        return []
    return ranked[:1] or (names if len(sample) == 1 else [])


def _categories(sample: Block, names: list[str]) -> list[str]:
    """Return the one column that could hold labels, if there is just one."""
    names = [name for name in names if not _ID_NAME.fullmatch(folded(name)) and _filled(sample[name])]
    repeating = [name for name in names if repeats(_filled(sample[name]))]
    if len(names) == 1 and len(sample[names[0]]) < 20:  # too few rows to expect repeats
        return names
    return repeating if len(repeating) == 1 else []


def repeats(cells: list[Any]) -> bool:
    """Tell whether values recur as labels do, unlike ids and texts."""
    return len(set(map(str, cells))) <= 0.8 * len(cells)


def _filled(column: Any) -> list[Any]:
    return [cell for cell in as_list(column[:2000]) if not is_missing(cell) and str(cell).strip()]


def _unclear(sample: Block, source: Source, flag: str) -> DPCNNError:
    what, several = ("texts", "to join several") if flag == "--text" else ("labels", "for several 0/1 columns")
    return DPCNNError(
        f"Cannot tell which column of {source} holds the {what}. Its columns are {_listed(list(sample))}. "
        f"Name it with {flag} COLUMN; repeat the flag {several}."
    )


def _listed(names: list[str]) -> str:
    return ", ".join(f"{name!r:.60}" for name in names[:50]) + (", ..." if len(names) > 50 else "")
