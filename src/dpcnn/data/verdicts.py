"""What annotation tools say about a row, beside its label."""

from collections.abc import Sequence
from typing import Any

from dpcnn.data.source import Source
from dpcnn.data.table import Block, cells, height
from dpcnn.errors import DPCNNError

# For each tool's column, the values that reject a row and those that do not. Any other value means another column.
_VERDICTS = {
    "answer": ({"reject", "ignore"}, {"accept"}),  # Prodigy
    "was_cancelled": ({"true"}, {"false"}),  # Label Studio
    "status": ({"discarded"}, {"validated", "default", "edited", "submitted", "draft"}),  # Argilla
}


def verdict_columns(block: Block) -> list[str]:
    return [
        name
        for name, (rejecting, others) in _VERDICTS.items()
        if name in block and {""} < set(_verdicts(block, name)) | {""} <= rejecting | others | {""}
    ]


def rejected(block: Block, label: Sequence[str]) -> list[bool]:
    """Tell for each row whether its tool rejects it. Where the verdicts are the labels, only `ignore` does."""
    marks = [False] * height(block)
    for name in verdict_columns(block):
        rejecting = {"ignore"} if name in label else _VERDICTS[name][0]
        marks = [mark or verdict in rejecting for mark, verdict in zip(marks, _verdicts(block, name), strict=True)]
    return marks


def _verdicts(block: Block, name: str) -> list[str]:
    return ["" if cell is None else str(cell).strip().lower() for cell in cells(block[name])]


def is_cancelled(annotation: dict[str, Any]) -> bool:
    """Label Studio keeps an annotation that was skipped."""
    return annotation.get("was_cancelled") is True


def disagreement(path: str, source: Source) -> DPCNNError:
    first = path.replace(".", ".1.", 1)
    return DPCNNError(
        f"Annotators disagree on some rows of {source}, and joining their answers would teach what nobody said. "
        f"Settle those rows, or take each row's first annotation with --label {first}."
    )
