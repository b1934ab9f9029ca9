"""Rows of cells under a header, if they have one: what CSV files and sheets share."""

import logging
from collections.abc import Iterator
from typing import Any

from dpcnn.data.formats.header import Row, find_header
from dpcnn.data.names import distinct_names, roles_named
from dpcnn.data.source import Source, check_width
from dpcnn.data.table import Block, height, take
from dpcnn.data.values import filled

log = logging.getLogger("dpcnn")


class Grid:
    """Names the columns from the first rows. `width` is theirs if there is no header; `expected` is `find_header`'s."""

    def __init__(self, rows: list[Row], width: int, source: Source, expected: bool = True) -> None:
        check_width(max(map(len, rows), default=0), source)
        index = find_header(rows, source, expected)
        self._source = source
        self._header = [] if index is None else rows[index]
        self.rows_above = 0 if index is None else index + 1
        written = ["" if cell is None else str(cell) for cell in self._header]
        self.names = distinct_names(written or [""] * width)
        self.headers = {name: cell for name, cell in zip(self.names, written, strict=False) if name != cell}
        padding = [""] * len(self.names)
        self.sample = self.block([cell for row in rows[self.rows_above :] for cell in (row + padding)[: len(padding)]])
        if index is None:
            log.info("%s has no header, so its columns are numbered from 1.", source)
            return
        if titles := [row for row in rows[:index] if filled(row)]:
            log.info(
                "Skipping %d title row(s) above the header of %s: %.60r.", len(titles), source, filled(titles[0])[0]
            )
        if not source.header and not roles_named(self._header, source):
            log.info("Taking %.100s as the header of %s. If it is data, pass --no-header.", written, source)

    def block(self, cells: list[Any]) -> Block:
        """Return the columns of some whole rows, given as one flat list."""
        return {name: cells[index :: len(self.names)] for index, name in enumerate(self.names)}

    def checked(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Yield at least one block, without the repeats of the header that joining files end to end leaves."""
        named = max((number for number, cell in enumerate(self._header, 1) if filled([cell])), default=len(self.names))
        repeats = spills = count = 0
        for block in blocks:
            rest = self._without_header(block)
            repeats += height(block) - height(rest)
            spills += sum(map(any, zip(*(rest[name] for name in self.names[named:]), strict=True)))
            count += 1
            yield rest
        if not count:
            yield self.block([])
        if repeats:
            log.info("Skipped %s repeat(s) of the header of %s.", f"{repeats:,}", self._source)
        if spills:
            log.info(
                "%s row(s) of %s spill into columns with no name. If a text holds the delimiter, put it in quotes.",
                f"{spills:,}",
                self._source,
            )

    def _without_header(self, block: Block) -> Block:
        may_repeat = (cell in block[name] for name, cell in zip(self.names, self._header, strict=True))
        if not self._header or not all(may_repeat):
            return block
        header = tuple(self._header)
        return take(block, [row for row, cells in enumerate(zip(*block.values(), strict=True)) if cells != header])
