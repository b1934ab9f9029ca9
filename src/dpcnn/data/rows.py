"""Each file of a source, opened, with its columns chosen and its texts made."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dpcnn.data.chunks import Chunk
from dpcnn.data.columns import as_texts, join_texts
from dpcnn.data.formats.opening import open_table
from dpcnn.data.paths import column, unnest
from dpcnn.data.roles import choose_columns
from dpcnn.data.shards import files_of
from dpcnn.data.source import Source
from dpcnn.data.streams import reading
from dpcnn.data.table import Block, Table, exact, height
from dpcnn.errors import DPCNNError

log = logging.getLogger("dpcnn")

_LONGEST_MEAN_TOKEN = 7  # bytes; English words average under 5, and a chatbot's examples over 15


@dataclass
class OpenFile:
    source: Source
    table: Table
    text: list[str]
    label: list[str]

    @property
    def columns(self) -> dict[str, Any]:
        """What a model remembers. Columns that have only numbers for names come with how many there were."""
        columns: dict[str, Any] = {"text": self.text, "label": self.label}
        columns["label_separator"] = self.source.label_separator
        if self.table.numbered_width:
            columns["width"] = self.table.numbered_width
        return columns

    def place(self, row: int) -> str:
        """Name a row of data, counted from 1, as a spreadsheet would number it."""
        if not self.table.rows_above:
            return f"Row {row:,} of {self.source}"
        return f"Row {row + self.table.rows_above:,} of {self.source} (row {row:,} below the header)"

    def chunks(self) -> Iterator[Chunk]:
        origin = replace(self.table.origin, untyped=self.table.origin.untyped - set(self.text))
        read = made = 0
        with reading(self.source):
            for block in self.table.read(self.text + self.label):
                read += height(block)
                block, texts = self._with_texts(exact(block) if self.label else block)
                made += len(texts)
                yield from Chunk(texts, block, origin).bounded()
        if made != read:
            log.info("The %s row(s) of %s hold %s texts, each now a row.", f"{read:,}", self.source, f"{made:,}")

    def _with_texts(self, block: Block) -> tuple[Block, list[str]]:
        columns = [column(block, name) for name in self.text]
        for index, name in enumerate(self.text):
            kinds = set(map(type, columns[index]))
            if any(issubclass(kind, list) for kind in kinds):
                self._check_lists(columns[index], name)
                if any(isinstance(cell, list) and len(cell) != 1 for cell in columns[index]):
                    block = unnest(block, name)
                    columns = [column(block, name) for name in self.text]
            if kinds != {str} and (found := next((cell for cell in columns[index] if isinstance(cell, dict)), None)):
                field = max(found, key=lambda key: len(str(found[key])))
                raise DPCNNError(
                    f"Column {name!r} of {self.source} holds objects. Name a field, such as --text {name}.{field}."
                )
        texts = join_texts([as_texts(cells) for cells in columns]) if columns else [""] * height(block)
        if self.table.escaped_line_breaks:
            texts = [text.replace("\\n", "\n") for text in texts]
        return block, texts

    def _check_lists(self, cells: list[Any], name: str) -> None:
        """A list of texts gives a row for each, which would be nonsense for a list of tokens."""
        items = [str(item) for cell in cells if isinstance(cell, list) and len(cell) > 1 for item in cell]
        short = len("".join(items).encode(errors="replace")) < _LONGEST_MEAN_TOKEN * len(items)
        if short and not any(" " in item.strip() for item in items):
            raise DPCNNError(f"Column {name!r} of {self.source} holds lists of tokens. Join each into one text.")


def open_files(source: Source, labelled: bool, scores: bool = False) -> Iterator[OpenFile]:
    """Yield each file while it is open. Unless a model remembers others, later files take the first one's columns."""
    announced = None
    remembered = source.remembered
    files = files_of(source)
    for file in files:
        file = replace(file, remembered=remembered)
        with open_table(file, labelled) as table:
            if not table.sample and not height(table.sample):
                yield OpenFile(file, table, [], [])
                continue
            if len(files) > 1:
                table.origin = replace(table.origin, complete=False)
            opened = OpenFile(file, table, *choose_columns(table, file, labelled, scores))
            if table.has_columns and opened.text and (opened.text, opened.label) != announced:
                labels = f" and labels from {', '.join(map(repr, opened.label))}" if labelled else ""
                log.info("Taking texts from column %s%s of %s.", " + ".join(map(repr, opened.text)), labels, file)
                remembered = remembered or opened.columns
                announced = (opened.text, opened.label)
            yield opened
