"""How one setting is declared, and checked against its type and its bounds."""

import math
from dataclasses import field, fields
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from dpcnn.errors import DPCNNError


def setting(default: Any, meaning: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"meaning": meaning, "low": low, "high": high})


def check_settings(settings: Any) -> None:
    """Check each field of a dataclass of settings."""
    for declared in fields(settings):
        value, low, high = getattr(settings, declared.name), declared.metadata["low"], declared.metadata["high"]
        if not _fits(value, declared.type, low, high):
            wanted = _describe(declared.type, low, high)
            raise DPCNNError(f"The setting {declared.name} must be {wanted}, not {value!r}.")


def _fits(value: Any, kind: Any, low: float, high: float) -> bool:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if origin in (tuple, dict):
        items, part = (value.values(), float) if isinstance(value, dict) else (value, int)
        return isinstance(value, origin) and bool(value) and all(_fits(item, part, low, high) for item in items)
    if parts:
        return any(_fits(value, part, low, high) for part in parts)
    if kind in (int, float):
        return type(value) in (int, kind) and low <= value <= high and math.isfinite(value)
    return isinstance(value, kind)


def _describe(kind: Any, low: float, high: float) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    bounds = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
    if origin is Literal:
        return "one of " + ", ".join(parts)
    if origin in (tuple, dict):
        return f"a list of whole numbers {bounds}" if origin is tuple else "a table of labels and weights"
    if parts or origin is UnionType:
        return " or ".join(_describe(part, low, high) for part in parts if part is not NoneType)
    return {int: f"a whole number {bounds}", float: f"a number {bounds}", bool: "true or false", str: "a name"}[kind]
