"""The commands that look into a model: explain and info."""

from typing import Annotated

from typer import Argument, Option

import dpcnn
from dpcnn.cli import options


def explain(
    model: options.Model,
    text: Annotated[str, Argument(metavar="TEXT", help="The text to explain.")],
    label: Annotated[str | None, Option(help="Explain this label, and not the likeliest.")] = None,
    as_json: options.Json = False,
    early_exit: options.EarlyExit = True,
) -> None:
    """Show which words pushed towards a text's label, and which against it."""
    import json

    from dpcnn.cli.display import show_explanation

    explanation = dpcnn.load(model, 1, early_exit).explain(text, label)
    if as_json:
        print(json.dumps(explanation.to_dict()))
    else:
        show_explanation(explanation)


def info(model: options.Model, as_json: options.Json = False) -> None:
    """Show a model's classes, layers and settings."""
    import json

    from dpcnn.cli.display import show_model
    from dpcnn.inference.summary import summarise

    predictor = dpcnn.load(model, 1)
    if as_json:
        print(json.dumps(summarise(predictor)))
    else:
        show_model(predictor)
