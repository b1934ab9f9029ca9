"""The command that answers over HTTP."""

from typing import Annotated

from typer import Option

import dpcnn
from dpcnn.cli import options


def serve(
    model: options.Model,
    host: Annotated[str, Option(metavar="ADDRESS", help="0.0.0.0 opens it to other machines.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N")] = 8000,
    allow_host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="A host name that it is reached by, such as a reverse proxy's. Repeat it for more."
        ),
    ] = None,
    early_exit: options.EarlyExit = True,
    threads: options.Threads = None,
) -> None:
    """Answer over HTTP, with a playground on the front page."""
    from dpcnn.server.listening import run

    run(dpcnn.load(model, threads, early_exit), model.name, host, port, allow_host or ())
