"""The arguments and flags that several commands share."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from inspect import Parameter, Signature, signature
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from dpcnn.data.source import Source
from dpcnn.errors import DPCNNError

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.", show_default=False)]
Data = Annotated[Source, Argument(metavar="DATA", help="Files or folders of texts, or - for standard input.")]
DataOrLines = Annotated[Source, Argument(metavar="DATA", help="Without it, one text a line from standard input.")]
Output = Annotated[Path, Option("-o", "--output", help="The file to write.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Threads to use; by default, every core.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
EarlyExit = Annotated[bool, Option(help="Let texts that the linear path is sure of skip the pyramid.")]

Preset = Annotated[str | None, Option(metavar="auto|paper|tutorial", help="The network and how it is trained.")]
Seed = Annotated[int | None, Option(metavar="N", help="The same seed gives the same model.")]
Valid = Annotated[str | None, Option(metavar="DATA", help="Validation rows; without them, some are held out of DATA.")]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE.toml", help="Settings, as `dpcnn info` lists them.")
]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting. Repeat it for more.")]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu, cuda or cuda:N; by default, a GPU if there is one.")]
Pretrained = Annotated[
    str | None, Option(metavar="NAME", help="Token vectors from a Hugging Face model, a folder or a word-vector file.")
]


def _reading_flag(name: str, kind: Any, metavar: str | None, help: str, *spellings: str) -> Parameter:
    option = Option(*spellings, metavar=metavar, help=help, rich_help_panel="Reading DATA", show_default=False)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])


_READING_FLAGS = [  # each sets the field of `Source` that has its name
    _reading_flag(
        "text", list[str], "COLUMN", "The text column: a name, number or a.b.c path. Repeat it to join several."
    ),
    _reading_flag("label", list[str], "COLUMN", "The label column. Repeat it for several 0/1 columns."),
    _reading_flag("label_separator", str, "MARK", "What separates several labels in one cell, or none."),
    _reading_flag("delimiter", str, "TEXT", "What separates the columns: any string, \\t, or none for whole lines."),
    _reading_flag("header", bool, None, "Whether the first row names the columns.", "--header/--no-header"),
    _reading_flag("encoding", str, "NAME", "The encoding, such as cp1252 or gb18030."),
]


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command DATA... and the flags that say how to read it. They arrive together, as its `data: Data`."""

    @wraps(command)
    def run(data: list[str] | None, **arguments: Any) -> None:
        flags = {flag.name: arguments.pop(flag.name) for flag in _READING_FLAGS}
        flags["text"], flags["label"] = tuple(flags["text"] or ()), tuple(flags["label"] or ())
        for name in ("delimiter", "label_separator"):
            flags[name] = _mark(flags[name], name)
        command(data=Source(tuple(data or ()), **flags), **arguments)

    parameters = {name: p.replace(kind=p.KEYWORD_ONLY) for name, p in signature(command).parameters.items()}
    _, argument = get_args(parameters["data"].annotation)
    default = None if parameters["data"].annotation is DataOrLines else Parameter.empty
    parameters["data"] = parameters["data"].replace(annotation=Annotated[list[str] | None, argument], default=default)
    declared = [*parameters.values(), *_READING_FLAGS]
    run.__signature__ = Signature(declared)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in declared}
    return run


def _mark(given: str | None, name: str) -> str | None:
    """A tab and a line break are hard to type in a shell."""
    mark = given and given.replace("\\t", "\t").replace("\\n", "\n")
    if mark == "" or (name == "delimiter" and mark and "\n" in mark):
        raise DPCNNError(f"--{name.replace('_', '-')} cannot be {given!r}. Name a mark, or none if nothing separates.")
    return "\t" if mark == "tab" else mark


def refuse_overwriting(output: Path, *inputs: Source | str | Path | None) -> None:
    """Stop if `output` is an input: by any name, as a shard of a folder, or as the file on standard input."""
    if not output.exists():
        return
    for name in chain.from_iterable(map(_files, filter(None, inputs))):
        with suppress(OSError):  # there is no such input, or standard input is no file
            if os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()) if name == "-" else os.stat(name)):
                raise DPCNNError(f"{output} is also an input, and writing it would destroy that. Choose another name.")


def _files(given: Source | str | Path) -> Iterator[str | Path]:
    from dpcnn.data.formats.folder import visible_files

    if not isinstance(given, Source):
        yield given
        return
    for path in given.paths or ("-",):
        yield from visible_files(Path(path)) if Path(path).is_dir() else [path]
