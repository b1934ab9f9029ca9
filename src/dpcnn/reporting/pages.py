"""Rendering the report and the playground, which share one style and in which users' strings stay text."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from dpcnn.reporting.figures import number, percent, percent_reached, some
from dpcnn.terminal import DIRECTION_MARKS, printable


def render(package: str, template: str, **values: Any) -> str:
    """Fill a template from the `templates` folder of `package`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("dpcnn.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: readable(value) if type(value) is str else value,
    )
    environment.filters |= {"percent": percent, "percent_reached": percent_reached, "number": number, "some": some}
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template(template).render(values)


def readable(text: str) -> str:
    """Direction marks stay, as a page gives each text and name a box of its own, and they act only within it."""
    return printable(text, keep="\r\n\t" + DIRECTION_MARKS)
