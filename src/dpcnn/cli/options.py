"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dpcnn.errors import DPCNNError

if TYPE_CHECKING:
    from dpcnn.data.source import Source

_DATA = "Reading DATA"

Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.", show_default=False)]
Data = Annotated[str, Argument(metavar="DATA", help="A file or folder of texts, or - for standard input.")]
Output = Annotated[Path, Option("-o", "--output", help="The file to write.")]
Text = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="The text column. Repeat it to join several.", rich_help_panel=_DATA),
]
Label = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="The label column. Repeat it for several 0/1 columns.", rich_help_panel=_DATA),
]
Separator = Annotated[
    str | None, Option(metavar="MARK", help="What separates several labels in one cell.", rich_help_panel=_DATA)
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding, if it is detected wrongly.", rich_help_panel=_DATA)
]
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


def source(
    path: str, text: list[str] | None, label: list[str] | None, encoding: str | None, separator: str | None = None
) -> "Source":
    from dpcnn.data.source import Source

    return Source(path, tuple(text or ()), tuple(label or ()), encoding, separator)


def refuse_overwriting(output: Path, *inputs: str | Path | None) -> None:
    for name in inputs:
        if name and output.exists() and Path(name).exists() and output.samefile(name):
            raise DPCNNError(f"{output} is also an input, and writing it would destroy that. Choose another name.")
