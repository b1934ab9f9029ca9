"""Rendering the report and the playground, which share one style and in which users' strings stay text."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from dpcnn.terminal import printable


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
    environment.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format}
    return environment.get_template(template).render(values)


def readable(text: str) -> str:
    return printable(text, keep="\r\n\t")
