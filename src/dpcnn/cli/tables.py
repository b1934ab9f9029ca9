"""Tables for a person at a terminal. Every string is printed literally: no markup, emoji codes or escapes."""

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dpcnn.terminal import printable


def show_lines(lines: list[str]) -> None:
    """Each stays one line, which the terminal wraps."""
    for line in [*lines, ""] if lines else []:
        plain_console().print(printable(line), soft_wrap=True)


def show_facts(facts: list[tuple[str, str]]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold")
    grid.add_column(overflow="fold")
    for name, value in facts:
        grid.add_row(name, Text(value))
    plain_console().print(grid, "")


def show_table(title: str, words: list[str], numbers: list[str], rows: Sequence[Sequence[Any]]) -> None:
    """`words` head the columns that are set left, and `numbers` those after them. Without rows there is no table."""
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim")
    for name in words + numbers:
        table.add_column(name, justify="left" if name in words else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    plain_console().print(Text(printable(title), "bold"), table, "")


def plain_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)
