"""CSV and TSV, including the header-less files of the paper and of the tutorial."""

import importlib.util
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from dpcnn.data.header import SAMPLE_ROWS, TITLE_ROWS, column_names, filled, find_header, roles_named
from dpcnn.data.roles import NUMBER, announce_columns, choose_columns, repeats
from dpcnn.data.source import CHUNK_CHARACTERS, CHUNK_ROWS, MAX_ROW_CHARACTERS, Block, Source, Table
from dpcnn.data.streams import decode_file, open_bytes, split_lines
from dpcnn.errors import DPCNNError

ONE_COLUMN = "\x1f"  # a delimiter that no text holds
_PAPER_ROW = re.compile(r'"\d+","')
_MAX_QUOTED_LINES = 100_000


def _own_csv_module() -> Any:
    """Return an instance of `csv`'s parser of our own, since its limit on a cell is shared by all who import it."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_ROW_CHARACTERS)
    return module


csv = _own_csv_module()


class _TabReader:
    """Reads like `csv.reader`, but takes a quote literally unless it opens a well-formed cell.

    Half of the programs that write TSV quote as in CSV; the other half never quote, so a text may start with a quote.
    """

    def __init__(self, lines: Iterator[str]) -> None:
        self.line_num = 0
        self._lines = lines
        self._ahead: deque[str] = deque()

    def __iter__(self) -> Iterator[list[str]]:
        while line := self._ahead.popleft() if self._ahead else next(self._lines, ""):
            self.line_num += 1
            quoted = '"' in line and (line[0] == '"' or '\t"' in line)
            yield (self._unquoted(line) if quoted else None) or line.rstrip("\r\n").split("\t")

    def _unquoted(self, first: str) -> list[str] | None:
        taken: list[str] = []

        def lines() -> Iterator[str]:
            yield first
            while len(taken) < _MAX_QUOTED_LINES and (
                line := self._ahead.popleft() if self._ahead else next(self._lines, "")
            ):
                taken.append(line)
                yield line

        with suppress(csv.Error):
            row = next(csv.reader(lines(), delimiter="\t", strict=True))
            # Two lone quotes can enclose lines that are each a whole row.
            whole_rows = taken and all(line.count("\t") == len(row) - 1 for line in (first, taken[-1]))
            if not whole_rows or len(row) == 1:
                self.line_num += len(taken)
                return row
        self._ahead.extendleft(reversed(taken))
        return None


def _reader(passages: Iterable[str], delimiter: str, head: str) -> Any:
    lines = chain.from_iterable(map(io.StringIO, passages))
    if delimiter == "\t":
        return _TabReader(lines)
    first = head.partition("\n")[0]
    spaced = 0 < first.count(delimiter) == first.count(delimiter + " ")
    return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)


def _sample(head: str, delimiter: str, size: int) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the full read reports it, with its line
        rows.extend(islice(_reader([head], delimiter, head), size))
    return rows


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """Return the commonest number of cells in a row, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if filled(row))
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return width, widths[width] / max(widths.total(), 1)


def find_delimiter(head: str, suffix: str, source: Source, labelled: bool) -> str | None:
    """Return the delimiter of the table that starts with `head`, or None if these are plain lines of text."""
    declared = suffix in (".csv", ".tsv", ".tab")
    if _PAPER_ROW.match(head):
        return ","
    first = head.lstrip().partition("\n")[0]
    scores = {}
    for delimiter in "\t,;|":
        rows = _sample(head, delimiter, 200)
        width, share = _usual_width(rows)
        top = [row for row in rows[:TITLE_ROWS] if filled(row)]
        named = max((roles_named(row, source) for row in top if len(row) > 1), default=0)
        starts_named = bool(top) and len(top[0]) > 1 and roles_named(top[0], source) > 0
        regular = width > 1 and share > 0.5
        # Sentences hold commas, so a plain text file takes more to pass for a table than a .csv does.
        if declared or labelled or source.text:
            plausible = named == 2 or regular or starts_named
        else:
            has_header = starts_named and delimiter + " " not in first
            plausible = regular and (named == 2 or has_header or (delimiter == "\t" and share >= 0.9))
        if plausible:
            scores[delimiter] = (named == 2, starts_named, share * min(len(rows), 5), delimiter != ",")
    alone = not any(delimiter in first for delimiter in scores) and roles_named([first], source)
    if scores and not (alone and not max(scores.values())[0]):
        return max(scores, key=scores.__getitem__)
    return ("\t" if suffix == ".tsv" else ONE_COLUMN) if declared or (alone and source.text) else None


def read_delimited(
    head: str, passages: Iterator[str], delimiter: str, suffix: str, source: Source, labelled: bool
) -> Table:
    """Open a table whose text is `passages`, the first of which is `head`."""
    rows = _sample(head, delimiter, SAMPLE_ROWS)
    header = find_header(rows, source, expected=suffix != ".txt" or delimiter != "\t")
    names = column_names(rows, header, _usual_width(rows)[0], source)
    skip = 0 if header is None else header + 1
    sample = _block(names, [cell for row in rows[skip:] for cell in (row + [""] * len(names))[: len(names)]])

    def blocks(needed: list[str]) -> Iterator[Block]:
        fewest = 1 + max(map(names.index, needed), default=len(names) - 1)
        return _blocks(_reader(passages, delimiter, head), names, skip, fewest, source)

    if not rows:
        next(blocks([]), None)  # a fault in the very first row explains more than "no such column"
    paper = header is None and _is_paper(head, sample)
    if paper and not source.text and source.label in ((), ("1",)):
        text, label = names[1:], names[:1] if labelled else []
        announce_columns(text, label, source)
    else:
        text, label = choose_columns(sample, source, labelled)
    tutorial = header is None and delimiter == "\t" and label == ["2"]
    class_names = _class_names(source) if tutorial else None
    return Table(
        blocks(text + label), text, label, escaped_line_breaks=paper and delimiter == ",", class_names=class_names
    )


def _is_paper(head: str, sample: Block) -> bool:
    """The paper's data sets have a class number, then one to three texts."""
    classes, *texts = ([cell for cell in column if cell.strip()] for column in sample.values())
    if not 1 <= len(texts) <= 3 or sum(bool(NUMBER.fullmatch(cell)) for cell in classes) <= 0.9 * len(classes):
        return False
    if repeats(classes):
        return bool(_PAPER_ROW.match(head)) or not any(cells and repeats(cells) for cells in texts)
    return bool(_PAPER_ROW.match(head)) and len(classes) < 20 and not (texts[-1] and repeats(texts[-1]))


def _class_names(source: Source) -> list[str] | None:
    path = Path(source.paths[0]).with_name("class.txt")
    if source.paths == ("-",) or not path.is_file():
        return None
    listing = Source(str(path), encoding=source.encoding)
    with open_bytes(listing) as (stream, _):
        text = "".join(decode_file(stream.read(), stream, listing))
    return [line.strip() for line in split_lines(text.rstrip() + "\n")]


def _blocks(reader: Any, names: list[str], skip: int, fewest: int, source: Source) -> Iterator[Block]:
    """Yield the rows after the first `skip`. A row may leave out cells at its end, but not the first `fewest`."""
    width = len(names)
    cells: list[str] = []  # one flat list, because a list per row keeps the garbage collector busy
    full = CHUNK_ROWS * width
    size = line = 0
    records = iter(reader)
    try:
        for _ in islice(records, skip):
            line = reader.line_num
        for row in records:
            if len(row) != width:
                if filled(row[width:]) or (len(row) < fewest and filled(row)):
                    raise DPCNNError(
                        f"Line {line + 1} of {source} has {len(row)} cell(s) where {width} are expected. "
                        "Add what is missing, or put a text that holds the delimiter or a line break in double quotes."
                    )
                row = (row + [""] * width)[:width]
            cells += row
            line = reader.line_num
            size += len("".join(row))
            if size >= CHUNK_CHARACTERS or len(cells) == full:
                yield _block(names, cells)
                cells, size = [], 0
    except csv.Error as error:
        raise DPCNNError(
            f"The row that starts on line {line + 1} of {source} is malformed ({error}). "
            'Close its quote, and write a quote inside a quoted text as "".'
        ) from error
    if cells:
        yield _block(names, cells)


def _block(names: list[str], cells: list[str]) -> Block:
    return {name: cells[index :: len(names)] for index, name in enumerate(names)}
