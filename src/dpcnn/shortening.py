"""Long texts and long lists of names, as a message or a page shows them."""

from collections.abc import Callable, Sequence
from typing import Any

_MOST_NAMED = 5  # in one sentence
_LONGEST_NAME = 60


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def some(names: Sequence[Any], most: int = _MOST_NAMED, spell: Callable[[Any], str] = repr) -> str:
    """The first few names, and how many more there are."""
    named = ", ".join(cut(spell(name), _LONGEST_NAME) for name in names[:most])
    return named + (f" and {len(names) - most:,} more" if len(names) > most else "")
