"""Settings as TOML files and as KEY=VALUE."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dpcnn.errors import DPCNNError


def read_settings(file: Path | None, assignments: list[str]) -> dict[str, Any]:
    """The settings of a TOML file, then those given as KEY=VALUE."""
    try:
        settings = tomllib.loads(file.read_text("utf-8-sig")) if file else {}
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise DPCNNError(f"{file} is not valid TOML: {error}") from error
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise DPCNNError(f"--set takes KEY=VALUE, not {assignment!r}.")
        settings[name] = _parse(text)
    return settings


def write_settings(settings: Mapping[str, Any]) -> str:
    """Settings as the TOML that `read_settings` takes."""
    return "".join(f"{name} = {_spell(value)}\n" for name, value in settings.items() if value is not None)


def _spell(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_spell(str(key))} = {item}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _parse(text: str) -> Any:
    for spelling in (text, text.lower(), f"[{text}]", f"0{text}"):  # also True, 3,4,5 and .5
        try:
            return tomllib.loads(f"value = {spelling}")["value"]
        except tomllib.TOMLDecodeError:
            pass
    return None if text == "unset" else text
