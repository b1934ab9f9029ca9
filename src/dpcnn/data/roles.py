"""Which columns hold the texts and which the labels: by flag, by a model's memory, by format, by name, by content."""

import re
import shlex
from functools import cached_property
from typing import Any

from dpcnn.data.names import LABEL_NAMES, SCORE_NAMES, TEXT_NAMES, folded, is_id, predicted_columns, written_by
from dpcnn.data.paths import column, nested_fields
from dpcnn.data.source import Source
from dpcnn.data.table import SAMPLE_ROWS, Table, cells, height, rows_at_once, take
from dpcnn.data.values import FEW_ROWS, amount_of_text, filled, is_number, repeats
from dpcnn.data.verdicts import verdict_columns
from dpcnn.errors import DPCNNError
from dpcnn.shortening import some

_BOOKKEEPING = ("_", "prediction", "drafts.")  # annotation tools keep these beside the labels
_MOST_LISTED = 50  # columns in a message


def choose_columns(table: Table, source: Source, labelled: bool, scores: bool) -> tuple[list[str], list[str]]:
    """Return the text columns and, if `labelled`, the label columns."""
    roles = _Roles(table, source, labelled, scores)
    roles.choose()
    return roles.text, roles.label if labelled else []


class _Roles:
    def __init__(self, table: Table, source: Source, labelled: bool, scores: bool) -> None:
        self.table, self.source, self.labelled, self.scores = table, source, labelled, scores
        self.names = list(table.sample)
        self.predicted = predicted_columns(self.names)
        self.label_names = SCORE_NAMES if scores else LABEL_NAMES
        self.text: list[str] = []
        self.label: list[str] = []

    def choose(self) -> None:
        self.text = self._flagged("text", optional=self.source.secondary)
        self.label = self._flagged("label", optional=self.source.secondary or not self.labelled)
        if set(self.text) & set(self.label):
            raise DPCNNError("--text and --label name the same column. Name different ones.")
        self.text = self.text or self._remembered("text") or self._unused(self.table.text) or self._named("text")
        if self.labelled:
            self.label = (
                self.label or self._remembered("label") or self._unused(self.table.label) or self._named("label")
            )
        self.text = self.text or self._longest()
        if not self.text and height(self.table.sample):
            raise self._unclear("text")
        if self.labelled and not self.label:
            self.label = self._only_labels()
            if not self.label:
                raise self._unclear("label")

    # What is declared

    def _flagged(self, role: str, optional: bool) -> list[str]:
        wanted = [name.removeprefix(self.table.prefix) for name in getattr(self.source, role)]
        found = [self._find(name) or self._numbered(name) for name in wanted]
        if all(found) or (optional and (not any(found) or (role == "label" and not self.labelled))):
            return list(filter(None, found))
        raise self._stop(f"{self.source} has no column {wanted[found.index('')]!r}.", role)

    def _remembered(self, role: str) -> list[str]:
        """Columns that had only numbers for names mean nothing in a file of another width."""
        if not self.table.has_columns or self.source.recall("width") != self.table.numbered_width:
            return []
        wanted = self.source.recall(role) or []
        found = self._unused([name for name in map(self._find, wanted) if name and name not in self.predicted])
        if found and len(found) < len(wanted):
            flags = " ".join(f"--{role} {shlex.quote(name)}" for name in found)
            raise DPCNNError(
                f"Expected the {role} columns {some(wanted, _MOST_LISTED)}, as in training, but {self.source} has "
                f"only {some(found, _MOST_LISTED)}. Add what is missing, or pass {flags} to do without it."
            )
        return found

    def _find(self, wanted: str) -> str:
        """Return the column or the nested field of that name, or "" if there is none."""
        if wanted in self.table.sample:
            return wanted
        similar = [name for name in self.names if folded(name) == folded(wanted) != ""]
        if len(similar) == 1:
            return similar[0]
        nested = "." in wanted and any(cell is not None for cell in column(self.table.sample, wanted))
        return wanted if nested else ""

    def _numbered(self, wanted: str) -> str:
        return self.names[int(wanted) - 1] if wanted.isdecimal() and 1 <= int(wanted) <= len(self.names) else ""

    def _unused(self, names: Any) -> list[str]:
        taken = {*self.text, *self.label}
        return [name for name in names if name not in taken]

    def _named(self, role: str) -> list[str]:
        for rank, usual in enumerate(TEXT_NAMES if role == "text" else self.label_names):
            # A name that the header repeats is read as "text" and "text (2)", and is as unclear as two names.
            found = [name for name in self._candidates() if folded(re.sub(r" \(\d+\)$", "", name)) in usual]
            if not found:
                continue
            doubtful = role == "text" and (_is_nested(self._values(found[0])) or (rank and self._outweighed(found)))
            if len(found) > 1 or doubtful:
                raise self._unclear(role)
            return found
        return []

    def _outweighed(self, found: list[str]) -> bool:
        """Such as a `subject` beside far longer texts."""
        return _far_longest(self._plain_columns()) not in ([], found)

    # The two guesses from content

    def _longest(self) -> list[str]:
        plain = {name: values for name, values in self._plain_columns().items() if not self._names_labels(name)}
        if len(self.names) == 1 and plain:
            return list(plain)
        return [name for name in _far_longest(plain | self._fields) if name in plain]

    def _names_labels(self, name: str) -> bool:
        return any(folded(name.rpartition(".")[2]) in usual for usual in (*LABEL_NAMES, *SCORE_NAMES))

    def _only_labels(self) -> list[str]:
        verdicts = verdict_columns(self._sample)
        columns = {name: values for name in self._candidates() if (values := self._values(name))}
        columns = {name: columns[name] for name in columns if name not in verdicts} or columns
        numbers = [name for name, values in columns.items() if 2 * sum(map(is_number, values)) > len(values)]
        found = numbers if self.scores else [name for name, values in columns.items() if repeats(values)]
        if not found and len(columns) == 1:
            fractions = numbers and not all(str(value).isdecimal() for value in columns[numbers[0]])
            found = list(columns) if fractions or height(self._sample) < FEW_ROWS else []
        return found if len(found) == 1 else []

    def _candidates(self) -> list[str]:
        """Leave out ids, our own predictions, and columns that the header does not name."""
        headers = self.table.origin.headers
        names = [name for name in self._unused(self.names) if name not in self.predicted]
        return [name for name in names if not is_id(headers.get(name, name))]

    @cached_property
    def _sample(self) -> Any:
        rows = min(SAMPLE_ROWS, rows_at_once(len(self.names)), height(self.table.sample))
        return take(self.table.sample, range(rows))

    def _values(self, name: str) -> list[Any]:
        return filled(cells(self._sample[name])) if name in self._sample else []

    def _plain_columns(self) -> dict[str, list[Any]]:
        return {name: values for name in self._candidates() if not _is_nested(values := self._values(name))}

    @cached_property
    def _fields(self) -> dict[str, list[Any]]:
        return nested_fields({name: self._values(name) for name in self.names if name not in self.predicted})

    # Stopping

    def _unclear(self, role: str) -> DPCNNError:
        if role == "label" and (ours := [name for name in self.names if name in self.predicted]):
            name = next(filter(written_by, ours), ours[0])
            writer = written_by(name) or "dpcnn"
            return DPCNNError(
                f"Column {name!r} of {self.source} holds what {writer} wrote, which is not the truth. Name "
                f"the column of true labels with --label; if you have corrected that one, pass --label {name}."
            )
        return self._stop(f"Cannot tell which column of {self.source} holds the {role}s.", role)

    def _stop(self, cause: str, role: str) -> DPCNNError:
        names = [name for name in self.names if not _is_nested(self._values(name))]
        names = list(dict.fromkeys([*names, *self._fields]))
        several = "to join several" if role == "text" else "for several 0/1 columns"
        flags = self._example()
        example = f", such as {flags}" if flags else ""
        otherwise = " If none fits, save a text and its label in each row." if self.labelled and not flags else ""
        return DPCNNError(
            f"{cause} Its columns are {some(names or self.names, _MOST_LISTED) or 'none'}. "
            f"Name one with --{role}{example}; repeat the flag {several}.{otherwise}"
        )

    def _example(self) -> str:
        """Return the likeliest flags, whole, so that following them leads to no further stop."""
        fields = {name: values for name, values in (self._plain_columns() | self._fields).items() if values}
        text = self.text or sorted(fields, key=lambda name: _text_rank(name, fields[name]), reverse=True)[:1]
        if not text:
            return ""
        label = (self.label or self._likely_labels(fields, text)) if self.labelled else []
        if self.labelled and not label:
            return ""
        flags = [("--text", name) for name in text] + [("--label", name) for name in label]
        return " ".join(f"{flag} {shlex.quote(self.table.prefix + name)}" for flag, name in flags)

    def _likely_labels(self, fields: dict[str, list[Any]], text: list[str]) -> list[str]:
        """Return a field with a usual name, or else several 0/1 columns, or else the first whose values fit."""
        left_out = {*text, *verdict_columns(self._sample)}
        kinds = {name: set(map(str, fields[name])) for name in fields if name not in left_out}
        names = [name for name in kinds if len(kinds[name]) > 1 and not name.startswith(_BOOKKEEPING)]
        named = list(filter(self._names_labels, names))
        marks = [name for name in names if kinds[name] == {"0", "1"}]
        if len(marks) > 1 and not named and not self.scores:
            return marks
        fitting = [
            name for name in names if (all(map(is_number, kinds[name])) if self.scores else repeats(fields[name]))
        ]
        parent = text[0].rpartition(".")[0]
        return sorted(named or fitting, key=lambda name: name.rpartition(".")[0] != parent)[:1]


def _text_rank(name: str, values: list[Any]) -> tuple[bool, int]:
    return folded(name.rpartition(".")[2]) in TEXT_NAMES[0], amount_of_text(values)


def _far_longest(columns: dict[str, list[Any]]) -> list[str]:
    """Return the one column with at least twice the text of any other, if there is one."""
    ranked = sorted(((amount_of_text(values), name) for name, values in columns.items()), reverse=True)
    (most, name), (second, _) = [*ranked, (0, ""), (0, "")][:2]
    return [name] if most and most >= 2 * second else []


def _is_nested(values: list[Any]) -> bool:
    return any(isinstance(value, dict) or (isinstance(value, list) and _is_several(value)) for value in values)


def _is_several(items: list[Any]) -> bool:
    return len(items) > 1 or any(isinstance(item, list | dict) for item in items)
