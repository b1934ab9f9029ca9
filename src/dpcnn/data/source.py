"""What to read, what the user has declared about it, and the limits on it."""

from dataclasses import dataclass
from typing import Any

from dpcnn.errors import DPCNNError

MAX_COLUMNS = 25_000
MAX_ROW_CHARACTERS = 100_000_000
MAX_WHOLE_BYTES = 512 << 20  # of a document that cannot be read a row at a time, once unpacked
MAX_SHEET_CELLS = 20_000_000  # rows times columns; the spreadsheet library takes 32 bytes for each, empty or not

NONE = "none"  # as --delimiter or --label-separator: nothing separates


@dataclass(frozen=True)
class Source:
    """Files, folders or "-" for standard input, with the flags that say how to read them."""

    path: str | tuple[str, ...]
    text: tuple[str, ...] = ()  # several are joined
    label: tuple[str, ...] = ()  # several are 0/1 columns, one per class
    encoding: str | None = None
    label_separator: str | None = None
    secondary: bool = False  # the flags were given for another file, so they count only where they fit this one
    delimiter: str | None = None
    header: bool | None = None
    remembered: dict[str, Any] | None = None  # a model's columns, as `Examples.columns` gave them

    @property
    def paths(self) -> tuple[str, ...]:
        return self.path if isinstance(self.path, tuple) else (self.path,)

    def recall(self, key: str) -> Any:
        return (self.remembered or {}).get(key)

    def __str__(self) -> str:
        if len(self.paths) > 1:
            return f"{self.paths[0]} and {len(self.paths) - 1:,} more"
        return "standard input" if self.paths in ((), ("-",)) else str(self.paths[0])


def quoted(mark: str) -> str:
    """Return a delimiter or a separator as it is typed in a shell."""
    typed = mark.replace("\n", r"\n").replace("\t", r"\t")
    return f'"{typed}"' if "'" in typed else f"'{typed}'"


def check_width(columns: int, place: object) -> None:
    if columns > MAX_COLUMNS:
        raise DPCNNError(f"{place} has more columns than the limit of {MAX_COLUMNS:,}. Keep only those that you need.")


def too_large(source: Source) -> DPCNNError:
    return DPCNNError(
        f"{source} must be read whole, and unpacked it is over the limit of {MAX_WHOLE_BYTES >> 20} MiB. "
        "Save it as JSON Lines, CSV or a plain .parquet file, which may have any size."
    )
