"""Holds the rows on disk until all have been seen, as only then are the columns and their types known."""

import logging
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO, Any

from dpcnn.data.chunks import Chunk
from dpcnn.data.names import added_name
from dpcnn.data.source import check_width
from dpcnn.data.table import Block, exact, height, rows_at_once, take

log = logging.getLogger("dpcnn")

Added = dict[str, list[Any]]  # the new columns of a chunk's rows

# The spellings of a number that a format may write back the same. A spreadsheet would round more than 15 digits.
WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
POINT_ZERO = re.compile(r"-?(?:0|[1-9][0-9]{0,13})\.0")
FRACTION = re.compile(r"-?(?=.{3,16}$)(?!0\.0000)(?:0|[1-9][0-9]*)\.[0-9]*[1-9]")
Spellings = set[re.Pattern[str] | None]


class Spool:
    """It reads its input only when filled, so a missing library is reported before the work and not after it."""

    def __init__(self, file: IO[bytes], batches: Iterable[tuple[Chunk, Added]]) -> None:
        self._file, self._batches = file, iter(batches)
        self._count = 0
        self._numbers: set[str] = set()
        self.kept: dict[str, str] = {}  # the input's columns, and their headers as they were written
        self.added: dict[str, str] = {}  # our columns, and the names that they get
        self.codec: str | None = None

    def fill(self, holds: Callable[[Spellings], bool] | None = None) -> None:
        """Take in the batches. A column of text becomes numbers if the format `holds` the ways they are spelt.

        A format without types needs only the columns' names, so one batch is enough if it has them all.
        """
        spellings: dict[str, Spellings] = {}
        notices = set()
        for chunk, added in self._batches:
            columns, origin = chunk.columns, chunk.origin
            if not columns and not height(columns):
                columns = {"text": chunk.texts}
            for name in columns:
                self.kept.setdefault(name, origin.headers.get(name, name))
                if holds and None not in spellings.setdefault(name, set()):
                    spellings[name] |= _spellings(columns[name]) if name in origin.untyped else {None}
            self.added |= {name: name for name in added}
            self.codec = self.codec or origin.codec
            notices.add(origin.lost)
            pickler = pickle.Pickler(self._file, pickle.HIGHEST_PROTOCOL)
            pickler.fast = True  # no table of the objects seen, which would take most of the time
            pickler.dump((len(chunk.texts), exact(columns), added))
            self._count += 1
            if origin.complete and not holds:
                break
        for notice in sorted(filter(None, notices)):
            log.info("%s", notice)
        self._numbers = {name for name, found in spellings.items() if holds and None not in found and holds(found)}
        taken = {name.casefold() for name in self.kept}
        self.added = {name: added_name(name, taken) for name in self.added}

    @property
    def names(self) -> list[str]:
        return [*self.kept, *self.added.values()]

    @property
    def headers(self) -> list[str]:
        return [*self.kept.values(), *self.added.values()]

    def parts(self) -> Iterator[tuple[int, Block, Added]]:
        """Yield each batch's number of rows, its own columns, and the added ones under their final names."""
        self._file.seek(0)
        waiting = (pickle.load(self._file) for _ in range(self._count))
        unread = ((len(chunk.texts), exact(chunk.columns), added) for chunk, added in self._batches)
        for rows, columns, added in chain(waiting, unread):
            if numbers := self._numbers.intersection(columns if self._numbers else ()):
                columns = {**columns, **{name: list(map(_number, columns[name])) for name in numbers}}
            yield rows, columns, {new: added.get(name) or [None] * rows for name, new in self.added.items()}

    def blocks(self) -> Iterator[Block]:
        """Yield the rows with every column, a bounded number of cells at a time."""
        check_width(len(self.kept), "The output")
        step = rows_at_once(len(self.names))
        for rows, columns, added in self.parts():
            for start in range(0, max(rows, 1), step):
                part = range(start, min(start + step, rows))
                own, ours = (columns, added) if rows <= step else (take(columns, part), take(added, part))
                missing = [None] * len(part)
                yield {name: own.get(name, missing) for name in self.kept} | dict(ours)


def _spellings(column: list[Any]) -> Spellings:
    if not set(map(type, column)) <= {str}:
        return {None}
    found: Spellings = set()
    cells = set(column) - {""}
    for spelling in (WHOLE, FRACTION, POINT_ZERO):
        if matching := set(filter(spelling.fullmatch, cells)):
            found.add(spelling)
            cells -= matching
    return {None} if cells else found


def _number(cell: str) -> int | float | None:
    return (float(cell) if "." in cell else int(cell)) if cell else None
