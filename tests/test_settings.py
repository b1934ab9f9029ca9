"""`python tests/test_settings.py` rewrites the table in docs/settings.md from the configuration."""

import tomllib
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pytest

from dpcnn import DPCNNError
from dpcnn.cli.settings import read_settings, write_settings
from dpcnn.config import PRESETS, Config, configure

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
HEADER = "| setting | `auto` | `paper` | `tutorial` | meaning |\n| --- | --- | --- | --- | --- |\n"


def table():
    rows, presets = [], [asdict(configure({"preset": name})) for name in PRESETS]
    for setting in fields(Config):
        values = [write_settings({"": preset[setting.name]})[3:].strip('"\n') for preset in presets]
        choices = [f"`{choice}`" for choice in getattr(setting.type, "__args__", ()) if isinstance(choice, str)]
        meaning = setting.metadata["meaning"] + (f" ({', '.join(choices)})" if choices else "")
        rows.append(f"| `{setting.name}` | {' | '.join(values)} | {meaning} |\n")
    return HEADER + "".join(rows)


def test_the_docs_list_every_setting():
    assert PAGE.read_text("utf-8").endswith(table())


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("maps=32", 32),
        ("dropout=.5", 0.5),
        ("linear=False", False),
        ("region_sizes=3,4,5", (3, 4, 5)),
        ("region_sizes = 3", (3,)),
        ("padding=wide", "wide"),
        ("pretrained=some/model-v2", "some/model-v2"),
        ("class_weight={spam = 5}", {"spam": 5}),
        ("patience=unset", None),
    ],
)
def test_assignments(assignment, value):
    assert getattr(configure(read_settings(None, [assignment])), assignment.partition("=")[0].strip()) == value


@pytest.mark.parametrize("settings", [{"maps": 0}, {"maps": True}, {"dropout": float("nan")}, {"region_sizes": []}])
def test_values_out_of_range_are_refused(settings):
    with pytest.raises(DPCNNError, match=f"The setting {next(iter(settings))} must be"):
        configure(settings)


def test_written_settings_read_back():
    config = configure({"preset": "paper", "epochs": np.int64(3), "class_weight": {'垃圾 "mail"': 2.5}})
    assert configure(tomllib.loads(write_settings(asdict(config)))) == config


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(HEADER)[0] + table(), "utf-8")
