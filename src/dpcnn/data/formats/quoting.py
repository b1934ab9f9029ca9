"""Lines to rows of cells, with quotes read as each kind of file means them."""

import importlib.util
import io
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from dpcnn.data.source import MAX_ROW_CHARACTERS, NONE, Source, check_width
from dpcnn.errors import DPCNNError

ONE_COLUMN = "\ud800"  # a delimiter that no decoded text can hold
_MAX_QUOTED_LINES = 100_000
# In one line, quoted or not. Splitting more takes gigabytes before the cells can be counted.
_MAX_DELIMITERS = 5_000_000


def _own_csv_module() -> Any:
    """Return an instance of `csv`'s parser of our own, since its limit on a cell is shared by all who import it."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_ROW_CHARACTERS)
    return module


csv = _own_csv_module()


class Lines:
    """The lines of some passages. `begun` counts the passages that have been reached."""

    def __init__(self, passages: Iterable[str], delimiter: str, source: Source) -> None:
        self.begun = 0
        self._passages, self._delimiter, self._source = passages, delimiter, source

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(self._split, self._passages))

    def _split(self, passage: str) -> Iterable[str]:
        check_delimiters(passage, self._delimiter, self._source)
        self.begun += 1
        return io.StringIO(passage)


def check_delimiters(passage: str, delimiter: str, source: Source) -> None:
    if len(passage) > _MAX_DELIMITERS and (count := passage.count(delimiter)) > _MAX_DELIMITERS:
        check_width(count, f"A line of {source}")


def row_reader(lines: Iterable[str], delimiter: str, spaced: bool = False, stop: Source | None = None) -> Any:
    """Return an iterator of rows with a `line_num`. `spaced` drops the space after each delimiter."""
    if delimiter in (",", ";"):
        return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    return _LenientReader(iter(lines), delimiter, spaced, stop)


class _LenientReader:
    """Reads like `csv.reader`, but takes any delimiter, and a quote literally unless it opens a well-formed cell.

    Half of the programs that write TSV quote as in CSV; the other half never quote, so a text may start with a quote.
    With `stop`, a lone column whose quotes could be read either way is an error in that file.
    """

    def __init__(self, lines: Iterator[str], delimiter: str, spaced: bool, stop: Source | None) -> None:
        self.line_num = 0
        self._lines, self._spaced, self._stop = lines, spaced, stop
        self._quotes = delimiter != NONE
        self._delimiter = delimiter if self._quotes else ONE_COLUMN
        self._ahead: deque[str] = deque()

    def __iter__(self) -> Iterator[list[str]]:
        delimiter, opening = self._delimiter, self._delimiter + (' "' if self._spaced else '"')
        between = delimiter + " " if self._spaced else delimiter
        while line := self._next_line():
            self.line_num += 1
            quoted = self._quotes and '"' in line and (line[0] == '"' or opening in line)
            row = self._unquoted(line) if quoted else None
            yield row or line.rstrip("\r\n").replace(between, delimiter).split(delimiter)

    def _next_line(self) -> str:
        return self._ahead.popleft() if self._ahead else next(self._lines, "")

    def _unquoted(self, first: str) -> list[str] | None:
        taken: list[str] = []

        def lines() -> Iterator[str]:
            yield first
            while len(taken) < _MAX_QUOTED_LINES and (line := self._next_line()):
                taken.append(line)
                yield line

        with suppress(csv.Error):
            marked = (line.replace(self._delimiter, ONE_COLUMN) for line in lines())  # `csv` takes one character
            row = next(csv.reader(marked, delimiter=ONE_COLUMN, strict=True, skipinitialspace=self._spaced))
            # Two lone quotes can enclose lines that are each a whole row.
            whole_rows = taken and all(line.count(self._delimiter) == len(row) - 1 for line in (first, taken[-1]))
            if whole_rows and len(row) == 1 and self._stop:
                raise self._unclear(len(taken))
            if not whole_rows or len(row) == 1:
                self.line_num += len(taken)
                return [cell.replace(ONE_COLUMN, self._delimiter) for cell in row]
        self._ahead.extendleft(reversed(taken))
        return None

    def _unclear(self, more_lines: int) -> DPCNNError:
        return DPCNNError(
            f"Lines {self.line_num} to {self.line_num + more_lines} of {self._stop} may be one text in quotes, or "
            f"{more_lines + 1} texts with stray quotes. Pass --delimiter '\\t' for one text, or --delimiter {NONE} for "
            "a text on each line."
        )
