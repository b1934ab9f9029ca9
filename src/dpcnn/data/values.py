"""What a column's first values say about it. Every guess about a column rests on these."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from dpcnn.data.columns import is_missing

FEW_ROWS = 20  # too few to expect a label to repeat
NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")
_NOT_NUMERIC = re.compile(r"[^-+0-9\s.,:/eETZ]")
RULER_MARKS = " -=_~:+|─━═—"
_LINE = re.compile(r"([-=_~─━═—])\1\1")  # stars are ratings


def filled(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if (value.strip() if isinstance(value, str) else not is_missing(value))]


def is_number(value: Any) -> bool:
    """With a decimal point or a decimal comma."""
    return bool(NUMBER.fullmatch(str(value).replace(",", ".", 1)))


def is_ruler(cells: Iterable[Any]) -> bool:
    """Tell whether a row only draws a line, as a database's shell or Markdown does under a header."""
    drawn = " ".join(map(str, filled(cells)))
    return not drawn.strip(RULER_MARKS) and bool(_LINE.search(drawn))


def repeats(values: Sequence[Any]) -> bool:
    """Tell whether values recur as labels do, unlike ids and texts."""
    return bool(values) and len(set(map(str, values))) <= 0.8 * len(values)


def is_closed(values: list[Any]) -> bool:
    """Tell whether a new value would be a surprise. By Good and Turing, its chance is the share seen only once."""
    seen_once = sum(count == 1 for count in Counter(map(str, values)).values())
    return seen_once < 0.05 * len(values)


def _has_words(text: str) -> bool:
    """Unlike a number, a date or a time."""
    return bool(_NOT_NUMERIC.search(text))


def amount_of_text(values: list[Any]) -> int:
    """Repeats count once, so that long class names do not outweigh short texts."""
    return sum(len(text) for text in {value for value in values if isinstance(value, str)} if _has_words(text))
