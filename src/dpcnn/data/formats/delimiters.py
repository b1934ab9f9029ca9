"""What separates a text file's columns, when no flag says."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from dpcnn.data.formats.header import TITLE_ROWS
from dpcnn.data.formats.quoting import ONE_COLUMN, Lines, check_delimiters, csv, row_reader
from dpcnn.data.names import roles_named
from dpcnn.data.source import NONE, Source, quoted
from dpcnn.data.values import filled
from dpcnn.errors import DPCNNError

SUFFIXES = (".csv", ".tsv", ".tab")
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\r?\n')  # Excel's way to declare the delimiter
_USUAL = "\t;|,"  # the rarer in a sentence, the earlier
_NEARLY_ALL = 0.9
_ROWS = 200


@dataclass
class _Reading:
    """What the first rows look like under one delimiter."""

    delimiter: str
    named: int  # how many of the two roles a row near the top names
    share: float  # of the rows, those that have the usual number of cells, if that is several
    punctuation: bool  # a space follows it, as in a sentence


def find_delimiter(head: str, suffix: str, source: Source, labelled: bool, tabs_only: bool = False) -> str | None:
    """Return the delimiter of the table that starts with `head`, or None if these are plain lines of text."""
    if not tabs_only and (declared := SEPARATOR_LINE.match(head)):
        return declared[1]
    declares_tabs = suffix == ".tsv" and "\t" in head
    candidates = [delimiter for delimiter in ("\t" if tabs_only or declares_tabs else _USUAL) if delimiter in head]
    for delimiter in candidates:
        check_delimiters(head, delimiter, source)
    readings = [_reading(head, delimiter, source) for delimiter in candidates]
    if suffix not in SUFFIXES and not (labelled or source.text or source.header):
        # Sentences hold commas, so it takes tabs, or a header, to make such a file a table.
        tables = [r for r in readings if r.share >= _NEARLY_ALL and (r.delimiter == "\t" or _is_header(r))]
        return tables[0].delimiter if tables else None

    best = max(readings, key=_rank, default=None)
    first = head.lstrip().partition("\n")[0]
    lone_name = roles_named([first], source) and not any(delimiter in first for delimiter in candidates)
    if best and (best.named or (best.share > 0.5 and not lone_name)):
        if labelled or declares_tabs or _is_sure(best):
            return best.delimiter
        if not best.named and suffix in SUFFIXES and (best.share == 1 or not best.punctuation):
            raise DPCNNError(
                f"A line of {source} such as {first.strip()!r:.80} may be one text, or columns. "
                f"Pass --delimiter {NONE} for one text, or --delimiter {quoted(best.delimiter)} for columns."
            )
    if suffix == ".tsv" and not declares_tabs:
        return "\t"
    return ONE_COLUMN if suffix in SUFFIXES or source.header or lone_name else None


def _is_sure(reading: _Reading) -> bool:
    """Tell a table from sentences that hold its delimiter, by two signs. Each role that is named is one."""
    return reading.named + (reading.share >= _NEARLY_ALL) + (not reading.punctuation) >= 2


def _is_header(reading: _Reading) -> bool:
    return reading.named == 2 or (reading.named == 1 and not reading.punctuation)


def _rank(reading: _Reading) -> tuple[int, float, bool]:
    return reading.named, reading.share, not reading.punctuation


def _reading(head: str, delimiter: str, source: Source) -> _Reading:
    rows = [row for row in sample_rows(head, delimiter, source, _ROWS) if filled(row)]
    width, count = usual_width(rows)
    split = [row for row in rows if len(row) > 1]
    # Both roles may be named below titles. One alone counts only in the first row that is as wide as most.
    both = any(roles_named(row, source) == 2 for row in split[:TITLE_ROWS])
    header = next((row for row in rows[:TITLE_ROWS] if len(row) >= width and filled(row[1:] or row)), [])
    named = 2 if both else len(header) > 1 and roles_named(header, source)
    lines = max(len(rows), min(head.count("\n"), 3) if len(rows) < 2 else 0, 1)  # a malformed row ends the sample
    spaced = sum(row[1].startswith(" ") for row in split)
    return _Reading(delimiter, named, count / lines if width > 1 else 0, delimiter != "\t" and 2 * spaced > len(split))


def sample_rows(head: str, delimiter: str, source: Source, size: int, spaced: bool = False) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the full read reports it, with its line
        rows.extend(islice(row_reader(Lines([head], delimiter, source), delimiter, spaced), size))
    return rows


def usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """Return the commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(row))
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return width, widths[width]
