"""JSON objects seen as columns, and JSON's numbers as they were written."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any


class Numeral(str):
    """A JSON number that Python would not write back the same, such as 1.10 or an id of 24 digits."""


def _float(text: str) -> float | Numeral:
    number = float(text)
    return number if repr(number) == text else Numeral(text)


def _int(text: str) -> int | Numeral:
    fits = len(text) <= 20 and -(2**63) <= int(text) < 2**63
    return int(text) if fits and text != "-0" else Numeral(text)


EXACT_JSON = json.JSONDecoder(parse_float=_float, parse_int=_int, strict=False)


def as_object(row: Any) -> dict[str, Any]:
    """An array's items are columns numbered from 1, and a lone value is a text."""
    if isinstance(row, dict):
        return row
    if isinstance(row, list):
        return {str(number): cell for number, cell in enumerate(row, 1)}
    return {} if row is None else {"text": row}


class Records(Mapping[str, list[Any]]):
    """A column is built only when it is asked for, as each row may have keys of its own.

    `lines` holds each row's JSON as it was read, if there is such. Without `rows`, they are parsed from it exactly.
    """

    def __init__(self, rows: list[dict[str, Any]] | None = None, lines: list[str] | None = None) -> None:
        self._rows, self.lines = rows, lines
        self.height = len(rows or lines or ())

    @property
    def rows(self) -> list[dict[str, Any]]:
        if self._rows is None:
            self._rows = list(map(EXACT_JSON.decode, self.lines or ()))
        return self._rows

    @cached_property
    def _names(self) -> dict[str, None]:
        return dict.fromkeys(chain.from_iterable(self.rows))

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._names:
            raise KeyError(name)
        return [row.get(name) for row in self.rows]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def exact(self) -> "Records":
        return Records(lines=self.lines) if self.lines else self

    def take(self, places: Sequence[int]) -> "Records":
        rows = self._rows and [self._rows[place] for place in places]
        return Records(rows, self.lines and [self.lines[place] for place in places])
