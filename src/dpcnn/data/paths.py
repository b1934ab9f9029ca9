"""Nested fields, named by paths such as `data.text` or `annotations.result.value.choices`."""

from collections.abc import Iterator
from typing import Any

from dpcnn.data.names import folded
from dpcnn.data.records import Records
from dpcnn.data.table import SAMPLE_ROWS, Block, cells, exact, height
from dpcnn.data.verdicts import is_cancelled

_DEEPEST = 8  # levels that are searched for fields to suggest


class Found(list[Any]):
    """Labels that come as a list by the format's nature, so that only a longer one means multi-label."""


def column(block: Block, name: str) -> list[Any]:
    """Return the cells of a column or of a nested field, with None where a row has none."""
    key, *keys = [name] if name in block else name.split(".")
    values = cells(block[key]) if key in block else [None] * height(block)
    if isinstance(block, Records) and None in values:  # some rows may spell the key in another case
        for other in [other for other in block if other != key and folded(other) == folded(key)]:
            values = [row.get(other) if value is None else value for value, row in zip(values, block.rows, strict=True)]
    return [reach(value, keys) for value in values] if keys else values


def reach(value: Any, keys: list[str]) -> Any:
    """Follow keys into a value. Through a list they reach into every item, unless a number picks one."""
    if not keys:
        return value
    if isinstance(value, dict):
        return None if is_cancelled(value) else reach(value.get(keys[0]), keys[1:])
    if not isinstance(value, list):
        return None
    if _picks(keys[0], value):
        return reach(value[int(keys[0]) - 1], keys[1:]) if 1 <= int(keys[0]) <= len(value) else None
    parts = [part for item in value if (part := reach(item, keys)) is not None]
    if not parts:
        return None
    return Found(item for part in parts for item in (part if isinstance(part, list) else [part]))


def _picks(key: str, items: list[Any]) -> bool:
    """In a list of lists, a number is a column of each."""
    return key.isdecimal() and not all(isinstance(item, list) for item in items)


def unnest(block: Block, name: str) -> Block:
    """Give each text that a path reaches a row of its own, which repeats what lies around it."""
    block, keys = exact(block), [name] if name in block else name.split(".")
    if isinstance(block, Records):
        rows = block.rows
    else:
        rows = [dict(zip(block, row, strict=True)) for row in zip(*map(cells, block.values()), strict=True)]
    return Records([version for row in rows for version in _versions(row, keys)])


def _versions(value: Any, keys: list[str]) -> list[Any]:
    """Return copies of a value in which each list along the path is replaced by one of its items."""
    if isinstance(value, list) and keys and _picks(keys[0], value):
        place = int(keys[0]) - 1
        items = _versions(value[place], keys[1:]) if 0 <= place < len(value) else []
        return [[*value[:place], item, *value[place + 1 :]] for item in items] or [value]
    if isinstance(value, list):
        return [version for item in value for version in _versions(item, keys)] or [None]
    if isinstance(value, dict) and keys and keys[0] in value:
        return [value | {keys[0]: version} for version in _versions(value[keys[0]], keys[1:])]
    return [value]


def nested_fields(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Return the path of every plain value that lies inside a list or an object, with a sample of such values."""
    fields: dict[str, list[Any]] = {}
    for name, values in columns.items():
        items = 10 + SAMPLE_ROWS // max(len(values), 1)
        for value in values:
            if isinstance(value, list | dict):
                for path, leaf in _leaves(value, name, items, _DEEPEST):
                    fields.setdefault(path, []).append(leaf)
    return fields


def _leaves(value: Any, path: str, items: int, levels: int) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, list | dict):
        yield path, value
    elif levels and isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}", items, levels - 1)
    elif levels:
        for item in value[:items]:
            row = dict(enumerate(item[:10], 1)) if isinstance(item, list) else item
            yield from _leaves(row, path, items, levels - 1)


def unlisted(cell: Any) -> Any:
    """Return the label of a `Found` that holds just one. Any other cell stays."""
    return cell[0] if isinstance(cell, Found) and len(cell) == 1 else cell


def without_lists_of_one(block: Block) -> Block:
    """Unless a row has several `Found` labels, make each a plain cell. Lists would be read back as multi-label."""
    listed = {name: values for name, values in block.items() if isinstance(values, list) and Found in map(type, values)}
    plain = {name: list(map(unlisted, values)) for name, values in listed.items()}
    plain = {name: values for name, values in plain.items() if Found not in map(type, values)}
    return {**block, **plain} if plain else block
