"""Values as the text of JSON, or of one cell."""

import base64
import math
from decimal import Decimal
from typing import Any

import orjson

from dpcnn.data.columns import is_missing
from dpcnn.data.records import Numeral

_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_SUBCLASS


def json_text(value: Any) -> str:
    return orjson.dumps(value, _plain, _OPTIONS).decode()


def _plain(value: Any) -> Any:
    if isinstance(value, Numeral):
        return orjson.Fragment(str(value))
    if isinstance(value, list):
        return list(value)
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def cell_text(value: Any) -> str | None:
    if is_missing(value):
        return None
    if isinstance(value, list | tuple | dict):
        return json_text(value)
    return _plain(value) if isinstance(value, bytes) else str(value)


def number_texts(column: list[Any], kinds: set[type]) -> list[str] | None:
    """Return the text of each value in one call, if all are finite numbers."""
    if column and kinds <= {int, float} and math.isfinite(sum(column)):
        return json_text(column)[1:-1].split(",")
    return None


def as_number(value: Any) -> Any:
    """Return a JSON number such as 1.10 as a float, if that is the same number. Other values stay."""
    if isinstance(value, Numeral) and len(value) <= 30 and Decimal(repr(float(value))) == Decimal(value):
        return float(value) if not value.lstrip("-").isdecimal() or value == "-0" else value
    return value
