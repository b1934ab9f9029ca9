"""The classes that a file's distinct labels stand for."""

import logging
import re
import unicodedata
from collections import Counter
from decimal import Decimal
from typing import Any

from dpcnn.data.cells import enclosing, split_label
from dpcnn.data.labels import PLAIN_NUMBER, as_number
from dpcnn.data.source import NONE, Source, quoted
from dpcnn.data.values import NUMBER, is_number
from dpcnn.errors import DPCNNError

log = logging.getLogger("dpcnn")

_GAP = re.compile(r"[\W_]+")
_DIGITS = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+)?")  # however it is padded
_CONJUNCTION = re.compile(r" \w{1,3} ")  # and, or, und, et, y
# Rare inside the name of one class, unlike a space or a hyphen. Stack Exchange writes <a><b>.
_LIST_MARKS = frozenset([*",;|#\n\t，；、،", "><", "]["])


def interpret(values: list[Any], untyped: bool, class_names: list[str] | None, source: Source) -> list[Any]:
    """Return the class of each label. `untyped` says that the format saves numbers as text."""
    if untyped or not any(type(value) is str for value in values):
        values = _as_numbers(values)
    if all(type(value) in (int, float) for value in values):
        whole = all(value % 1 == 0 for value in values)
        values = list(map(int if whole else float, values))
        return _named(values, class_names, source) if whole and class_names else values
    names = {value for value in values if isinstance(value, str)}
    values = [_respelt(value, names, source) if isinstance(value, str) else value for value in values]
    if source.label_separator is None:
        _refuse_joined_labels({str(value) for value in values}, source)
        _refuse_joined_marks({str(value) for value in values}, source)
    _point_out_slips({value for value in values if isinstance(value, str)}, len(set(values)))
    return values


def _as_numbers(values: list[Any]) -> list[Any]:
    """Either all become numbers or none does. A fraction must be written back the same, so 1.10 is no number."""
    numbers = []
    for value in values:
        if not isinstance(value, str):
            numbers.append(value)
        elif PLAIN_NUMBER.fullmatch(value) and (isinstance(number := as_number(value), int) or repr(number) == value):
            numbers.append(number)
        else:
            return [str(value) if type(value) is float else value for value in values]
    return numbers


def _respelt(name: str, names: set[str], source: Source) -> str:
    """Return the label's plainer spelling, if the file has that too."""
    plainer = unicodedata.normalize("NFC", name)  # macOS stores an accent apart from its letter
    if source.label_separator not in (None, NONE):  # beside [a;b], the cell [a] is a list of one
        plainer = _bare(plainer)
    return plainer if plainer in names else name


def _bare(name: str) -> str:
    return name[1:-1].strip() if enclosing(name) else name


def _refuse_joined_labels(names: set[str], source: Source) -> None:
    """Stop if most labels with some mark in them fall apart there into labels that occur elsewhere."""
    for mark, parts_of in _splits(names).items():
        alone = {name.strip(mark + " ") for name in names} | set(map(_bare, names)) | names
        joined = _joined(parts_of, alone, mark)
        flag = "--label-separator " + quoted(mark)
        if 2 * len(joined) >= len(parts_of):
            parts = parts_of[joined[0]]
            raise DPCNNError(
                f"{source} has labels such as {joined[0]!r:.80}. If that is the {len(parts)} labels "
                f"{', '.join(map(repr, parts)):.120}, pass {flag}. If it is one class, pass --label-separator {NONE}."
            )
        if doubtful := [name for name, parts in parts_of.items() if mark in _LIST_MARKS or alone.issuperset(parts)]:
            log.info("Taking %r as one label. If it is several, pass %s.", doubtful[0], flag)


def _refuse_joined_marks(names: set[str], source: Source) -> None:
    """Stop if the labels could be 0/1 vectors with nothing between their digits."""
    widths = set(map(len, names))
    several = sorted(name for name in names if name.count("1") > 1)
    if several and len(widths) == 1 and min(widths) > 2 and set("".join(names)) == {"0", "1"}:
        raise DPCNNError(
            f"{source} has labels such as {several[0]!r:.80}. If each digit says whether one class applies, put "
            f"spaces between the digits. If it is one class, pass --label-separator {NONE}."
        )


def _splits(names: set[str]) -> dict[str, dict[str, list[str]]]:
    """Return for each mark the labels that it would split, with their parts. The usual marks of a list come first."""
    splits: dict[str, dict[str, list[str]]] = {}
    for name in sorted(name for name in names if not NUMBER.fullmatch(name)):
        gaps = [gap.strip(" \r") for gap in _GAP.findall(_bare(name))]
        for mark in filter(None, [*gaps, " ", *_CONJUNCTION.findall(name)]):
            if len(set(parts := split_label(name, mark))) > 1:
                splits.setdefault(mark, {})[name] = parts
    return dict(sorted(splits.items(), key=lambda item: item[0] not in _LIST_MARKS))


def _joined(parts_of: dict[str, list[str]], alone: set[str], mark: str) -> list[str]:
    """Return the labels whose parts behave as labels do: they stand alone, or now come first and now later."""
    if mark in _LIST_MARKS:
        uses = Counter(part for parts in parts_of.values() for part in set(parts))
        shared = {part for part, count in uses.items() if count > 1}
        return [
            name
            for name, parts in parts_of.items()
            if 2 * len(alone.intersection(parts)) >= len(parts) or shared.issuperset(parts) or _is_bracketed(name)
        ]
    first = set() if mark == "-" else {parts[0] for parts in parts_of.values()}  # ranges share their ends
    free = alone | first.intersection(part for parts in parts_of.values() for part in parts[1:])
    return [name for name, parts in parts_of.items() if free.issuperset(parts)]


def _is_bracketed(name: str) -> bool:
    return enclosing(name) in ("[]", "{}", "<>")


def _point_out_slips(names: set[str], classes: int) -> None:
    """Labels are taken as they are, but those that look like slips of the hand are named."""
    spellings: dict[Any, str] = {}
    for name in sorted(names):
        plain = unicodedata.normalize("NFKC", name).casefold().strip("[]").rstrip(".")
        first = spellings.setdefault(Decimal(plain) if _DIGITS.fullmatch(plain) else plain, name)
        if first != name:
            log.info("Taking %r and %r as two classes. If they are one, spell them alike.", first, name)
    words = sorted(name for name in names if not is_number(name))
    if 0 < 2 * len(words) <= classes:
        log.info("Most labels are numbers, but %r is not. It is a class too; empty its cells to skip them.", words[0])


def _named(numbers: list[int], class_names: list[str], source: Source) -> list[str]:
    if strays := [number for number in numbers if not 0 <= number < len(class_names)]:
        raise DPCNNError(
            f"{source} has the label {strays[0]}, but the class.txt beside it names only the classes 0 to "
            f"{len(class_names) - 1}. Add the missing names, or move class.txt away to keep the numbers."
        )
    log.info("Naming the classes after class.txt.")
    return [class_names[number] for number in numbers]
